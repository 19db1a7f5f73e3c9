"""Delta, Iceberg and Hudi tables, which are refused: their folders keep files that later commits replaced."""

import re
from collections.abc import Iterable

from adcore.errors import LogError

MARKER_FOLDERS = ("_delta_log", "metadata", ".hoodie")

_MARKER = re.compile(
    r"/(?:(?P<Delta>_delta_log/)|(?P<Hudi>\.hoodie/)"
    r"|(?P<Iceberg>metadata/([^/]*\.metadata\.json(\.gz)?|version-hint\.text|snap-[^/]*\.avro|[^/]*-m\d+\.avro)$))"
)


def refuse_tables(paths: Iterable[str], matched: Iterable[str]) -> None:
    """Raise if one of the paths marks a table, and a matched file lies in its folder."""
    tables = {path[: marker.start()]: marker.lastgroup for path in paths if (marker := _MARKER.search(path))}
    for location in matched if tables else ():
        for folder, kind in tables.items():
            if location.startswith(f"{folder}/"):
                raise LogError(
                    f"{folder}: this is a table in the {kind} format, whose folder also holds deleted and replaced "
                    "rows; export it as plain Parquet"
                )
