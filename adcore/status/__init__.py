"""A model's status, read from its store alone: for `adcore status`, its page, its artifact and Prometheus."""
