"""Which log days a schedule or a backfill means."""

from datetime import date, datetime

from adcore.config.schema import Config
from adcore.errors import ConfigError
from adcore.logs.calendar import DAY, Calendar, days_from, instant
from adcore.night.records import held_days
from adcore.store.records import log_day
from adcore.store.store import Store

_MOST_BACKFILL_DAYS = 1000
_DAYS_NAMED = 10


def log_day_for(config: Config, scheduled: datetime) -> date:
    """The day before the scheduled time, in the logs' zone. When the run really starts is no matter."""
    return Calendar(config.logs.timezone).day_of(instant(scheduled)) - DAY


def refuse_unfinished(config: Config, day: date) -> None:
    if day > (yesterday := Calendar(config.logs.timezone).yesterday()):
        raise ConfigError(
            f"{day} is in the future or isn't over in {config.logs.timezone}; the last full day is {yesterday}"
        )


def require_date_for_accept(config: Config, day: date | None) -> None:
    """Refuse an accept that names no day, as when a form has dropped a malformed one, or a day that isn't over."""
    if not day:
        held = ", ".join(map(str, held_days(Store.of(config))[-_DAYS_NAMED:]))
        raise ConfigError(
            f"accept needs a date, as YYYY-MM-DD; {f'the held days are {held}' if held else 'no day is held'}"
        )
    refuse_unfinished(config, day)


def backfill_days(config: Config, start: date, end: date) -> list[date]:
    if end < start:
        raise ConfigError(f"the range is reversed: it starts on {start}, after its end on {end}")
    if (end - start).days >= _MOST_BACKFILL_DAYS:
        raise ConfigError(f"{start} to {end} is past the limit of {_MOST_BACKFILL_DAYS:,} nights")
    refuse_unfinished(config, end)
    return days_from(start, end)


def live_day_after(config: Config, day: date) -> date | None:
    """The live version's log day, if it is later than this one and its training reaches back to it."""
    pointer = Store.of(config).pointer()
    live = log_day(pointer.version) if pointer else day
    return live if day < live <= day + (config.train.days + 1) * DAY + config.label.window else None
