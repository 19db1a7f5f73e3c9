"""Which of a log's columns mean what, and the SQL that gives every file the same *canonical* columns.

The canonical columns are time (an instant), label, positives, count, rate (at which negatives were kept upstream), key,
and the *aliases* x0, x1, ... for the inputs. A *fault* is a bad value in a row.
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
"""For each float type, the size up to which it stores every whole number exactly."""


@dataclass(frozen=True)
class LogSchema:
    """The names of a log's time, key, label, count and input columns, and how its files are parsed."""

    name: Literal["logs", "events"]
    time: str
    time_format: str | None
    key: str | None
    label: str | None
    rate: float | str
    """The rate at which negatives were kept before logging, or the name of the column that has it."""
    inputs: Inputs
    dialect: Dialect
    sql: str | None = None
    """The user's query from logs.sql, which is applied to each file."""
    count: str | None = None

    @classmethod
    def of_logs(cls, config: Config, inputs: Inputs) -> "LogSchema":
        """Return the schema of the config's main log, for reading these inputs."""
        logs = config.logs
        named = (logs.time, logs.key, config.label.column, logs.count, logs.negative_rate, *inputs.names)
        dialect = dialect_of(config, inputs, tuple(name for name in named if isinstance(name, str)))
        label, rate = config.label.column, logs.negative_rate
        return cls("logs", logs.time, logs.time_format, logs.key, label, rate, inputs, dialect, logs.sql, logs.count)

    @classmethod
    def of_events(cls, config: Config) -> "LogSchema":
        """Return the schema of the events log, which is written like the main log unless [label] says otherwise."""
        logs, label = config.logs, config.label
        time, key = label.time or logs.time, label.key or logs.key or ""
        time_format = label.time_format or (None if label.time else logs.time_format)
        columns = label.columns if label.columns is not None else () if label.time else logs.columns
        inputs = Inputs((), logs.missing, logs.timezone)
        dialect = replace(dialect_of(config, inputs, (time, key)), columns=columns, separator=None)
        return cls("events", time, time_format, key, None, 1.0, inputs, dialect)

    @property
    def aliases(self) -> dict[str, Input]:
        """Return the inputs by their canonical names (x0, x1 and so on), except a time input, which reads `time`."""
        return {f"x{i}": column for i, column in enumerate(self.inputs.columns) if column.kind != "time"}

    def set_sql_variables(self, database: Connection) -> None:
        """Set the DuckDB variables that the canonical query and the macros read, such as the missing values."""
        missing = self.inputs.missing
        set_variables(database, missing=["", *missing], missing_numbers=[*missing_numbers(with_float32(missing)), None])
        set_variables(
            database, **{f"{alias}_separator": c.separator for alias, c in self.aliases.items() if c.separator}
        )
        set_variables(database, **{f"{self.name}_rate": self.rate, f"{self.name}_format": self.time_format})

    def canonical_query(self, source: str, types: Mapping[str, str], location: str, extra: str = "") -> str:
        """Return the SQL that gives the canonical columns, and each row's fault, from a table with these column types.

        `source` is the SQL for that table, and `extra` is further columns to select, starting with a comma.
        """

        def column(name: str) -> tuple[str, str]:
            found = self._find_column(name, types, location) or required_column(name, types, location)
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
            f"{self._instant_sql(*time)} AS time, {time[0]} AS raw_time",
            f"{_number_sql(*label)} AS label_number, {label[0]} AS raw_label",
            f"{_number_sql(*count)} AS count_number, {count[0]} AS raw_count",
            f"{_number_sql(*rate)} AS rate, {rate[0]} AS raw_rate",
            f"as_key({as_text(*key)}) AS key",
            f"coalesce({', '.join([*_inexact_id_faults(ids), 'NULL::VARCHAR[]'])}) AS inexact",
            *(f"{name} AS {alias}" for alias, (name, _) in inputs.items()),
        ]
        # A spreadsheet writes a blank row as nothing but separators.
        in_path = {quote_name(name).casefold() for name in partition_values(location)} if location else set()
        filled = [time, key, *([label] if self.label else []), *inputs.values()]
        filled = [typed_column for typed_column in filled if typed_column[0].casefold() not in in_path]
        return load_query(
            "canonical",
            columns=", ".join(columns) + extra,
            source=source,
            aggregated=str(bool(self.count)),
            max_count=str(MAX_COUNT),
            filled=" OR ".join(f"{name} IS NOT NULL" for name, _ in filled) if time[1] == "VARCHAR" else "true",
            earliest=str(instant(datetime(YEARS.start, 1, 1, tzinfo=UTC))),
            latest=str(instant(datetime(YEARS.stop, 1, 1, tzinfo=UTC))),
        )

    def absent(self, types: Mapping[str, str], location: str) -> list[str]:
        """Return the names of the inputs that a file with these column types has no column for."""
        return [c.name for c in self.aliases.values() if self._find_column(c.name, types, location) is None]

    def _find_column(self, name: str, types: Mapping[str, str], location: str) -> str | None:
        """Return the file's spelling of a column name, or None, and raise if its type doesn't suit its use."""
        return value_column(name, types, location, may_be_list=name in self.dialect.lists)

    def describe_fault(self, field: str, value: str | None) -> str:
        """Return the message for a bad value that canonical.sql found. `field` says which canonical column has it."""
        shown = "an empty value" if value is None else repr(value[:80])
        match field:
            case "time":
                form = self.time_format or "ISO 8601 or seconds since the epoch; set time_format for another form"
                return f"{self.time}: {shown} is not a time in {form}"
            case "label":
                return f"{self.label}: {shown} is not a label (0/1, -1/1, true/false or a count)"
            case "count":
                hint = "; logs.sql can remove thousands separators" if "," in (value or "") else ""
                return f"{self.count}: {shown} is not a whole number from 0 to {MAX_COUNT:,}{hint}"
            case "positives":
                return (
                    f"{self.label}: {shown} is not between 0 and the row's {self.count}; "
                    "if such rows are normal, cap the label with logs.sql"
                )
            case "rate":
                return f"{self.rate}: {shown} is not a rate above 0 and up to 1"
        name = self.key if field == "key" else self.aliases[field].name
        return f"{name}: the float {value} is too large to be exact and has lost digits; log ids as text"

    def has_cheap_time(self, types: Mapping[str, str], location: str) -> bool:
        """Return whether the time column is so cheap to convert that each query may do it afresh."""
        sql_type = types.get(find_column(self.time, types, location) or "", "VARCHAR")
        zoned = sql_type == "TIMESTAMP WITH TIME ZONE" or self.inputs.timezone == "UTC"
        return zoned if sql_type.startswith("TIMESTAMP") else sql_type != "VARCHAR" and not self.time_format

    def _instant_sql(self, column: str, sql_type: str) -> str:
        """Return the SQL that converts a time column of this type to microseconds since the epoch."""
        if sql_type == "TIMESTAMP WITH TIME ZONE":
            return f"epoch_us({column})"  # with no cast, this also holds for INT96 that is read where it lies
        if sql_type.startswith(("TIMESTAMP", "DATE")):
            # The cast goes through ICU, which is slow, so it is left out where it changes nothing.
            return f"epoch_us({column}::{'TIMESTAMP' if self.inputs.timezone == 'UTC' else 'TIMESTAMPTZ'})"
        if self.time_format:
            return f"from_format(as_key({column}::VARCHAR), getvariable('{self.name}_format'))"
        return f"from_iso({column})" if sql_type == "VARCHAR" else f"from_epoch(try_cast({column} AS DOUBLE))"


