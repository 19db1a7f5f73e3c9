"""What flows call: the steps as Prefect tasks, artifacts and notifications."""

import logging

from adcore.prefect_defaults import set_prefect_defaults

set_prefect_defaults()
# Prefect gives this logger a handler for a run's Logs tab, but leaves its level at the root's, which drops most lines.
logging.getLogger("adcore").setLevel(logging.getLogger("adcore").level or logging.INFO)
