"""Which respellings suit an input, judged by how its logs spell their values. docs/format.md has each one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.days.day import Day
from adcore.features.inputs import Input, Inputs, text_column
from adcore.features.values import IN_TRAINING, Respell, as_text

_FRACTION = r"^-?((0|[1-9]\d{0,14})\.\d*[1-9]\d*|[1-9](\.\d+)?e-\d\d)$"
_DAYS_LOOKED_AT = 7


def with_respellings(inputs: Inputs, days: Sequence[Day]) -> Inputs:
    """Return the inputs as they are published."""
    latest = days[-_DAYS_LOOKED_AT:]
    tables, probe = [day.tables for day in latest], days[-1].raw_sample

    def logged(name: str) -> Iterator[pa.Array]:
        yield from (each[name].texts for each in tables if name in each)
        # The tables have no text of a rare level.
        values = probe[name].combine_chunks()
        yield text_column(pc.list_flatten(values) if pa.types.is_nested(values.type) else values)

    return replace(inputs, respell=tuple((c.name, _respelling(c, logged(c.name))) for c in inputs.columns))


def _respelling(column: Input, logged: Iterable[pa.Array]) -> Respell:
    """Return those that can't turn a request's value away from a level that the logs hold. `logged` has their texts."""
    if column.kind not in ("category", "list"):
        return frozenset({"float32"} if column.kind == "number" else ())
    fractions: set[str] = set()
    for texts in logged:
        fractions.update(texts.filter(pc.match_substring_regex(texts, _FRACTION)).to_pylist())
    respell = set(IN_TRAINING) - (set() if column.kind == "list" else {"brackets"})
    if any(as_text(Decimal(text)) != text for text in fractions if "e" not in text):
        respell.remove("decimal")
    floats = [float(text) for text in fractions]
    if all(as_text(number, frozenset({"float32"})) == as_text(number) for number in floats):
        respell.add("float32")
    elif all(float(np.float32(number)) == number for number in floats):
        respell.add("float64")
    return frozenset(respell)
