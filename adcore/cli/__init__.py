"""The `adcore` command line. `main.py` collects the subcommands."""

from adcore.prefect_defaults import set_prefect_defaults

set_prefect_defaults()
