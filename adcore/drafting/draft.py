"""Drafting a config from the logs."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from adcore.config.inputs import configured_inputs
from adcore.config.loading import parse_config
from adcore.config.schema import Config
from adcore.drafting.columns import FeatureChooser, Features
from adcore.drafting.events import Join, draft_join, mixed_kinds
from adcore.drafting.kinds import Column, comma_lists, find_decimal
from adcore.drafting.labels import Numbers, find_count, find_label, find_negative_rate, weighted_labels
from adcore.drafting.options import Settings, errors_naming_options
from adcore.drafting.paths import dated_paths, files_to_sample, find_files, path_for_config
from adcore.drafting.sample import Sample, Sampler
from adcore.drafting.times import TimeFinder, TimeReading, days_spanned, last_full_day
from adcore.drafting.writing import as_toml
from adcore.errors import LogError
from adcore.features.inputs import Inputs
from adcore.logs.calendar import DAY, Calendar
from adcore.logs.database import Connection, connect, quote_name, set_variables
from adcore.logs.finding import FileFinder, LogFile
from adcore.logs.schema import LogSchema

_SAMPLE_FILES = 12
"""The most log files to sample. More takes longer; fewer may miss a column or a spelling."""
_SAMPLE_ROWS = 120_000
"""The most rows to sample, over all files. More takes longer; fewer misjudges rare labels and values."""


@dataclass(frozen=True)
class Draft:
    """A drafted config, as TOML text and parsed, with what `init` tells the user about it."""

    text: str
    config: Config
    last_full_day: date
    left_out: dict[str, str]
    """The reason for leaving out each column, by name."""
    review: list[str]
    """The yes-or-no inputs, which a person should check are known before the auction."""
    warnings: list[str]


def draft_config(settings: Settings, folder: Path) -> Draft:
    """Draft a config from a sample of the logs, guessing the settings not given. `folder` is where it will be saved."""
    with errors_naming_options(), TemporaryDirectory() as scratch:
        given, finder = settings.provisional(), FileFinder(Path.cwd())
        sampler = Sampler(
            finder, {name: finder.find_one(path) for name, path in given.logs.lookups.items()}, Path(scratch)
        )
        with connect(given.logs.timezone, sampler.scratch) as database:
            set_variables(database, missing=["", *given.logs.missing])
            return _draft(database, sampler, settings, folder)


def _draft(database: Connection, sampler: Sampler, settings: Settings, folder: Path) -> Draft:
    """Sample the logs, guess their time, label and features, and return the draft after trying it on the files."""
    given = settings.provisional()
    calendar, paths = Calendar(given.logs.timezone), given.logs.path
    sample, decimal = _sample_logs(database, sampler, settings)

    times = TimeFinder(database, sample, given.logs.timezone)
    time = times.find_row_time(settings.logs.get("time"), given.logs.time_format)
    numbers = Numbers(database, sample)
    settings = settings.with_logs(
        path=_config_paths(sampler.finder, paths, sample, time, calendar, folder),
        lookups={name: path_for_config(path, folder) for name, path in given.logs.lookups.items()} or None,
        time=_unused_name("date_time", sample) if time.sql else time.column,
        time_format=time.format,
        decimal=decimal,
        key=sample.column(key) if (key := settings.logs.get("key")) else None,
        negative_rate=find_negative_rate(numbers, settings.logs.get("negative_rate")),
    )

    join: Join | None = None
    if given.label.events:
        join = draft_join(database, sampler, settings, sample, time)
        events = _config_paths(sampler.finder, given.label.events, join.sample, join.time, calendar, folder)
        settings, labels = join.settings.with_label(events=events).with_logs(count=None), join.labels
    else:
        label = find_label(numbers, settings.label.get("column"))
        count = find_count(numbers, label, settings.logs.get("count"))
        settings, labels = settings.with_label(column=label).with_logs(count=count), numbers[label]

    taken = [time.column, settings.label.get("column"), *map(settings.logs.get, ("count", "negative_rate"))]
    chooser = FeatureChooser(sample, times, time.instants, weighted_labels(numbers, labels, settings))
    features = chooser.features(taken, settings.logs.get("key"), given.logs.missing)
    if time.clock in features.left_out:
        del features.left_out[time.clock]
    if not features.inputs:
        reasons = "".join(f"; {name!r}: {reason}" for name, reason in [*features.left_out.items()][:3])
        raise LogError(f"{sample.location}: besides the time and the label, no column can be a feature{reasons}")
    settings = settings.with_logs(missing=features.missing or None, sql=_draft_sql(settings, time, features))

    text = as_toml(settings, features)
    config, day = parse_config(tomllib.loads(text), folder.absolute()), last_full_day(time, calendar)
    _try_files(
        sampler, LogSchema.of_logs(config, configured_inputs(config)), sample.log_files, day - config.train.days * DAY
    )
    if join:
        with errors_naming_options(events=True):
            _try_files(
                sampler,
                LogSchema.of_events(config),
                join.sample.log_files[:_SAMPLE_FILES],
                day - config.train.days * DAY,
            )
    return Draft(text, config, day, features.left_out, features.review, mixed_kinds(join.sample) if join else [])


def _sample_logs(database: Connection, sampler: Sampler, settings: Settings) -> tuple[Sample, str | None]:
    """Return a sample of the logs, read with their decimal mark, and that mark if the config needs it."""
    logs = settings.provisional().logs
    log_files = files_to_sample(
        [log_file for path in logs.path for log_file in find_files(sampler.finder, path)], _SAMPLE_FILES
    )

    def read(decimal: str, lists: dict[str, str]) -> Sample:
        schema = LogSchema.of_logs(
            settings.with_logs(decimal=decimal).provisional(), Inputs((), logs.missing, logs.timezone)
        )
        schema = replace(schema, dialect=replace(schema.dialect, lists=lists))
        return sampler.sample(database, schema, log_files, " and ".join(logs.path), _SAMPLE_ROWS)

    # Only text as it was written shows which commas are decimal marks, but the user's SQL may count on numbers.
    sample = read(logs.decimal if logs.sql else ".", {})
    columns = [Column.of(sample, name, logs.missing) for name in sample.columns if sample.types[name] == "VARCHAR"]
    decimal = settings.logs.get("decimal") or find_decimal(columns, sample.location)
    return read(",", comma_lists(columns)) if decimal == "," else sample, decimal


def _config_paths(
    finder: FileFinder, paths: Sequence[str], sample: Sample, time: TimeReading, calendar: Calendar, folder: Path
) -> list[str]:
    """Return the log paths as the config should have them: with {date} where that fits, and starting at `folder`."""
    rows = {
        log_file: (sample.files == index) & np.isfinite(time.instants)
        for index, log_file in enumerate(sample.log_files)
    }
    spans = {log_file: days_spanned(time, mask, calendar) for log_file, mask in rows.items() if mask.any()}
    return [path_for_config(path, folder) for path in dated_paths(finder, paths, spans)]


def _unused_name(name: str, sample: Sample) -> str:
    """Return the name, with underscores appended until no column of the sample has it."""
    return _unused_name(f"{name}_", sample) if name in map(str.casefold, sample.columns) else name


def _draft_sql(settings: Settings, time: TimeReading, features: Features) -> str | None:
    """Return the draft's logs.sql: the user's query, wrapped in any that joins a date to a time of day or nulls NA."""
    given: str | None = settings.logs.get("sql")
    blanked = ", ".join(
        f"nullif({quote_name(name)}::VARCHAR, 'NA') AS {quote_name(name)}" for name in features.na_columns
    )
    added = (f" REPLACE ({blanked})" if blanked else "") + (
        f", {time.sql} AS {settings.logs['time']}" if time.sql else ""
    )
    relation = f"({given.rstrip().rstrip(';')}\n)" if given else "logs"
    return f"SELECT *{added} FROM {relation}" if added else given


def _try_files(sampler: Sampler, schema: LogSchema, log_files: Sequence[LogFile], since: date) -> None:
    """Read files in full with the drafted schema, and raise what a night would for a bad value after `since`."""
    numbers = tuple(column for column in schema.inputs.columns if column.kind == "number")  # any text is a category
    stager = sampler.stage(replace(schema, inputs=replace(schema.inputs, columns=numbers)))
    for log_file in log_files:
        for day, fault in stager.file_stats(log_file).faults.items():
            if day > since:
                raise LogError(fault)
