"""The Prefect flows, which run the steps and end in a state for the UI, and what deploys them."""

from adcore.prefect_defaults import set_prefect_defaults

set_prefect_defaults()
