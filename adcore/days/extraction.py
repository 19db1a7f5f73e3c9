"""Extracting the days that a night trains on: from the cache where it is current, otherwise from the logs."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, partial
from importlib.util import find_spec

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.builder import DayBuilder, build_days
from adcore.days.cache_keys import shard_settings
from adcore.days.day import Day
from adcore.days.delays import DelayDistribution
from adcore.days.event_matches import EventMatches, match_events
from adcore.days.plan import plan_day
from adcore.errors import ConfigError
from adcore.features.inputs import Inputs
from adcore.logs.cache import FileCache, cache_lock
from adcore.logs.calendar import DAY, HOUR_LENGTH, MICROSECOND, Calendar, days_from, instant
from adcore.logs.columns import no_such_column
from adcore.logs.database_pool import reusing_databases
from adcore.logs.file_stats import FileStats
from adcore.logs.finding import FileFinder, LogFile
from adcore.logs.log import Log
from adcore.logs.schema import LogSchema
from adcore.logs.staging import Stager
from adcore.progress import track
from adcore.rows.workers import Cluster, Placement, run_everywhere

logger = logging.getLogger(__name__)

_MIN_EVENTS_FOR_DELAYS = 50
"""The fewest events from which delays are measured, without which open rows aren't used.

Higher denies small logs their freshest rows; lower corrects those rows by a noisy distribution.
"""


@dataclass
class Extraction:
    """The days extracted for one night, with what was found to be missing, expired or damaged."""

    night: date
    cutoff: int
    """The instant from which rows are left for a later night, since they may still get their event."""
    dates: list[date]
    """The earlier days that were found, then every day of the training window that isn't excluded by hand."""
    days: list[Day] = field(default_factory=list)
    """The extracted days, for the dates that have logs or a cached copy."""
    files: dict[LogFile, FileStats] = field(default_factory=dict)
    """The log files with their stats, except files of other days' partitions that have no rows on these days."""
    expired: list[date] = field(default_factory=list)
    """The dates that come from the cache, although some or all of their log files are gone."""
    damaged: list[date] = field(default_factory=list)
    """The dates left out of `days`, because their cached copies are damaged and their logs have expired."""
    missing_events: list[date] = field(default_factory=list)
    """The dates whose partition of the events is missing."""
    before_events: list[date] = field(default_factory=list)
    """For an evaluation, the dates that begin before the oldest event, so that some of theirs may have expired."""
    event_matches: EventMatches | None = None
    delays: DelayDistribution | None = None
    """The distribution of events' delays, measured on the window's closed days."""
    is_hourly: bool = False
    """Whether it is for an hourly update, and ends within the night's day."""
    skipped: list[date] = field(default_factory=list)
    """The window's days before `dates`, which an hourly update doesn't need."""


def extract(
    config: Config,
    night: date,
    inputs: Inputs | None = None,
    days: int | None = None,
    earlier: Sequence[date] = (),
    until: int | None = None,
) -> Extraction:
    """Return the days of the night's training window, extracting from the logs any that the cache lacks.

    They are preceded by the days of the sorted `earlier` dates that have logs or are cached. `inputs` and the number of
    `days` override the config's. The logs are read up to the night's end, or else up to the instant `until` within it.
    """
    with cache_lock(config), reusing_databases():
        extractor = _Extractor(config, cluster_of(config), night, until, inputs or configured_inputs(config))
        attempt = partial(extractor.window_days, days or config.train.days)
        extraction = attempt(config.label.use_open_rows)
        if config.label.use_open_rows and not (
            extraction.delays and extraction.delays.events >= _MIN_EVENTS_FOR_DELAYS
        ):
            extraction = attempt(False)
        if until:
            extraction.is_hourly = True
            extraction.skipped = [day for day in window_dates(config, night, until) if day < extraction.dates[0]]
        if wanted := [day for day in earlier if day < extraction.dates[0] and day not in config.train.exclude]:
            before = extractor.earlier_days(wanted, extraction.cutoff)
            extraction.dates[:0] = [day.date for day in before.days]
            extraction.days[:0] = before.days
            extraction.files |= before.files
            extraction.expired[:0] = before.expired
            extraction.damaged[:0] = before.damaged
        return extraction


