"""A file of JSON records as a view. Single values are text, objects are structs and arrays are lists."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import duckdb

from adcore.errors import LogError
from adcore.logs.columns import distinct_names
from adcore.logs.database import Connection, load_query, quote_name, set_variables

_MOST_FIELDS = 1000
"""An object with more keys than this is a map."""
_EDGE_BYTES = 1 << 16


class _Schema:
    """What the records hold at each path."""

    def __init__(self, fields: list[tuple[str, str, str | None, str | None]]) -> None:
        self.shapes: dict[str, set[str | None]] = defaultdict(set)
        self._members: dict[str, dict[str, str]] = defaultdict(dict)
        for path, parent, key, shape in fields:
            self.shapes[path].add(shape)
            if key is not None and path != f"{parent}[0]":
                self._members[parent][key] = path

    def fields(self, path: str) -> dict[str, Any]:
        members = self._members[path]
        return {name: self._structure(at) for name, at in zip(distinct_names(members), members.values(), strict=True)}

    def _structure(self, path: str) -> Any:
        """The type of a path, as `from_json` takes it."""
        shapes, has_items = self.shapes[path], self.shapes[f"{path}[0]"] - {None}
        if "OBJECT" in shapes:
            if has_items:  # either reading would lose the other's values
                return "VARIANT"
            return self.fields(path) if len(self._members[path]) <= _MOST_FIELDS else "MAP(VARCHAR, VARCHAR)"
        if "ARRAY" in shapes:
            items = self._structure(f"{path}[0]")
            return "JSON" if "VALUE" in shapes and items == "VARCHAR" else [items]
        return "VARCHAR"


def define_json(
    database: Connection, view: str, text: Path, location: str, lists: Iterable[str]
) -> dict[str, str] | None:
    """Define the view, in which objects and arrays are JSON. Return the SQL that parses each, or None without records.

    The records are one array, or follow each other with or without line ends.
    """
    with text.open("rb") as file:
        is_array = file.read(_EDGE_BYTES).lstrip().startswith(b"[")
        file.seek(max(0, file.seek(0, os.SEEK_END) - _EDGE_BYTES))
        if is_array and not file.read().rstrip().endswith(b"]"):  # DuckDB takes one that stops at a comma
            raise LogError(f"{location}: the JSON array is never closed; was the file cut short?")
    schema = _read_schema(database, view, ["array"] if is_array else ["newline_delimited", "unstructured"], location)
    if not schema.shapes:
        return None
    if schema.shapes["$"] - {"OBJECT", None} or not (structures := schema.fields("$")):
        raise LogError(f"{location}: each JSON record must be an object with named fields")
    # logs.sql gets a list input as a list, even from a file in which it never is one.
    listed = {name.casefold() for name in lists}
    structures |= {name: "JSON" for name, each in structures.items() if each == "VARCHAR" and name.casefold() in listed}
    types = {name: "VARCHAR" if structure == "VARCHAR" else "JSON" for name, structure in structures.items()}
    set_variables(database, **{f"{view}_columns": types, f"{view}_types": [*map(json.dumps, structures.values())]})
    database.execute(load_query("read_json", view=view))
    return {
        name: f"from_json({quote_name(name)}, getvariable('{view}_types')[{index}])"
        for index, name in enumerate(types, 1)
        if types[name] == "JSON"
    }


def _read_schema(database: Connection, view: str, layouts: list[str], location: str) -> _Schema:
    """Only lines can be read in parallel, so they are tried first."""
    faults = []
    for layout in layouts:
        set_variables(database, **{f"{view}_layout": layout})
        try:
            return _Schema(database.execute(load_query("json_fields", view=view)).fetchall())
        except duckdb.InvalidInputException as error:
            if not (fault := re.search(r"in (line|record)\S* (\d+): ([^.]*)", str(error))):
                if layout == layouts[-1]:
                    raise
                continue
            faults.append((int(fault[2]), fault[1], fault[3]))
    # The layout that got furthest is the file's. DuckDB's counts run one or two ahead.
    number, unit, cause = max(faults, key=lambda fault: fault[0])
    raise LogError(f"{location}: Malformed JSON near {unit} {max(number - 1, 1):,}: {cause}")
