"""The days that a night trains on: from the cache where it is current, otherwise from the logs."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property, partial
from importlib.util import find_spec

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.builder import DayBuilder
from adcore.days.cache_keys import shard_settings
from adcore.days.day import Day
from adcore.days.delays import DelayDistribution
from adcore.days.event_matches import EventMatches, match_events
from adcore.days.plan import plan_day
from adcore.errors import ConfigError
from adcore.features.inputs import Inputs
from adcore.logs.cache import FileCache, cache_lock
from adcore.logs.calendar import DAY, MICROSECOND, Calendar, days_from
from adcore.logs.columns import no_such_column
from adcore.logs.file_stats import FileStats
from adcore.logs.finding import FileFinder, LogFile
from adcore.logs.log import Log
from adcore.logs.schema import LogSchema
from adcore.logs.staging import Stager
from adcore.progress import track
from adcore.rows.workers import Cluster, Placement, run_everywhere, run_jobs

logger = logging.getLogger(__name__)

_EVENTS_FOR_DELAYS = 50


@dataclass
class Extraction:
    night: date
    cutoff: int
    """Rows from here on are left for a later night, since they may still get their event."""
    dates: list[date]
    """The earlier days that were found, then every day of the training window that isn't excluded by hand."""
    days: list[Day] = field(default_factory=list)
    """Those that have logs."""
    files: dict[LogFile, FileStats] = field(default_factory=dict)
    """The logs' files, but for those of other days' partitions that have no rows of these."""
    expired: list[date] = field(default_factory=list)
    damaged: list[date] = field(default_factory=list)
    """Left out of `days`, because their cached copies are damaged and their logs have expired."""
    missing_events: list[date] = field(default_factory=list)
    event_matches: EventMatches | None = None
    delays: DelayDistribution | None = None
    """Measured on the window's closed days."""


def extract(
    config: Config, night: date, inputs: Inputs | None = None, days: int | None = None, earlier: Sequence[date] = ()
) -> Extraction:
    """Return the days of the night's window, after those of the sorted `earlier` dates that have logs or are cached.

    `inputs` and `days` stand in for the config's.
    """
    with cache_lock(config):
        extractor = _Extractor(config, _cluster(config), night, inputs or configured_inputs(config))
        attempt = partial(extractor.window_days, days or config.train.days)
        extraction = attempt(config.label.use_open_rows)
        if config.label.use_open_rows and not (extraction.delays and extraction.delays.events >= _EVENTS_FOR_DELAYS):
            extraction = attempt(False)
        if wanted := [day for day in earlier if day < extraction.dates[0] and day not in config.train.exclude]:
            before = extractor.earlier_days(wanted, extraction.cutoff)
            extraction.dates[:0] = [day.date for day in before.days]
            extraction.days[:0] = before.days
            extraction.files |= before.files
            extraction.expired[:0] = before.expired
            extraction.damaged[:0] = before.damaged
        return extraction


def window_dates(config: Config, night: date) -> list[date]:
    """Return the days of the night's training window, less those under train.exclude.

    With label.use_open_rows they include the open days, which `extract` drops if it can't measure delays.
    """
    dates = _window(config, night, config.train.days, config.label.use_open_rows)[1]
    return [day for day in dates if day not in config.train.exclude]


def evict_old_days(config: Config, newest: Day, oldest_used: date | None = None) -> None:
    """Remove the cached days from before both the window that ends on `newest` and `oldest_used`.

    Call it only after a night that went well: a wrong date must not cost the days whose files have expired.
    """
    open_ = config.label.window + DAY if config.label.use_open_rows else timedelta(0)
    oldest = min(newest.date - config.train.days * DAY - open_, oldest_used or date.max)
    home = newest.shard.placement
    run_everywhere(home.cluster if home else None, partial(FileCache.of(config).evict_days_before, oldest))


def _window(config: Config, night: date, days: int, use_open_rows: bool) -> tuple[int, list[date]]:
    """Return the cut-off and every date of the window."""
    calendar = Calendar(config.logs.timezone)
    now = calendar.end(night)
    closed = now - config.label.window // MICROSECOND
    cutoff = now if use_open_rows else closed
    return cutoff, days_from(calendar.day_of(closed - 1) - (days - 1) * DAY, calendar.day_of(cutoff - 1))


def _cluster(config: Config) -> Cluster | None:
    if not config.cluster.address:
        return None
    if not find_spec("distributed"):
        raise ConfigError("cluster.address needs Dask, which adcore's extra `dask` has")
    from adcore.cluster.dask_cluster import DaskCluster

    return DaskCluster(config.cluster.address)