def extract_closed(config: Config, first: date, last: date, inputs: Inputs) -> Extraction:
    """Return the days from `first` to `last`, with those of their rows whose labels are final by now."""
    calendar, present = Calendar(config.logs.timezone), instant(datetime.now(UTC))
    # A day more than the labels need, for rows that were delivered late.
    night = calendar.day_of(min(calendar.end(last + DAY) + config.label.window // MICROSECOND, present) - 1)
    hours = (min(present, calendar.end(night)) - calendar.start(night)) // HOUR_LENGTH
    with cache_lock(config), reusing_databases():
        extractor = _Extractor(config, cluster_of(config), night, calendar.start(night) + hours * HOUR_LENGTH, inputs)
        return extractor.closed_days(first, last)


def scan(config: Config, first: date, last: date) -> tuple[Log, Log | None]:
    """Return the logs and any events of some days, with their files' stats, without extracting anything."""
    with cache_lock(config), reusing_databases():
        extractor = _Extractor(config, cluster_of(config), last, None, configured_inputs(config))
        return extractor.scan_logs(first, config.train.exclude), extractor.scan_events(first, config.train.exclude)


def window_dates(config: Config, night: date, until: int | None = None) -> list[date]:
    """Return the days of the night's training window, less those under train.exclude.

    With label.use_open_rows they include the open days, which `extract` drops if it can't measure delays.
    """
    dates = _window(config, night, until, config.train.days, config.label.use_open_rows)[1]
    return [day for day in dates if day not in config.train.exclude]


def evict_old_days(config: Config, newest: Day, oldest_used: date | None = None) -> None:
    """Remove the cached days from before both the window that ends on `newest` and `oldest_used`.

    Call it only after a night that went well: a wrong date must not cost the days whose files have expired.
    """
    open_span = config.label.window + DAY if config.label.use_open_rows else timedelta(0)
    oldest = min(newest.date - config.train.days * DAY - open_span, oldest_used or date.max)
    placement = newest.shard.placement
    run_everywhere(placement.cluster if placement else None, partial(FileCache.of(config).evict_days_before, oldest))


def _window(config: Config, night: date, until: int | None, days: int, use_open_rows: bool) -> tuple[int, list[date]]:
    """Return the night's cut-off instant, and every date of its training window, including excluded dates."""
    calendar = Calendar(config.logs.timezone)
    now = until or calendar.end(night)
    closed = now - config.label.window // MICROSECOND
    cutoff = now if use_open_rows else closed
    return cutoff, days_from(calendar.day_of(closed - 1) - (days - 1) * DAY, calendar.day_of(cutoff - 1))


def cluster_of(config: Config) -> Cluster | None:
    """Return the Dask cluster that the config names, or None if it names none."""
    if not config.cluster.address:
        return None
    if not find_spec("distributed"):
        raise ConfigError("cluster.address needs Dask, which adcore's extra `dask` has")
    from adcore.cluster.dask_cluster import DaskCluster

    return DaskCluster(config.cluster.address)


class _Extractor:
    """Scans the logs as one night finds them, and extracts days from them."""

    def __init__(self, config: Config, cluster: Cluster | None, night: date, until: int | None, inputs: Inputs) -> None:
        self._config, self._cluster, self._night, self._until, self._inputs = config, cluster, night, until, inputs
        self._cache, self._finder = FileCache.of(config), FileFinder(config.folder)
        self._label_window = config.label.window // MICROSECOND
        self._now = until or Calendar(config.logs.timezone).end(night)
        run_everywhere(cluster, self._cache.sweep)

    def window_days(self, days: int, use_open_rows: bool) -> Extraction:
        """Extract a training window of this many days. With events, also measure their matches and delays."""
        night, excluded = self._night, self._config.train.exclude
        cutoff, dates = _window(self._config, night, self._until, days, use_open_rows)
        extraction = Extraction(night, cutoff, [day for day in dates if day not in excluded])
        if not extraction.dates:
            raise ConfigError(f"train.exclude leaves out every day of the night of {night}")
        logs = self.scan_logs(dates[0], excluded)
        _refuse_unknown_inputs(logs)
        if events := self.scan_events(dates[0], excluded):
            events.refuse_faults(dates[0], night)
        self._add_days(logs, events, extraction)
        extraction.files = logs.files_of(days_from(dates[0], night))
        if not extraction.days:
            raise logs.no_logs_error(night)
        if events:
            if not events.files and not extraction.expired:
                raise events.no_logs_error(night)
            extraction.missing_events = [
                day for day in days_from(extraction.days[0].date, night) if events.lacks_partition(day)
            ]
            if not self._until:  # it reads the whole day's logs
                window = self._label_window
                extraction.event_matches = match_events(self._cluster, self._cache, logs, events, night, window)
            _measure_delays(extraction, self._label_window)
        return extraction

    def earlier_days(self, dates: list[date], cutoff: int) -> Extraction:
        """Extract days from before the window, with a separate scan so that the window's days can't change.

        Later files may have their late rows and events, but only their own files have to be readable.
        """
        extraction = Extraction(self._night, cutoff, dates)
        others = set(days_from(dates[0], self._night + DAY)) - set(dates)
        logs, events = self.scan_logs(dates[0], others), self.scan_events(dates[0], others)
        if events:
            for day in dates:
                events.refuse_faults(day, day)
        self._add_days(logs, events, extraction)
        extraction.files = logs.files_of(dates)
        return extraction

    def closed_days(self, first: date, last: date) -> Extraction:
        """Extract a range of days, up to where their rows' windows reach past the present or the last event."""
        calendar, excluded = Calendar(self._config.logs.timezone), self._config.train.exclude
        logs = self.scan_logs(first, {*excluded, *days_from(last + DAY, self._night + DAY)})
        _refuse_unknown_inputs(logs)
        if events := self.scan_events(first, excluded):
            events.refuse_faults(first, self._night)
            # Rows whose events haven't been delivered would pass for negatives.
            self._now = events.end_before(self._now) or self._now
        cutoff = self._now - self._label_window
        dates = [day for day in days_from(first, min(last, calendar.day_of(cutoff - 1))) if day not in excluded]
        extraction = Extraction(self._night, cutoff, dates)
        self._add_days(logs, events, extraction)
        if dates and not extraction.days:
            raise logs.no_logs_error(last, f"from {first} to {last}")
        if dates and events and not events.files and not extraction.expired:
            raise events.no_logs_error(last)
        if events:
            extraction.before_events = [day.date for day in extraction.days if _may_have_lost_events(day, events)]
        return extraction

    @cached_property
    def _lookups(self) -> dict[str, LogFile]:
        """Return the file of each table under logs.lookups, by name."""
        return {name: self._finder.find_one(path) for name, path in self._config.logs.lookups.items()}

    def scan_logs(self, first: date, unneeded: Collection[date]) -> Log:
        """Return the main log, scanned from `first` to the night. Files of `unneeded` days may be unreadable."""
        stager = Stager(LogSchema.of_logs(self._config, self._inputs), self._finder, self._lookups, self._cache)
        logs = Log(self._config.logs.path, self._finder, stager)
        logs.scan(self._cluster, first, self._night, unneeded)
        return logs

    def scan_events(self, first: date, unneeded: Collection[date]) -> Log | None:
        """Return the events log, scanned from `first` to the night, or None if the label is a column."""
        if not (patterns := self._config.label.events):
            return None
        events = Log(patterns, self._finder, Stager(LogSchema.of_events(self._config), self._finder, {}, self._cache))
        events.scan(self._cluster, first, self._night, unneeded)
        return events

    def _add_days(self, logs: Log, events: Log | None, extraction: Extraction) -> None:
        """Get each of `extraction.dates` from the cache or the logs, and add the days to the extraction."""
        cluster, window, rate = self._cluster, self._label_window, self._config.train.negative_rate
        settings = shard_settings(logs.schema, events.schema if events else None, window, rate)
        lookups = list(self._lookups.values())
        plans = (plan_day(day, extraction.cutoff, self._now, logs, events, window, lookups) for day in extraction.dates)
        builders = [DayBuilder(plan, rate, settings, self._cache) for plan in plans]
        if cluster and (without_logs := [builder for builder in builders if not builder.plan.own]):
            # The later pin wins, so a worker with a damaged copy gets the day only if none has an intact one.
            for status in ("damaged", "cached"):
                cluster.pin(partial(_job_numbers_with_status, status, without_logs))
        results = build_days(cluster, builders)
        for builder, (day, status) in zip(track(builders, "Extracting days"), results, strict=True):
            if status == "damaged":
                extraction.damaged.append(builder.plan.day.date)
            if day:
                placement = Placement(cluster, builder.number) if cluster else None
                day.place(placement, partial(builder.folder_of, day.content))
                extraction.days.append(day)
                if status == "extracted":
                    logger.info("extracted %s: %s rows, %s positive", day.date, f"{day.rows:,}", f"{day.positives:,}")
                if builder.plan.has_lost_files(day):
                    extraction.expired.append(day.date)


def _may_have_lost_events(day: Day, events: Log) -> bool:
    """Return whether a day begins before the oldest event that is left, with nothing to show that none has expired.

    A missing partition would show, and so would a file that the day was made from.
    """
    of_events = (origin for origin in day.origins if events.would_find(origin.partition, origin.day))
    knows_of_more = any(origin.location not in events.locations for origin in of_events)
    oldest = min((stats.first for file, stats in events.files.items() if stats.days and not file.day), default=0)
    return oldest > day.start and not knows_of_more


def _job_numbers_with_status(status: str, builders: list[DayBuilder]) -> list[int]:
    """Return the job numbers of the builders whose days have this status in this process's cache."""
    return [builder.number for builder in builders if builder.cached().status == status]


def _measure_delays(extraction: Extraction, window: int) -> None:
    """Set the extraction's distribution of delays from its closed days, and correct its open days with it."""
    open_days = [day for day in extraction.days if day.labelled_at < day.stop + window]
    extraction.delays = DelayDistribution.of(
        (day.delays for day in extraction.days[: len(extraction.days) - len(open_days)]), window
    )
    for day in open_days:
        day.correct_for_delays(extraction.delays)


def _refuse_unknown_inputs(logs: Log) -> None:
    """Raise if an input has no column in any file. Some files may lack a column that was added later."""
    filled = {log_file: stats for log_file, stats in logs.files.items() if stats.days}
    if filled:
        log_file, stats = max(filled.items(), key=lambda item: item[1].last)
        for name in stats.absent:
            if all(name in other.absent for other in filled.values()):
                raise no_such_column(name, stats.types, log_file.location)
