"""What flows call: the steps as Prefect tasks, artifacts and notifications."""

from adcore.prefect_defaults import set_prefect_defaults

set_prefect_defaults()
