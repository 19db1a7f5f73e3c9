"""Finding what would fail tonight, without training."""

from datetime import date

from adcore.config.schema import Config
from adcore.days.extraction import extract
from adcore.logs.calendar import DAY, days_from
from adcore.logs.finding import FileFinder
from adcore.night.checked_days import ExtractedWindow, check_data, checked_days
from adcore.night.plan import plan_run
from adcore.night.publishing import hold
from adcore.night.split import split_by_time
from adcore.store.store import Store

_QUICK_BYTES = 200e6
_QUICK_DAYS = 4


def check_night(config: Config, day: date) -> tuple[list[str], list[str]]:
    """Return the reasons that would hold the night, and notes. What would fail it is raised."""
    plan = plan_run(config, day, publish=False)
    Store.of(config).backend.prepare_to_write()
    window = days_from(day - config.train.days * DAY, day)
    small = sum(source.size for source in FileFinder(config.folder).find(config.logs.path, window)) < _QUICK_BYTES
    data = (
        checked_days(plan) if small else check_data(plan, ExtractedWindow(extract(config, day, days=_QUICK_DAYS), None))
    )
    if not data.blocking:
        split_by_time(*data.sound, config.gate.holdout_days, plan.calendar)
    days, outcome = data.sound.days, hold(plan, data)
    rows, positives = sum(each.rows for each in days), sum(each.positives for each in days)
    read = f"{len(days)} good days with {rows:,} rows and {positives:,} positives"
    read += "" if small else "; the logs are large, so earlier days were not read"
    return outcome.reasons, [read, f"rows: {outcome.ledger}", *outcome.warnings, *outcome.notes]
