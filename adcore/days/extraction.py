"""The days that a night trains on: from the cache where it is current, otherwise from the logs."""

import logging
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from importlib.util import find_spec

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.days.delays import Delays
from adcore.days.digests import shard_settings
from adcore.days.fates import EventFates, event_fates
from adcore.days.making import Maker
from adcore.days.plan import plan_day
from adcore.errors import ConfigError
from adcore.features.inputs import Inputs
from adcore.logs.cache import FileCache, sole_use_of_cache
from adcore.logs.calendar import DAY, MICROSECOND, Calendar, days_from
from adcore.logs.log import Log
from adcore.logs.reader import no_such_column
from adcore.logs.roles import Roles
from adcore.logs.sources import Finder
from adcore.logs.staging import Stage
from adcore.machine import use_machine
from adcore.progress import track
from adcore.rows.workers import Cluster, Home, each, everywhere

logger = logging.getLogger(__name__)

_EVENTS_FOR_DELAYS = 50


@dataclass
class Extraction:
    night: date
    cutoff: int
    """Rows from here on are left for a later night, since they may still get their event."""
    dates: list[date]
    """Every day of the training window that isn't excluded by hand."""
    days: list[Day] = field(default_factory=list)
    """Those that have logs."""
    expired: list[date] = field(default_factory=list)
    missing_events: list[date] = field(default_factory=list)
    event_fates: EventFates | None = None
    delays: Delays | None = None
    """Measured on the closed days."""


def extract(config: Config, night: date, inputs: Inputs | None = None, days: int | None = None) -> Extraction:
    """`inputs` and `days` stand in for the config's."""
    with sole_use_of_cache(config):
        use_machine(config.memory.bytes, config.cache_folder)
        cluster, inputs = _cluster(config), inputs or configured_inputs(config)
        attempt = partial(_extract, config, cluster, night, inputs, days or config.train.days)
        extraction = attempt(config.label.use_open_rows)
        if config.label.use_open_rows and not (extraction.delays and extraction.delays.events >= _EVENTS_FOR_DELAYS):
            return attempt(False)
        return extraction


def evict_old_days(config: Config, newest: Day) -> None:
    """For a night that went well. A wrong date must not cost the days whose files have expired."""
    open_ = config.label.window + DAY if config.label.use_open_rows else timedelta(0)
    oldest = newest.date - config.train.days * DAY - open_
    home = newest.shard.home
    everywhere(home.cluster if home else None, partial(FileCache.of(config).evict_days_before, oldest))


def _cluster(config: Config) -> Cluster | None:
    if not config.cluster.address:
        return None
    if not find_spec("distributed"):
        raise ConfigError("cluster.address needs Dask, which adcore's extra `dask` has")
    from adcore.cluster.connection import DaskCluster

    return DaskCluster(config.cluster.address)


def _extract(
    config: Config, cluster: Cluster | None, night: date, inputs: Inputs, days: int, use_open_rows: bool
) -> Extraction:
    calendar, window = Calendar(config.logs.timezone), config.label.window // MICROSECOND
    now = calendar.end(night)
    cutoff = now if use_open_rows else now - window
    dates = days_from(calendar.day_of(now - window - 1) - (days - 1) * DAY, calendar.day_of(cutoff - 1))
    extraction = Extraction(night, cutoff, [day for day in dates if day not in config.train.exclude])
    if not extraction.dates:
        raise ConfigError(f"train.exclude leaves out every day of the night of {night}")
    cache, finder = FileCache.of(config), Finder(config.folder)
    lookups = {name: finder.one(path) for name, path in config.logs.lookups.items()}
    everywhere(cluster, cache.sweep)

    logs = Log(config.logs.path, finder, Stage(Roles.of_logs(config, inputs), finder, lookups, cache))
    logs.survey(cluster, dates[0], night, config.train.exclude)
    _refuse_unknown_inputs(logs)
    events = None
    if config.label.events:
        events = Log(config.label.events, finder, Stage(Roles.of_events(config), finder, {}, cache))
        events.survey(cluster, dates[0], night, config.train.exclude)
        events.refuse_faults(dates[0], night)

    settings = shard_settings(logs.roles, events and events.roles, window, config.train.negative_rate)
    plans = (plan_day(day, cutoff, now, logs, events, window, lookups.values()) for day in extraction.dates)
    _gather(cluster, [Maker(plan, config.train.negative_rate, settings, cache) for plan in plans], extraction)
    if not extraction.days:
        raise logs.nothing_found(night)
    if events:
        if not events.files and not extraction.expired:
            raise events.nothing_found(night)
        extraction.missing_events = [day for day in days_from(extraction.days[0].date, night) if events.lacks(day)]
        fates = partial(event_fates, cache, logs, events, night, window)
        [extraction.event_fates] = each(cluster, [(night.toordinal(), fates)])
        _measure_delays(extraction, window)
    return extraction


def _gather(cluster: Cluster | None, makers: list[Maker], extraction: Extraction) -> None:
    if cluster and (without_logs := [maker for maker in makers if not maker.plan.own]):
        cluster.pin(lambda: [maker.number for maker in without_logs if maker.cached()])
    made = each(cluster, [(maker.number, maker.day) for maker in makers])
    for maker, (day, extracted) in zip(track(makers, "Extracting days"), made, strict=True):
        if day:
            day.keep_at(
                Home(cluster, maker.number) if cluster else None, partial(maker.folder_of, day.folder.name, day.content)
            )
            extraction.days.append(day)
            if extracted:
                logger.info("extracted %s: %s rows, %s positive", day.date, f"{day.rows:,}", f"{day.positives:,}")
            if maker.plan.outlives_its_files(day):
                extraction.expired.append(day.date)


def _measure_delays(extraction: Extraction, window: int) -> None:
    open_ = [day for day in extraction.days if day.labelled_at < day.stop + window]
    extraction.delays = Delays.of((day.delays for day in extraction.days[: len(extraction.days) - len(open_)]), window)
    for day in open_:
        day.allow_for(extraction.delays)


def _refuse_unknown_inputs(logs: Log) -> None:
    """A column may be missing from some files, having been added since. One that no file has is a mistake."""
    filled = {source: survey for source, survey in logs.files.items() if survey.days}
    if filled:
        source, survey = max(filled.items(), key=lambda item: item[1].last)
        for name in survey.absent:
            if all(name in each.absent for each in filled.values()):
                raise no_such_column(name, survey.types, source.location)
