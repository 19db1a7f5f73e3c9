"""`adcore.run`: a night or an update as one call, for schedulers other than Prefect."""

import datetime
import logging
from contextlib import suppress
from os import PathLike
from pathlib import Path

from adcore.config.loading import load_config
from adcore.errors import ConfigError
from adcore.logs.calendar import Calendar
from adcore.night.outcome import Outcome, as_sentence
from adcore.night.schedule import log_time_for, refuse_unfinished, require_date_for_accept
from adcore.runs.sequence import run_steps

logger = logging.getLogger(__name__)


def run(
    config: str | PathLike[str],
    date: datetime.date | str | None = None,
    *,
    update: bool = False,
    until: datetime.datetime | str | None = None,
    publish: bool = True,
    accept: bool = False,
) -> Outcome:
    """Train, judge and publish one model as `adcore run` does, but without Prefect, and return the outcome.

    A held run returns too, with the status "held". A run that can't finish raises an `AdcoreError`.

    Args:
        config: The path of the model's config file.
        date: The last log day, such as "2026-03-05". By default it is yesterday, in the logs' time zone.
        update: Fold the new rows into the latest model, and don't train in full.
        until: Make it an hourly update, of the rows before this time. Without an offset, it is in the logs' time zone.
        publish: Switch off to only report, and leave the store as it is.
        accept: Overrule what held this run when it last ran. It needs `date` or `until`, and goes on the record.
    """
    settings = load_config(Path(config))
    if date and until:
        raise ConfigError("until names its own day, so it can't go with date")
    day = Calendar(settings.logs.timezone).yesterday() if date is None else _as_date(date)
    refuse_unfinished(settings, day)
    if accept and not until:
        require_date_for_accept(settings, day if date else None)
    time = day if until is None else log_time_for(settings, _as_time(until))
    if settings.schedule.notify or settings.schedule.ping:
        logger.warning("schedule.notify and schedule.ping are Prefect blocks, which adcore.run doesn't call")
    return run_steps(settings, time, _log_news, publish=publish, accept=accept, update=update)


def _log_news(outcome: Outcome) -> None:
    """Log a hold or a new warning on the data, so that it shows even if the caller ignores the outcome."""
    if outcome.has_news:
        logger.warning("%s", " ".join(map(as_sentence, [outcome.headline, *outcome.reasons, *outcome.announcements])))


def _as_date(value: object) -> datetime.date:
    """Return a date, given one or its ISO text. A time is refused, since its day depends on the zone."""
    with suppress(ValueError):
        return datetime.date.fromisoformat(str(value))
    raise ConfigError(f'date: {value!r} is not a day such as "2026-03-05"')


def _as_time(value: object) -> datetime.datetime:
    """Return a time, given one or its ISO text. A bare date is refused, since it could mean either midnight."""
    with suppress(ValueError):
        if ":" in str(value):
            return datetime.datetime.fromisoformat(str(value))
    raise ConfigError(f'until: {value!r} is not a time such as "2026-03-06T13:00"')
