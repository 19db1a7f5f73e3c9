"""Test vectors: made-up requests with their slots and probabilities, for any scorer to check itself by."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.compiled import Integers
from adcore.features.inputs import Input
from adcore.features.values import missing_numbers
from adcore.model.model import Model, probabilities
from adcore.serving.batches import encode_columns

_AWKWARD_VALUES = [
    None, "", "7", "7.0", "-7.00", "007", "007.0", "17.10", "12e3", "-0.0", "0.0", "NA", " a b ", "a,b|c", "a\0b",
    "True", "TRUE", "False", "FALSE", "tRue", "é", "e\u0301", "広告", "🙂", "abcdefghijklmnopqrstuvwxyz",
    7, 7.0, 2**63 + 1, 2.5, 0.1 + 0.2, 0.0001, 1.5e-05, 123456789.25, 1e15, True, False,
]  # fmt: skip
_AWKWARD_NUMBERS = [None, "", " ", 0, -1e300, 1e300, "2.5", " 2.5 ", "1e-3", "NaN", True, False, "FALSE", "True"]
_REQUESTS = 72
"""The test vectors in a version. More cover more awkward values, but every load scores them all."""
_TRIED_TEXTS = 4096
"""The made-up texts tried for each input. Fewer may hit no slot that is in use; more slow publishing."""
_MAX_TRIED_TEXTS = 1 << 22
"""The most that are tried for a low-rank term. At 24 bits, that gives 50 slots a dozen hits."""
_REQUESTS_PER_TERM = 6
"""The further test vectors that hit each low-rank term's slots. More slow publishing; fewer test less of it."""


def make_vectors(model: Model) -> list[dict[str, Any]]:
    """Return a model's test vectors: made-up requests, each with the slots that it hits and its probability."""
    columns = {}
    for shift, column in enumerate(model.inputs.columns):
        samples = _sample_values(model, column)
        columns[column.name] = [samples[(row + 5 * shift) % len(samples)] for row in range(_REQUESTS)]
    for term in model.low_rank:
        hitting = {
            name: _texts_hitting(model, name, each.slots) for name, each in zip(term.pair, term.embeddings, strict=True)
        }
        for name, values in columns.items():
            values += (hitting.get(name, []) + values)[:_REQUESTS_PER_TERM]
    encoded = encode_columns(model.inputs, columns)
    slots = [model.weights.slots_of(levels) for levels in model.levels(encoded)]
    by_feature = [np.split(levels.values, levels.bounds()[1:-1]) for levels in slots]
    return [
        {
            "request": {name: values[row] for name, values in columns.items()},
            "slots": sorted(int(slot) for rows in by_feature for slot in rows[row]),
            "probability": float(probability),
        }
        for row, probability in enumerate(
            probabilities(model.scores(encoded, _REQUESTS + _REQUESTS_PER_TERM * len(model.low_rank)))
        )
    ]


def _sample_values(model: Model, column: Input) -> list[Any]:
    """Return values that test a scorer's handling of one input: missing, awkwardly spelt or on a bucket's edge."""
    missing: list[Any] = [*model.inputs.missing[:4], *filter(math.isfinite, missing_numbers(model.inputs.missing)[:2])]
    if column.kind == "time":
        return [None, *model.inputs.missing[:1], *_sample_times(with_epochs=not model.inputs.time_format)]
    if column.kind == "number":
        edges = sorted({edge for factor in model.factors if factor.input == column for edge in factor.edges})
        edges = edges[:: len(edges) // 16 + 1]
        return [*_AWKWARD_NUMBERS, *missing, *edges, *np.nextafter(edges, -np.inf).tolist()]
    values = [*_AWKWARD_VALUES, *missing, *_made_up_texts(model, column.name, model.weights.slots, _TRIED_TEXTS)[:12]]
    if column.kind == "category":
        return values
    lists = [values[start : start + 4] + values[start : start + 1] for start in range(0, len(values), 3)]
    joined = [column.separator.join(item for item in items if isinstance(item, str)) for items in lists]
    return [None, "", [], column.separator, [f"a{column.separator}b"], *lists, *joined]


def _sample_times(with_epochs: bool) -> Iterator[str | int]:
    """Yield made-up times in ISO 8601 and, if asked, as epoch counts from seconds to nanoseconds."""
    for step in range(8):
        time = datetime(2030, 1, 1, tzinfo=UTC) + step * timedelta(hours=1109, minutes=37)
        local = time.replace(tzinfo=None).isoformat()
        yield from (local, f" {local}.250Z ", f"{local}-09:30")
        yield from (int(time.timestamp()) * 1000**power for power in range(4 if with_epochs else 0))


def _texts_hitting(model: Model, name: str, slots: Integers) -> list[str]:
    """Return a made-up value of an input for each of a term's test vectors, trying more until some hit these slots."""
    texts: list[str] = []
    for power in range(_TRIED_TEXTS.bit_length(), _MAX_TRIED_TEXTS.bit_length()):
        if len(texts := _made_up_texts(model, name, slots, 1 << power)) > 1:
            break
    return texts * _REQUESTS_PER_TERM


def _made_up_texts(model: Model, name: str, slots: Integers, tries: int) -> list[str]:
    """Return those made-up values of an input that happen to hash to these slots. Real values stay out of a version."""
    texts = pc.binary_join_element_wise("made-up-", pa.array(np.arange(tries)).cast(pa.string()), "")
    hashes = model.inputs.encode(Input(name, "category"), texts).to_numpy()
    return list(texts.filter(np.isin(hashes % (1 << model.weights.bits), slots, kind="table")).to_pylist())
