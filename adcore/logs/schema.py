"""The roles that a log's columns play, and the SQL that gives any file the same columns.

Those are time (microseconds), label, positives, count, rate, key, and x0, x1, ... for the inputs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from adcore.config.schema import Config
from adcore.features.inputs import Input, Inputs
from adcore.features.values import YEARS, missing_numbers, with_float32
from adcore.limits import MAX_COUNT
from adcore.logs.calendar import instant
from adcore.logs.columns import find_column, partition_values, required_column, value_column
from adcore.logs.database import Connection, load_query, quote_name, set_variables
from adcore.logs.dialect import Dialect

EXACT_UP_TO = {"FLOAT": 2**24, "DOUBLE": 2**53}


@dataclass(frozen=True)
class LogSchema:
    name: Literal["logs", "events"]
    time: str
    time_format: str | None
    key: str | None
    label: str | None
    rate: float | str
    inputs: Inputs
    dialect: Dialect
    sql: str | None = None
    count: str | None = None

    @classmethod
    def of_logs(cls, config: Config, inputs: Inputs) -> "LogSchema":
        logs = config.logs
        named = (logs.time, logs.key, config.label.column, logs.count, logs.negative_rate, *inputs.names)
        dialect = dialect_of(config, inputs, tuple(name for name in named if isinstance(name, str)))
        label, rate = config.label.column, logs.negative_rate
        return cls("logs", logs.time, logs.time_format, logs.key, label, rate, inputs, dialect, logs.sql, logs.count)

    @classmethod
    def of_events(cls, config: Config) -> "LogSchema":
        """Events are written like the logs, unless [label] says otherwise."""
        logs, label = config.logs, config.label
        time, key = label.time or logs.time, label.key or logs.key or ""
        time_format = label.time_format or (None if label.time else logs.time_format)
        columns = label.columns if label.columns is not None else () if label.time else logs.columns
        inputs = Inputs((), logs.missing, logs.timezone)
        dialect = replace(dialect_of(config, inputs, (time, key)), columns=columns, separator=None)
        return cls("events", time, time_format, key, None, 1.0, inputs, dialect)

    @property
    def aliases(self) -> dict[str, Input]:
        """The inputs that have columns of their own."""
        return {f"x{i}": column for i, column in enumerate(self.inputs.columns) if column.kind != "time"}

    def declare(self, database: Connection) -> None:
        """Set the variables that `canonical` and the macros read."""
        missing = self.inputs.missing
        set_variables(database, missing=["", *missing], missing_numbers=[*missing_numbers(with_float32(missing)), None])
        set_variables(
            database, **{f"{alias}_separator": c.separator for alias, c in self.aliases.items() if c.separator}
        )
        set_variables(database, **{f"{self.name}_rate": self.rate, f"{self.name}_format": self.time_format})

    def canonical_query(self, source: str, types: Mapping[str, str], location: str, extra: str = "") -> str:
        """A query on a source with these columns. `extra` is further columns to select."""

        def column(name: str) -> tuple[str, str]:
            found = self._find(name, types, location) or required_column(name, types, location)
            return quote_name(found), types[found]

        time = column(self.time)
        label = column(self.label) if self.label else ("0", "INTEGER")
        count = column(self.count) if self.count else ("1", "INTEGER")
        rate = (
            column(self.rate) if isinstance(self.rate, str) else (f"getvariable('{self.name}_rate')::DOUBLE", "DOUBLE")
        )
        key = column(self.key) if self.key else ("NULL", "VARCHAR")
        absent = self.absent(types, location)
        inputs = {
            a: ("NULL::VARCHAR", "VARCHAR") if c.name in absent else column(c.name) for a, c in self.aliases.items()
        }
        ids = {"key": key} | {alias: inputs[alias] for alias, c in self.aliases.items() if c.kind == "category"}
        columns = [
            f"{self._instant(*time)} AS time, {time[0]} AS raw_time",
            f"{_number(*label)} AS label_number, {label[0]} AS raw_label",
            f"{_number(*count)} AS count_number, {count[0]} AS raw_count",
            f"{_number(*rate)} AS rate, {rate[0]} AS raw_rate",
            f"as_key({as_text(*key)}) AS key",
            f"coalesce({', '.join([*_inexact(ids), 'NULL::VARCHAR[]'])}) AS inexact",
            *(f"{name} AS {alias}" for alias, (name, _) in inputs.items()),
        ]
        # A spreadsheet writes a blank row as nothing but separators.
        in_path = {quote_name(name).casefold() for name in partition_values(location)} if location else set()
        filled = [time, key, *([label] if self.label else []), *inputs.values()]
        filled = [each for each in filled if each[0].casefold() not in in_path]
        return load_query(
            "canonical",
            columns=", ".join(columns) + extra,
            source=source,
            aggregated=str(bool(self.count)),
            most_count=str(MAX_COUNT),
            filled=" OR ".join(f"{name} IS NOT NULL" for name, _ in filled) if time[1] == "VARCHAR" else "true",
            earliest=str(instant(datetime(YEARS.start, 1, 1, tzinfo=UTC))),
            latest=str(instant(datetime(YEARS.stop, 1, 1, tzinfo=UTC))),
        )

    def absent(self, types: Mapping[str, str], location: str) -> list[str]:
        return [c.name for c in self.aliases.values() if self._find(c.name, types, location) is None]

    def _find(self, name: str, types: Mapping[str, str], location: str) -> str | None:
        return value_column(name, types, location, may_be_list=name in self.dialect.lists)

    def describe_fault(self, role: str, value: str | None) -> str:
        """The cause of a fault that canonical.sql found."""
        shown = "an empty value" if value is None else repr(value[:80])
        match role:
            case "time":
                form = self.time_format or "ISO 8601 or seconds since the epoch; set time_format for another form"
                return f"{self.time}: {shown} is not a time in {form}"
            case "label":
                return f"{self.label}: {shown} is not a label (0/1, -1/1, true/false or a count)"
            case "count":
                return f"{self.count}: {shown} is not a whole number from 0 to {MAX_COUNT:,}"
            case "positives":
                return (
                    f"{self.label}: {shown} is not between 0 and the row's {self.count}; "
                    "if such rows are normal, cap the label with logs.sql"
                )
            case "rate":
                return f"{self.rate}: {shown} is not a rate above 0 and up to 1"
        name = self.key if role == "key" else self.aliases[role].name
        return f"{name}: the float {value} is too large to be exact and has lost digits; log ids as text"

    def has_cheap_time(self, types: Mapping[str, str], location: str) -> bool:
        """Whether times cost so little to work out that each query may do it afresh."""
        kind = types.get(find_column(self.time, types, location) or "", "VARCHAR")
        zoned = kind == "TIMESTAMP WITH TIME ZONE" or self.inputs.timezone == "UTC"
        return zoned if kind.startswith("TIMESTAMP") else kind != "VARCHAR" and not self.time_format

    def _instant(self, column: str, kind: str) -> str:
        if kind == "TIMESTAMP WITH TIME ZONE":
            return f"epoch_us({column})"  # with no cast, this also holds for INT96 that is read where it lies
        if kind.startswith(("TIMESTAMP", "DATE")):
            # The cast goes through ICU, which is slow, so it is left out where it changes nothing.
            return f"epoch_us({column}::{'TIMESTAMP' if self.inputs.timezone == 'UTC' else 'TIMESTAMPTZ'})"
        if self.time_format:
            return f"from_format(as_key({column}::VARCHAR), getvariable('{self.name}_format'))"
        return f"from_iso({column})" if kind == "VARCHAR" else f"from_epoch(try_cast({column} AS DOUBLE))"


def dialect_of(config: Config, inputs: Inputs, expected: tuple[str, ...]) -> Dialect:
    logs = config.logs
    lists = {column.name: column.separator for column in inputs.columns if column.kind == "list"}
    written = (logs.separator, logs.quote, logs.encoding, logs.format, logs.escape, logs.comment, logs.decimal)
    if logs.decimal == ".":
        return Dialect(expected, logs.columns, lists, *written)
    numbers, categories = ([c.name for c in inputs.columns if c.kind == kind] for kind in ("number", "category"))
    numbers += [logs.count, config.label.column or ""] if logs.count else []
    return Dialect(expected, logs.columns, lists, *written, tuple(numbers), tuple(categories))


def as_text(column: str, kind: str) -> str:
    """The text that `features.values.as_text` gives."""
    if kind in EXACT_UP_TO:
        return f"CASE WHEN NOT isnan({column}) THEN {column}::VARCHAR END"
    if kind.startswith("DECIMAL") and not kind.endswith("]"):
        return f"decimal_text({column})"
    return f"decode({column})" if kind == "BLOB" else f"{column}::VARCHAR"


def as_items(alias: str, kind: str) -> str:
    """The texts that `features.values.as_items` gives, for a list input."""
    if kind.endswith("]"):
        item = kind[: kind.rindex("[")]
        return (
            f"{alias}::VARCHAR[]" if item == "VARCHAR" else f"list_transform({alias}, lambda x: {as_text('x', item)})"
        )
    return f"text_items({as_text(alias, kind)}, getvariable('{alias}_separator'))"


def _number(column: str, kind: str) -> str:
    return f"as_number({column}::VARCHAR)" if kind in ("VARCHAR", "FLOAT") else f"try_cast({column} AS DOUBLE)"


def _inexact(ids: Mapping[str, tuple[str, str]]) -> Iterator[str]:
    for role, (column, kind) in ids.items():
        if kind in EXACT_UP_TO:
            too_large = f"abs({column}) > {EXACT_UP_TO[kind]} AND NOT isnan({column})"
            yield f"CASE WHEN {too_large} THEN ['{role}', {column}::VARCHAR] END"
