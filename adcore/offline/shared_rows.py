"""Choosing the rows on which two configs' models are compared. They must be the same rows, with the columns of both."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.errors import ConfigError, LogError
from adcore.insight.tables import with_grouping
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
            others = [(name, other) for name, other in configs if _source(other) != _source(config)]
            return labelled, [warning for other in others for warning in _compare(labelled, reader, *other)]
    if len(causes := dict.fromkeys(map(str, errors))) > 1:
        raise LogError(f"the logs of one of {names} must have the columns of both: {'; '.join(causes)}")
    raise errors[0]


def _source(config: Config) -> tuple[object, ...]:
    """Return the settings that decide which rows a config reads, and their values."""
    return config.folder, config.logs, config.label.model_copy(update={"use_open_rows": False})


def _compare(labelled: LabelledDays, reader: str, name: str, config: Config) -> Iterator[str]:
    """Raise if a config reads a column of the same rows differently, and yield a warning if it reads other rows.

    Its models would be scored on values that they were never trained on. Contingency tables show this exactly, since
    they are counted before any subsampling.
    """
    days = labelled.days
    own = LabelledDays.of(config, days[0].date, days[-1].date, configured_inputs(config)).days
    if [day.hourly_rows for day in own] != [day.hourly_rows for day in days]:
        yield f"{name} reads other rows than {reader}; both are scored on the rows and values that {reader} reads"
        return
    for day, own_day in zip(days, own, strict=True):
        for column, table in own_day.tables.items():
            shared = day.tables[column]
            if not (np.array_equal(table.levels, shared.levels) and np.array_equal(table.positives, shared.positives)):
                raise ConfigError(
                    f"{name} and {reader} read {column!r} differently on {day.date}. Have one logs.sql make both forms "
                    "of it, under two names"
                )
