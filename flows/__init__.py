"""The Prefect flows, which give the order of the steps, and what deploys them."""

from adcore.prefect_defaults import set_prefect_defaults

set_prefect_defaults()
