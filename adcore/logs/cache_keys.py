"""The cache's names for file stats, parsed copies and downloads. `config/digests.py` has the rules for a change."""

from collections.abc import Mapping

from adcore.config.digests import inputs_record
from adcore.files import digest
from adcore.logs.dialect import Dialect
from adcore.logs.finding import LogFile
from adcore.logs.schema import LogSchema

_STAGING_FORMAT = 3


def staging_key(schema: LogSchema, lookups: Mapping[str, LogFile], log_file: LogFile) -> str:
    """Return the name of a log file's stats, and of its parsed copy."""
    tables = {name: _log_file_record(lookup) for name, lookup in lookups.items()}
    return digest(_STAGING_FORMAT, schema_record(schema), tables, log_file.location, log_file.stamp)


def download_key(log_file: LogFile) -> str:
    """Return the name of the local copy of an S3 object."""
    return digest(log_file.location, log_file.stamp)


def schema_record(schema: LogSchema) -> str:
    """Return the fixed text that stands for a log's schema in a digest."""
    count = f", count={schema.count!r}" if schema.count else ""
    return (
        f"Roles(name={schema.name!r}, time={schema.time!r}, time_format={schema.time_format!r}, key={schema.key!r}, "
        f"label={schema.label!r}, rate={schema.rate!r}, inputs={inputs_record(schema.inputs)}, "
        f"dialect={_dialect_record(schema.dialect)}, sql={schema.sql!r}{count})"
    )


def _dialect_record(dialect: Dialect) -> str:
    """Return the fixed text that stands for a dialect in a digest. Optional fields show only when they are set."""
    optional = ("format", "escape", "comment", "decimal", "numbers", "categories")
    stated = "".join(f", {k}={getattr(dialect, k)!r}" for k in optional if getattr(dialect, k) != getattr(Dialect, k))
    return (
        f"Dialect(expected={dialect.expected!r}, columns={dialect.columns!r}, lists={dialect.lists!r}, "
        f"separator={dialect.separator!r}, quote={dialect.quote!r}, encoding={dialect.encoding!r}{stated})"
    )


def _log_file_record(log_file: LogFile) -> str:
    """Return the fixed text that stands for a log file in a digest."""
    return (
        f"Source(location={log_file.location!r}, stamp={log_file.stamp!r}, size={log_file.size!r}, "
        f"partition={log_file.partition!r}, day={log_file.day!r})"
    )