def dialect_of(config: Config, inputs: Inputs, expected: tuple[str, ...]) -> Dialect:
    """Return the settings for parsing the config's logs. `expected` names the columns that will be read."""
    logs = config.logs
    lists = {column.name: column.separator for column in inputs.columns if column.kind == "list"}
    text_settings = (logs.separator, logs.quote, logs.encoding, logs.format, logs.escape, logs.comment, logs.decimal)
    if logs.decimal == ".":
        return Dialect(expected, logs.columns, lists, *text_settings)
    numbers, categories = ([c.name for c in inputs.columns if c.kind == kind] for kind in ("number", "category"))
    numbers += [logs.count, config.label.column or ""] if logs.count else []
    return Dialect(expected, logs.columns, lists, *text_settings, tuple(numbers), tuple(categories))


def as_text(column: str, sql_type: str) -> str:
    """Return the SQL that converts a column to the text that `features.values.as_text` would give."""
    if sql_type in EXACT_UP_TO:
        return f"CASE WHEN NOT isnan({column}) THEN {column}::VARCHAR END"
    if sql_type.startswith("DECIMAL") and not sql_type.endswith("]"):
        return f"decimal_text({column})"
    return f"decode({column})" if sql_type == "BLOB" else f"{column}::VARCHAR"


def as_items(alias: str, sql_type: str) -> str:
    """Return the SQL that converts a list input's column to the texts that `features.values.as_items` would give."""
    if sql_type.endswith("]"):
        item = sql_type[: sql_type.rindex("[")]
        return (
            f"{alias}::VARCHAR[]" if item == "VARCHAR" else f"list_transform({alias}, lambda x: {as_text('x', item)})"
        )
    return f"text_items({as_text(alias, sql_type)}, getvariable('{alias}_separator'))"


def _number_sql(column: str, sql_type: str) -> str:
    """Return the SQL that converts a column to a DOUBLE, with null for a value that isn't a number."""
    return f"as_number({column}::VARCHAR)" if sql_type in ("VARCHAR", "FLOAT") else f"try_cast({column} AS DOUBLE)"


def _inexact_id_faults(ids: Mapping[str, tuple[str, str]]) -> Iterator[str]:
    """Yield, for each id column that is a float, SQL that gives a fault where a value is too large to be exact."""
    for field, (column, sql_type) in ids.items():
        if sql_type in EXACT_UP_TO:
            too_large = f"abs({column}) > {EXACT_UP_TO[sql_type]} AND NOT isnan({column})"
            yield f"CASE WHEN {too_large} THEN ['{field}', {column}::VARCHAR] END"