class _Extractor:
    """Surveys the logs as one night finds them, and makes days of them."""

    def __init__(self, config: Config, cluster: Cluster | None, night: date, inputs: Inputs) -> None:
        self._config, self._cluster, self._night, self._inputs = config, cluster, night, inputs
        self._cache, self._finder = FileCache.of(config), FileFinder(config.folder)
        self._label_window = config.label.window // MICROSECOND

    def window_days(self, days: int, use_open_rows: bool) -> Extraction:
        night, excluded = self._night, self._config.train.exclude
        cutoff, dates = _window(self._config, night, days, use_open_rows)
        extraction = Extraction(night, cutoff, [day for day in dates if day not in excluded])
        if not extraction.dates:
            raise ConfigError(f"train.exclude leaves out every day of the night of {night}")
        run_everywhere(self._cluster, self._cache.sweep)
        logs = self._logs(dates[0], excluded)
        _refuse_unknown_inputs(logs)
        if events := self._events(dates[0], excluded):
            events.refuse_faults(dates[0], night)
        self._gather(logs, events, extraction)
        extraction.files = logs.files_of(days_from(dates[0], night))
        if not extraction.days:
            raise logs.nothing_found(night)
        if events:
            if not events.files and not extraction.expired:
                raise events.nothing_found(night)
            extraction.missing_events = [
                day for day in days_from(extraction.days[0].date, night) if events.lacks_partition(day)
            ]
            fates = partial(match_events, self._cache, logs, events, night, self._label_window)
            [extraction.event_matches] = run_jobs(self._cluster, [(night.toordinal(), fates)])
            _measure_delays(extraction, self._label_window)
        return extraction

    def earlier_days(self, dates: list[date], cutoff: int) -> Extraction:
        """Extract days from before the window, with a survey of their own, so that they can't change its days.

        Later files may hold their late rows and events, but only their own files have to be readable.
        """
        extraction = Extraction(self._night, cutoff, dates)
        others = set(days_from(dates[0], self._night + DAY)) - set(dates)
        logs, events = self._logs(dates[0], others), self._events(dates[0], others)
        if events:
            for day in dates:
                events.refuse_faults(day, day)
        self._gather(logs, events, extraction)
        extraction.files = logs.files_of(dates)
        return extraction

    @cached_property
    def _lookups(self) -> dict[str, LogFile]:
        return {name: self._finder.one(path) for name, path in self._config.logs.lookups.items()}

    def _logs(self, first: date, unneeded: Collection[date]) -> Log:
        stage = Stager(LogSchema.of_logs(self._config, self._inputs), self._finder, self._lookups, self._cache)
        logs = Log(self._config.logs.path, self._finder, stage)
        logs.scan(self._cluster, first, self._night, unneeded)
        return logs

    def _events(self, first: date, unneeded: Collection[date]) -> Log | None:
        if not (patterns := self._config.label.events):
            return None
        events = Log(patterns, self._finder, Stager(LogSchema.of_events(self._config), self._finder, {}, self._cache))
        events.scan(self._cluster, first, self._night, unneeded)
        return events

    def _gather(self, logs: Log, events: Log | None, extraction: Extraction) -> None:
        """Add the days of `extraction.dates` to it."""
        cluster, window, rate = self._cluster, self._label_window, self._config.train.negative_rate
        now = Calendar(self._config.logs.timezone).end(self._night)
        settings = shard_settings(logs.schema, events.schema if events else None, window, rate)
        lookups = list(self._lookups.values())
        plans = (plan_day(day, extraction.cutoff, now, logs, events, window, lookups) for day in extraction.dates)
        makers = [DayBuilder(plan, rate, settings, self._cache) for plan in plans]
        if cluster and (without_logs := [maker for maker in makers if not maker.plan.own]):
            # The later pin wins, so a worker with a damaged copy gets the day only if none has a sound one.
            for status in ("damaged", "cached"):
                cluster.pin(partial(_numbers_with, status, without_logs))
        made = run_jobs(cluster, [(maker.number, maker.day) for maker in makers])
        for maker, (day, status) in zip(track(makers, "Extracting days"), made, strict=True):
            if status == "damaged":
                extraction.damaged.append(maker.plan.day.date)
            if day:
                home = Placement(cluster, maker.number) if cluster else None
                day.place(home, partial(maker.folder_of, day.content))
                extraction.days.append(day)
                if status == "extracted":
                    logger.info("extracted %s: %s rows, %s positive", day.date, f"{day.rows:,}", f"{day.positives:,}")
                if maker.plan.outlives_its_files(day):
                    extraction.expired.append(day.date)


def _numbers_with(status: str, makers: list[DayBuilder]) -> list[int]:
    return [maker.number for maker in makers if maker.cached().status == status]


def _measure_delays(extraction: Extraction, window: int) -> None:
    open_ = [day for day in extraction.days if day.labelled_at < day.stop + window]
    extraction.delays = DelayDistribution.of(
        (day.delays for day in extraction.days[: len(extraction.days) - len(open_)]), window
    )
    for day in open_:
        day.correct_for_delays(extraction.delays)


def _refuse_unknown_inputs(logs: Log) -> None:
    """A column may be missing from some files, having been added since. One that no file has is a mistake."""
    filled = {source: stats for source, stats in logs.files.items() if stats.days}
    if filled:
        source, stats = max(filled.items(), key=lambda item: item[1].last)
        for name in stats.absent:
            if all(name in each.absent for each in filled.values()):
                raise no_such_column(name, stats.types, source.location)
