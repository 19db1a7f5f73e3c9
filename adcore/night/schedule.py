"""Working out and validating the log days and times that a run, an accept or a backfill is for."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

from adcore.config.schema import Config
from adcore.errors import ConfigError
from adcore.logs.calendar import DAY, MINUTE_LENGTH, Calendar, days_from, instant
from adcore.night.records import held_days
from adcore.store.records import LogTime, now
from adcore.store.store import Store

_MAX_DAYS_IN_RANGE = 1000
"""The most days in one range. Higher lets a mistyped year run for days; lower refuses real backfills."""
_MAX_DAYS_LISTED = 10
"""The most held days that an error lists. More clutter the message; fewer may leave out the day that is wanted."""


def log_day_for(config: Config, scheduled: datetime) -> date:
    """Return the log day that a scheduled run trains on: the day before its scheduled time, in the logs' zone.

    When the run really starts is no matter.
    """
    return Calendar(config.logs.timezone).day_of(instant(scheduled)) - DAY


def log_time_at(calendar: Calendar, until: int) -> LogTime:
    """Return the log time of an hourly update that reads up to an instant. Midnight ends a day, and begins none."""
    until -= until % MINUTE_LENGTH
    day = calendar.day_of(until - 1)
    return LogTime(day, (until - calendar.start(day)) // MINUTE_LENGTH)


def instant_at(calendar: Calendar, time: LogTime) -> int:
    """Return the instant up to which a run of this log time reads the logs."""
    return calendar.start(time.day) + time.minute * MINUTE_LENGTH if time.is_hourly else calendar.end(time.day)


def log_time_for(config: Config, until: datetime) -> LogTime:
    """Return the log time of an update up to a time, which is in the logs' zone unless it has an offset.

    A time that is still to come raises `ConfigError`, since no later update could replace its version.
    """
    until = until if until.tzinfo else until.replace(tzinfo=ZoneInfo(config.logs.timezone))
    calendar = Calendar(config.logs.timezone)
    if until > now():
        clock = f"{calendar.local(instant(now())):%Y-%m-%d %H:%M}"
        raise ConfigError(f"{until:%Y-%m-%d %H:%M} is in the future; it is {clock} in {config.logs.timezone}")
    return log_time_at(calendar, instant(until))


def refuse_unfinished(config: Config, day: date) -> None:
    """Raise `ConfigError` if the day isn't over yet in the logs' time zone."""
    if day > (yesterday := Calendar(config.logs.timezone).yesterday()):
        raise ConfigError(
            f"{day} is in the future or isn't over in {config.logs.timezone}; the last full day is {yesterday}"
        )


def require_date_for_accept(config: Config, day: date | None) -> None:
    """Raise `ConfigError` if an accept names no day. A form may have dropped a malformed date."""
    if not day:
        held = ", ".join(map(str, held_days(Store.of(config))[-_MAX_DAYS_LISTED:]))
        raise ConfigError(
            f"accept needs a date, as YYYY-MM-DD; {f'the held days are {held}' if held else 'no day is held'}"
        )


def days_in_range(start: date, end: date) -> list[date]:
    """Return the days from `start` to `end` inclusive. A reversed or overlong range raises `ConfigError`."""
    if end < start:
        raise ConfigError(f"the range is reversed: it starts on {start}, after its end on {end}")
    if (end - start).days >= _MAX_DAYS_IN_RANGE:
        raise ConfigError(f"{start} to {end} is past the limit of {_MAX_DAYS_IN_RANGE:,} nights")
    return days_from(start, end)


def backfill_days(config: Config, start: date, end: date) -> list[date]:
    """Return the nights from `start` to `end` inclusive, or raise `ConfigError` unless all of them can be run."""
    days = days_in_range(start, end)
    refuse_unfinished(config, end)
    return days


def live_day_trained_on(config: Config, day: date) -> date | None:
    """Return the last whole day behind the live version, if that is after `day` and its window has `day`."""
    store = Store.of(config)
    live = _last_whole_day(store, pointer.version) if (pointer := store.pointer()) else day
    return live if day < live <= day + (config.train.days + 1) * DAY + config.label.window else None


def time_to_catch_up(store: Store, version: str) -> LogTime | None:
    """Return the live version's log time, if it is an hourly one that should stem from this night's version instead."""
    if not (pointer := store.pointer()) or pointer.pinned or version in pointer.rolled_back:
        return None
    live, night = LogTime.of(pointer.version), LogTime.of(version).day
    return live if live.is_hourly and _last_whole_day(store, pointer.version) <= night < live.day else None


def _last_whole_day(store: Store, version: str) -> date:
    """Return the last whole day that a version's base learned."""
    base = LogTime.of(store.base_of(version))
    return base.day - DAY * base.is_hourly
