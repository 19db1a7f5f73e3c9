"""The days that a night trains on: from the cache where it is current, otherwise from the logs."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.errors import ConfigError
from adcore.features.inputs import Inputs
from adcore.files import digest, remove
from adcore.logs.cache import FileCache
from adcore.logs.calendar import DAY, MICROSECOND, Calendar, days_from
from adcore.logs.database import Connection, connect, query, reading
from adcore.logs.day import Day
from adcore.logs.labelling import extract_day
from adcore.logs.log import Log
from adcore.logs.plan import Plan, plan_day
from adcore.logs.reader import no_such_column
from adcore.logs.roles import Roles
from adcore.logs.sources import Finder
from adcore.logs.staging import Stage
from adcore.progress import track

logger = logging.getLogger(__name__)

_SHARD_FORMAT = 1
# DuckDB spreads one day over all cores. A second day fills the time that the first spends in Python.
_DAYS_AT_ONCE = 2


class EventFates(NamedTuple):
    """The keys with an event on the night's day."""

    counted: int
    outside_window: int
    without_row: int


@dataclass
class Extraction:
    night: date
    cutoff: int
    """Rows from here on may still get their event."""
    dates: list[date]
    """Every day of the training window that isn't excluded by hand."""
    days: list[Day] = field(default_factory=list)
    """Those that have logs."""
    expired: list[date] = field(default_factory=list)
    missing_events: list[date] = field(default_factory=list)
    event_fates: EventFates | None = None


@contextmanager
def sole_use_of_cache(config: Config) -> Iterator[None]:
    """Runs of one model queue here. The system frees the lock of one that is killed."""
    config.cache_folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(config.cache_folder / "lock", is_singleton=True, thread_local=False)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        logger.info("waiting for another run of %s to finish", config.name)
        held = lock.acquire()
    with held:
        yield


def extract(config: Config, night: date, inputs: Inputs | None = None, days: int | None = None) -> Extraction:
    """`inputs` and `days` stand in for the config's."""
    inputs = inputs or configured_inputs(config)
    calendar, window = Calendar(config.logs.timezone), config.label.window // MICROSECOND
    cutoff = calendar.end(night) - window
    newest = calendar.day_of(cutoff - 1)
    dates = days_from(newest - ((days or config.train.days) - 1) * DAY, newest)
    extraction = Extraction(night, cutoff, [day for day in dates if day not in config.train.exclude])
    if not extraction.dates:
        raise ConfigError(f"train.exclude leaves out every day of the night of {night}")
    cache, finder = FileCache(config.cache_folder, config.cache.gigabytes * 1e9), Finder(config.folder)
    lookups = {name: finder.one(path) for name, path in config.logs.lookups.items()}

    with sole_use_of_cache(config):
        cache.sweep()
        with connect(calendar.timezone, cache.folder) as database:
            logs = Log(config.logs.path, finder, Stage(Roles.of_logs(config, inputs), finder, lookups, cache))
            logs.survey(database, dates[0], night, config.train.exclude)
            _refuse_unknown_inputs(logs)
            events = None
            if config.label.events:
                events = Log(config.label.events, finder, Stage(Roles.of_events(config), finder, {}, cache))
                events.survey(database, dates[0], night, config.train.exclude)
                events.refuse_faults(dates[0], night)
            plans = [plan_day(day, cutoff, logs, events, window, lookups.values()) for day in extraction.dates]
            settings = digest(_SHARD_FORMAT, logs.roles, events and events.roles, window, config.train.negative_rate)
            _gather(database, plans, config, settings, cache, extraction)
            if not extraction.days:
                raise logs.nothing_found(night)
            if events:
                if not events.files and not extraction.expired:
                    raise events.nothing_found(night)
                extraction.missing_events = [
                    day for day in days_from(extraction.days[0].date, night) if events.lacks(day)
                ]
                extraction.event_fates = _event_fates(database, logs, events, night, window)
        cache.trim()
    return extraction


def evict_old_days(config: Config, newest: date) -> None:
    """For a night that went well. A wrong date must not cost the days whose files have expired."""
    for folder in config.cache_folder.glob("days/*"):
        if folder.name < str(newest - config.train.days * DAY):
            remove(folder)


def _gather(
    database: Connection, plans: list[Plan], config: Config, settings: str, cache: FileCache, extraction: Extraction
) -> None:
    def folder(plan: Plan) -> Path:
        return cache.folder / "days" / str(plan.day.date) / settings

    def read(plan: Plan) -> Day:
        plan.logs.refuse_faults(plan.day.date, plan.day.date)
        with database.cursor() as cursor:
            return extract_day(cursor, plan, config.train.negative_rate, folder(plan))

    unread = []
    for plan in plans:
        if day := plan.cached(folder(plan)):
            extraction.days.append(day)
            if plan.outlives_its_files(day):
                extraction.expired.append(day.date)
        elif plan.own:
            unread.append(plan)
    database.execute("SET preserve_insertion_order = false")
    with ThreadPoolExecutor(_DAYS_AT_ONCE) as pool:
        for first in track(range(0, len(unread), _DAYS_AT_ONCE), "Extracting days"):
            for day in pool.map(read, unread[first : first + _DAYS_AT_ONCE]):
                logger.info("extracted %s: %s rows, %s positive", day.date, f"{day.rows:,}", f"{day.positives:,}")
                extraction.days.append(day)
            cache.trim()
    extraction.days.sort(key=lambda day: day.date)


def _refuse_unknown_inputs(logs: Log) -> None:
    """A column may be missing from some files, having been added since. One that no file has is a mistake."""
    filled = {source: survey for source, survey in logs.files.items() if survey.days}
    if filled:
        source, survey = max(filled.items(), key=lambda item: item[1].last)
        for name in survey.absent:
            if all(name in each.absent for each in filled.values()):
                raise no_such_column(name, survey.types, source.location)


def _event_fates(database: Connection, logs: Log, events: Log, night: date, window: int) -> EventFates | None:
    """Rows are sought as far back as three windows and a day."""
    calendar = Calendar(logs.roles.inputs.timezone)
    rows = logs.holding(calendar.day_of(calendar.start(night) - 3 * window) - DAY, night)
    if not rows or not (todays := events.holding(night, night)):
        return None
    with reading(todays[0].location), database.cursor() as cursor:
        events.define(cursor, "logged_events", todays)
        logs.define(cursor, "logged", rows)
        cursor.execute(query("events"), {"start": calendar.start(night), "stop": calendar.end(night)})
        return EventFates(*cursor.execute(query("event_fates"), {"window": window}).fetchall()[0])
