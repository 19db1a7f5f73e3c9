"""`adcore init`: drafting a config from a sample of the logs."""
