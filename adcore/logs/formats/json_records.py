"""Reading JSON records as a DuckDB view. Scalars are text, objects are structs and arrays are lists."""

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
from adcore.logs.formats.detection import contains

_MAX_FIELDS = 1000
"""An object with more keys is read as a map. Higher lets a map flood the view; lower loses a wide object's fields."""
_EDGE_BYTES = 1 << 16
"""How much of each end of a file is searched for an array's brackets. It need only outlast white space."""


class _Schema:
    """The shapes (object, array or scalar) that a file's records have at each JSON path."""

    def __init__(self, fields: list[tuple[str, str, str | None, str | None]]) -> None:
        self.shapes: dict[str, set[str | None]] = defaultdict(set)
        self._members: dict[str, dict[str, str]] = defaultdict(dict)
        for path, parent, key, shape in fields:
            self.shapes[path].add(shape)
            if key is not None and path != f"{parent}[0]":
                self._members[parent][key] = path

    def fields(self, path: str) -> dict[str, Any]:
        """Return the type of each field of the object at a JSON path, by name, as DuckDB's `from_json` takes it."""
        members = self._members[path]
        return {
            name: self._structure(member_path)
            for name, member_path in zip(distinct_names(members), members.values(), strict=True)
        }

    def _structure(self, path: str) -> Any:
        """Return the type of the values at a JSON path, as DuckDB's `from_json` takes it."""
        shapes, has_items = self.shapes[path], self.shapes[f"{path}[0]"] - {None}
        if "OBJECT" in shapes:
            if has_items:  # either reading would lose the other's values
                return "VARIANT"
            return self.fields(path) if len(self._members[path]) <= _MAX_FIELDS else "MAP(VARCHAR, VARCHAR)"
        if "ARRAY" in shapes:
            items = self._structure(f"{path}[0]")
            return "JSON" if "VALUE" in shapes and items == "VARCHAR" else [items]
        return "VARCHAR"


def define_json(
    database: Connection, view: str, text: Path, location: str, lists: Iterable[str]
) -> dict[str, str] | None:
    """Define a view of a JSON file, and return the SQL that parses each nested column, or None without records.

    In the view, objects and arrays are still JSON. The records are one array, or follow each other with or without line
    ends.
    """
    with text.open("rb") as file:
        is_array = file.read(_EDGE_BYTES).lstrip().startswith(b"[")
        file.seek(max(0, file.seek(0, os.SEEK_END) - _EDGE_BYTES))
        if is_array and not file.read().rstrip().endswith(b"]"):  # DuckDB takes one that stops at a comma
            raise LogError(f"{location}: the JSON array is never closed; was the file cut short?")
    # A null and a value differ only in a field that is elsewhere an array.
    query = load_query("json_fields", view=view, by_keys=str(not contains(text, "[")))
    layouts = ["array"] if is_array else ["newline_delimited", "unstructured"]
    schema = _read_schema(database, view, query, layouts, location)
    if not schema.shapes:
        return None
    if schema.shapes["$"] - {"OBJECT", None} or not (structures := schema.fields("$")):
        raise LogError(f"{location}: each JSON record must be an object with named fields")
    # logs.sql gets a list input as a list, even from a file in which it never is one.
    listed = {name.casefold() for name in lists}
    structures |= {
        name: "JSON" for name, structure in structures.items() if structure == "VARCHAR" and name.casefold() in listed
    }
    types = {name: "VARCHAR" if structure == "VARCHAR" else "JSON" for name, structure in structures.items()}
    set_variables(database, **{f"{view}_columns": types, f"{view}_types": [*map(json.dumps, structures.values())]})
    database.execute(load_query("read_json", view=view))
    return {
        name: f"from_json({quote_name(name)}, getvariable('{view}_types')[{index}])"
        for index, name in enumerate(types, 1)
        if types[name] == "JSON"
    }


def _read_schema(database: Connection, view: str, query: str, layouts: list[str], location: str) -> _Schema:
    """Return a JSON file's schema, read in the first of the layouts that parses, or raise if none does.

    The view's layout variable is left set to that layout. Only newline-delimited JSON can be read in parallel, so it
    should come first.
    """
    faults = []
    for layout in layouts:
        set_variables(database, **{f"{view}_layout": layout})
        try:
            return _Schema(database.execute(query).fetchall())
        except duckdb.InvalidInputException as error:
            if not (fault := re.search(r"in (line|record)\S* (\d+): ([^.]*)", str(error))):
                if layout == layouts[-1]:
                    raise
                continue
            faults.append((int(fault[2]), fault[1], fault[3]))
    # The layout that got furthest is the file's. DuckDB's counts run one or two ahead.
    number, unit, cause = max(faults, key=lambda fault: fault[0])
    raise LogError(f"{location}: Malformed JSON near {unit} {max(number - 1, 1):,}: {cause}")
