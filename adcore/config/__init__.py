"""The TOML file that describes one model."""
