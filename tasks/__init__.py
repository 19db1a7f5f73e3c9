"""What flows call: the steps as Prefect tasks, and their timing, artifacts and notifications."""

from adcore.prefect_defaults import set_prefect_defaults

set_prefect_defaults()
