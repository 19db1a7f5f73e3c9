"""The names of surveys, staged files and downloads in the cache. `config/digests.py` has the rules for a change."""

from collections.abc import Mapping

from adcore.config.digests import inputs_record
from adcore.files import digest
from adcore.logs.dialect import Dialect
from adcore.logs.roles import Roles
from adcore.logs.sources import Source

_STAGING_FORMAT = 2


def staging_key(roles: Roles, lookups: Mapping[str, Source], source: Source) -> str:
    """Return the name of a log file's survey, and of its parsed copy."""
    tables = {name: _source_record(lookup) for name, lookup in lookups.items()}
    return digest(_STAGING_FORMAT, roles_record(roles), tables, source.location, source.stamp)


def download_key(source: Source) -> str:
    """Return the name of the local copy of an S3 object."""
    return digest(source.location, source.stamp)


def roles_record(roles: Roles) -> str:
    count = f", count={roles.count!r}" if roles.count else ""
    return (
        f"Roles(name={roles.name!r}, time={roles.time!r}, time_format={roles.time_format!r}, key={roles.key!r}, "
        f"label={roles.label!r}, rate={roles.rate!r}, inputs={inputs_record(roles.inputs)}, "
        f"dialect={_dialect_record(roles.dialect)}, sql={roles.sql!r}{count})"
    )


def _dialect_record(dialect: Dialect) -> str:
    later = ("format", "escape", "comment", "decimal", "numbers")
    stated = "".join(f", {k}={getattr(dialect, k)!r}" for k in later if getattr(dialect, k) != getattr(Dialect, k))
    return (
        f"Dialect(expected={dialect.expected!r}, columns={dialect.columns!r}, lists={dialect.lists!r}, "
        f"separator={dialect.separator!r}, quote={dialect.quote!r}, encoding={dialect.encoding!r}{stated})"
    )


def _source_record(source: Source) -> str:
    return (
        f"Source(location={source.location!r}, stamp={source.stamp!r}, size={source.size!r}, "
        f"partition={source.partition!r}, day={source.day!r})"
    )
