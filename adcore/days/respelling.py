"""Choosing each input's respellings, from how its logs spell their values.

A *respelling* is a rule by which the scorer rewrites a request's value to the logs' spelling before hashing it, such as
a float to its float32 form. docs/format.md has each rule.
"""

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
"""A number with a fractional part, as a logged float or decimal would be spelt."""
_DAYS_LOOKED_AT = 7
"""How many of the latest days' levels are examined. More is slower and recalls old spellings; fewer misses some."""


def with_respellings(inputs: Inputs, days: Sequence[Day]) -> Inputs:
    """Return the inputs for publishing, each with the respellings that suit its values in the latest days."""
    latest = days[-_DAYS_LOOKED_AT:]
    tables, raw_sample = [day.tables for day in latest], days[-1].raw_sample

    def logged(name: str) -> Iterator[pa.Array]:
        yield from (day_tables[name].texts for day_tables in tables if name in day_tables)
        # The tables have no text of a rare level.
        values = raw_sample[name].combine_chunks()
        yield text_column(pc.list_flatten(values) if pa.types.is_nested(values.type) else values)

    return replace(inputs, respell=tuple((c.name, _safe_respellings(c, logged(c.name))) for c in inputs.columns))


def _safe_respellings(column: Input, logged: Iterable[pa.Array]) -> Respell:
    """Return the respellings that are safe for an input, given the texts of its `logged` values.

    A safe respelling can't turn a request's value away from a level that the logs have.
    """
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
