"""The names of surveys, staged files and downloads in the cache. `config/digests.py` has the rules for a change."""

from collections.abc import Mapping

from adcore.config.digests import inputs_record
from adcore.files import digest
from adcore.logs.dialect import Dialect
from adcore.logs.finding import LogFile
from adcore.logs.schema import LogSchema

_STAGING_FORMAT = 2


def staging_key(schema: LogSchema, lookups: Mapping[str, LogFile], source: LogFile) -> str:
    """Return the name of a log file's stats, and of its parsed copy."""
    tables = {name: _source_record(lookup) for name, lookup in lookups.items()}
    return digest(_STAGING_FORMAT, schema_record(schema), tables, source.location, source.stamp)


def download_key(source: LogFile) -> str:
    """Return the name of the local copy of an S3 object."""
    return digest(source.location, source.stamp)


def schema_record(schema: LogSchema) -> str:
    count = f", count={schema.count!r}" if schema.count else ""
    return (
        f"Roles(name={schema.name!r}, time={schema.time!r}, time_format={schema.time_format!r}, key={schema.key!r}, "
        f"label={schema.label!r}, rate={schema.rate!r}, inputs={inputs_record(schema.inputs)}, "
        f"dialect={_dialect_record(schema.dialect)}, sql={schema.sql!r}{count})"
    )


def _dialect_record(dialect: Dialect) -> str:
    later = ("format", "escape", "comment", "decimal", "numbers", "categories")
    stated = "".join(f", {k}={getattr(dialect, k)!r}" for k in later if getattr(dialect, k) != getattr(Dialect, k))
    return (
        f"Dialect(expected={dialect.expected!r}, columns={dialect.columns!r}, lists={dialect.lists!r}, "
        f"separator={dialect.separator!r}, quote={dialect.quote!r}, encoding={dialect.encoding!r}{stated})"
    )


def _source_record(source: LogFile) -> str:
    return (
        f"Source(location={source.location!r}, stamp={source.stamp!r}, size={source.size!r}, "
        f"partition={source.partition!r}, day={source.day!r})"
    )
