"""Choosing the rows on which two configs' models are compared. They must be the same rows, with the columns of both."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.contingency import MAX_LEVELS, ContingencyTable
from adcore.days.extraction import extract_closed
from adcore.errors import ConfigError, LogError
from adcore.insight.tables import with_grouping
from adcore.logs.calendar import DAY
from adcore.offline.labelled_days import LabelledDays


def rows_for_all(
    configs: Sequence[tuple[str, Config]], first: date, last: date, by: str | None
) -> tuple[LabelledDays, list[str]]:
    """Return labelled days with the columns of every named config, and a warning if their logs have different rows.

    The days are read as the first config reads them whose logs have all those columns.
    """
    names = " and ".join(name for name, _ in configs)
    if len({(config.label.meaning, config.logs.timezone) for _, config in configs}) > 1:
        raise ConfigError(f"{names} differ in their label, its window or logs.timezone, so they can't be compared")
    columns = [column for _, config in configs for column in configured_inputs(config).columns]
    errors = []
    for reader, config in configs:
        try:
            labelled = LabelledDays.of(config, first, last, with_grouping(config, by).including(columns))
        except LogError as error:
            errors.append(error)
        else:
            others = [(name, other) for name, other in configs if log_settings(other) != log_settings(config)]
            return labelled, [warning for other in others for warning in _compare(labelled, reader, *other)]
    if len(causes := dict.fromkeys(map(str, errors))) > 1:
        raise LogError(f"the logs of one of {names} must have the columns of both: {'; '.join(causes)}")
    raise errors[0]


def days_to_exclude(configs: Sequence[Config], first: date, last: date) -> list[date]:
    """Return the days that one config could train on, from its cache, and that expiry has cut short for the other.

    Otherwise a config with a new column would lose to one with a longer memory.
    """
    if len(configs) < 2:
        return []
    start = min(first - config.train.days * DAY - (config.label.window.days + 1) * DAY for config in configs)
    extractions = [extract_closed(config, start, last, configured_inputs(config)) for config in configs]
    days = [{day.date: (day.rows, day.positives) for day in extraction.days} for extraction in extractions]
    affected = {
        day
        for extraction in extractions
        for day in (*extraction.expired, *extraction.before_events, *(day.date for day in extraction.days if day.gaps))
    }
    return sorted(day for day in affected if days[0].get(day) != days[1].get(day))


def log_settings(config: Config) -> tuple[object, ...]:
    """Return the settings that decide which rows a config reads, and their values."""
    return config.folder, config.logs, config.label.model_copy(update={"use_open_rows": False})


def _compare(labelled: LabelledDays, reader: str, name: str, config: Config) -> Iterator[str]:
    """Raise unless one of two configs reads all the other's rows, with the same values. Yield a warning if it has more.

    Otherwise a model would be scored on values that it was never trained on. Contingency tables show this, since they
    are counted before any subsampling.
    """
    shared = {day.date: day for day in labelled.days}
    own = LabelledDays.of(config, min(shared), max(shared), configured_inputs(config)).days
    for day in (day for day in own if day.date in shared):
        fewer, more = sorted((day, shared[day.date]), key=lambda each: each.rows)
        if fewer.rows == more.rows and not np.allclose(fewer.hourly_negatives, more.hourly_negatives):
            raise ConfigError(f"{name} and {reader} differ in their labels or in logs.negative_rate on {day.date}")
        for column in day.tables:
            if not _is_within(fewer.tables[column], more.tables[column]):
                raise ConfigError(
                    f"{name} and {reader} read {column!r} differently on {day.date}, or each has rows that the other "
                    "lacks. To try another form of a column, have logs.sql give it another name"
                )
    if sum(day.rows for day in own) != sum(day.rows for day in labelled.days):
        yield f"{name} reads other rows than {reader}; both are scored on those of {reader}"


def _is_within(part: ContingencyTable, whole: ContingencyTable) -> bool:
    """Return whether one table could be that of a subset of another's rows."""
    places = whole.indices_of(part.levels)
    # A full table has left out its rarest levels.
    unlisted = whole.rows.min() if len(whole.levels) >= MAX_LEVELS else 0
    rows, positives = (np.append(counts, unlisted)[places] for counts in (whole.rows, whole.positives))
    return bool(np.all(part.rows <= rows) and np.all(part.positives <= positives))
