"""The subcommands of `adcore`."""
