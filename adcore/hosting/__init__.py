"""Hosting a Prefect server, for `adcore serve` and for commands that have no server configured."""

from adcore.prefect_defaults import set_prefect_defaults

set_prefect_defaults()
