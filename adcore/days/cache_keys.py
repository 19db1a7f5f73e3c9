"""The digests that name a cached day and its rows. `config/digests.py` has the rules for a change.

A day lies in `days/<date>/<shard_settings>/<day_key>/`.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from adcore.days.day import FORMAT, Day, Origin
from adcore.files import digest
from adcore.logs.cache_keys import schema_record
from adcore.logs.finding import LogFile
from adcore.logs.schema import LogSchema

_SHARD_FORMAT = 2


def shard_settings(logs: LogSchema, events: LogSchema | None, window: int, negative_rate: float | None) -> str:
    """Return a digest of the settings that shape a shard."""
    return digest(_SHARD_FORMAT, schema_record(logs), events and schema_record(events), window, negative_rate)


def day_key(day: Day) -> str:
    """Return a digest of the times and the files that a day is made from."""
    return digest(day.stop, day.labelled_at, day.gaps, [_origin_record(origin) for origin in day.origins])


def part_key(
    settings: str, span: tuple[int, int], gaps: Sequence[tuple[int, int]], files: Sequence[LogFile], joins: object
) -> str:
    """Return a digest of all that a part's rows depend on. If it changed, parts would only be extracted again."""
    return digest(FORMAT, settings, span, gaps, [[log_file.location, log_file.stamp] for log_file in files], joins)


def day_content(day: Day, shard: Path) -> str:
    """Return a digest of a day's rows, by which check records and manifests know it."""
    with shard.open("rb") as file:
        rows = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(rows, day.hourly_rows, day.duplicates, day.delays, day.labelled_at)


def _origin_record(origin: Origin) -> str:
    """Return the fixed text that stands for one of a day's origin files in a digest."""
    return (
        f"Origin(location={origin.location!r}, stamp={origin.stamp!r}, partition={origin.partition!r}, "
        f"day={origin.day!r}, last={origin.last!r}, own={origin.own!r})"
    )
