"""`adcore init`: drafting a config from a look at the logs."""
