"""Finding what would fail tonight, without training."""

from adcore.days.extraction import extract
from adcore.logs.calendar import DAY, days_from
from adcore.logs.sources import Finder
from adcore.night.data import check_data
from adcore.night.judging import new_inputs
from adcore.night.outcome import hold_reasons
from adcore.night.split import split
from adcore.night.tonight import Tonight

_QUICK_BYTES = 200e6
_QUICK_DAYS = 4


def try_night(tonight: Tonight) -> tuple[list[str], list[str]]:
    """The reasons that would hold it, and notes. What would fail it is raised."""
    config = tonight.config
    tonight.store.pointer()
    tonight.store.backend.prepare_to_write()
    window = days_from(tonight.date - config.train.days * DAY, tonight.date)
    small = sum(source.size for source in Finder(config.folder).find(config.logs.path, window)) < _QUICK_BYTES
    data = check_data(tonight, extract(config, tonight.date, days=None if small else _QUICK_DAYS))
    if not data.holding:
        split(data.days, config.gate.holdout_days, tonight.calendar)
    rows, positives = sum(day.rows for day in data.days), sum(day.positives for day in data.days)
    read = f"{len(data.days)} good days with {rows:,} rows and {positives:,} positives"
    notes = [read if small else f"{read}; the logs are large, so earlier days were not read", *data.notes]
    return hold_reasons([*data.holding, *new_inputs(tonight)]), notes
