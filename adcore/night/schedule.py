"""Working out and validating the log days that a scheduled run, an accept or a backfill is for."""

from datetime import date, datetime

from adcore.config.schema import Config
from adcore.errors import ConfigError
from adcore.logs.calendar import DAY, Calendar, days_from, instant
from adcore.night.records import held_days
from adcore.store.records import log_day
from adcore.store.store import Store

_MAX_BACKFILL_DAYS = 1000
"""The most nights in one backfill. Higher lets a mistyped year run for days; lower refuses real backfills."""
_MAX_DAYS_LISTED = 10
"""The most held days that an error lists. More clutter the message; fewer may leave out the day that is wanted."""


def log_day_for(config: Config, scheduled: datetime) -> date:
    """Return the log day that a scheduled run trains on: the day before its scheduled time, in the logs' zone.

    When the run really starts is no matter.
    """
    return Calendar(config.logs.timezone).day_of(instant(scheduled)) - DAY


def refuse_unfinished(config: Config, day: date) -> None:
    """Raise `ConfigError` if the day isn't over yet in the logs' time zone."""
    if day > (yesterday := Calendar(config.logs.timezone).yesterday()):
        raise ConfigError(
            f"{day} is in the future or isn't over in {config.logs.timezone}; the last full day is {yesterday}"
        )


def require_date_for_accept(config: Config, day: date | None) -> None:
    """Raise `ConfigError` if an accept names no day, or a day that isn't over.

    A form may have dropped a malformed date.
    """
    if not day:
        held = ", ".join(map(str, held_days(Store.of(config))[-_MAX_DAYS_LISTED:]))
        raise ConfigError(
            f"accept needs a date, as YYYY-MM-DD; {f'the held days are {held}' if held else 'no day is held'}"
        )
    refuse_unfinished(config, day)


def backfill_days(config: Config, start: date, end: date) -> list[date]:
    """Return the days from `start` to `end` inclusive.

    A reversed, overlong or unfinished range raises `ConfigError`.
    """
    if end < start:
        raise ConfigError(f"the range is reversed: it starts on {start}, after its end on {end}")
    if (end - start).days >= _MAX_BACKFILL_DAYS:
        raise ConfigError(f"{start} to {end} is past the limit of {_MAX_BACKFILL_DAYS:,} nights")
    refuse_unfinished(config, end)
    return days_from(start, end)


def live_day_trained_on(config: Config, day: date) -> date | None:
    """Return the live version's log day, if that is after `day` and its training window reaches back to `day`."""
    pointer = Store.of(config).pointer()
    live = log_day(pointer.version) if pointer else day
    return live if day < live <= day + (config.train.days + 1) * DAY + config.label.window else None
