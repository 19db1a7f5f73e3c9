"""The dry run, which finds what would hold or fail a night without training a model."""

from datetime import date

from adcore.config.schema import Config
from adcore.days.extraction import extract
from adcore.logs.calendar import DAY, days_from
from adcore.logs.finding import FileFinder
from adcore.night.checked_days import ExtractedWindow, check_data, extract_and_check
from adcore.night.plan import plan_run
from adcore.night.publishing import hold
from adcore.night.split import split_by_time
from adcore.store.store import Store

_MAX_FULL_CHECK_BYTES = 200e6
"""The size of logs up to which the whole window is checked. Higher is slower; lower checks fewer logs in full."""
_QUICK_DAYS = 4
"""How many of the newest days of larger logs are checked. More are slower; fewer are too few for a baseline."""


def check_night(config: Config, day: date) -> tuple[list[str], list[str]]:
    """Extract and check a night's logs without training or publishing, and return the reasons to hold it, and notes.

    An error that would fail the night is raised.
    """
    plan = plan_run(config, day, publish=False)
    Store.of(config).backend.prepare_to_write()
    window = days_from(day - config.train.days * DAY, day)
    small = sum(file.size for file in FileFinder(config.folder).find(config.logs.path, window)) < _MAX_FULL_CHECK_BYTES
    data = (
        extract_and_check(plan)
        if small
        else check_data(plan, ExtractedWindow(extract(config, day, days=_QUICK_DAYS), None))
    )
    if not data.blocking:
        split_by_time(*data.sound, config.gate.holdout_days, plan.calendar)
    days, outcome = data.sound.days, hold(plan, data)
    rows, positives = sum(sound_day.rows for sound_day in days), sum(sound_day.positives for sound_day in days)
    read = f"{len(days)} good days with {rows:,} rows and {positives:,} positives"
    read += "" if small else "; the logs are large, so earlier days were not read"
    return outcome.reasons, [read, f"rows: {outcome.ledger}", *outcome.warnings, *outcome.notes]
