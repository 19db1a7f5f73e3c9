"""The config: the TOML file that describes one model, its validation, and digests of its settings."""
