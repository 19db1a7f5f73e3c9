"""Test vectors: made-up requests with their slots and probabilities, for any scorer to check itself by."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from adcore.features.inputs import Input
from adcore.model.model import Model, probabilities
from adcore.serving.batches import encode_columns

_AWKWARD_TEXTS = [
    *(
        None,
        "",
        "7",
        "7.0",
        "-7.00",
        "007",
        "007.0",
        "17.10",
        "12e3",
        "-0.0",
        "0.0",
        "True",
        "FALSE",
        "NA",
        " a b ",
    ),
    *(
        "é",
        "e\u0301",
        "広告",
        "🙂",
        "18446744073709551616",
        "a\0b",
        "abcdefghijklmnopqrstuvwxyz",
        7,
        7.0,
        2.5,
        True,
    ),
]
_REQUESTS = 48
_TRIED_TEXTS = 4096


def make_vectors(model: Model) -> list[dict[str, Any]]:
    columns = {}
    for shift, column in enumerate(model.inputs.columns):
        samples = _samples(model, column)
        columns[column.name] = [samples[(row + 5 * shift) % len(samples)] for row in range(_REQUESTS)]
    encoded = encode_columns(model.inputs, columns)
    slots = [model.weights.slots_of(levels) for levels in model.levels(encoded)]
    by_feature = [np.split(each.values, each.bounds()[1:-1]) for each in slots]
    return [
        {
            "request": {name: values[row] for name, values in columns.items()},
            "slots": sorted(int(slot) for rows in by_feature for slot in rows[row]),
            "probability": float(probability),
        }
        for row, probability in enumerate(probabilities(model.scores(encoded, _REQUESTS)))
    ]


def _samples(model: Model, column: Input) -> list[Any]:
    missing = model.inputs.missing[:4]
    if column.kind == "time":
        times = (
            datetime(2030, 1, 1, tzinfo=UTC) + step * timedelta(hours=229, minutes=37) for step in range(40)
        )
        return [None, *(time.isoformat() for time in times)]
    if column.kind == "number":
        edges = sorted({edge for factor in model.factors if factor.input == column for edge in factor.edges})
        edges = edges[:: len(edges) // 16 + 1]
        return [
            None,
            "",
            *missing,
            0,
            -1e300,
            1e300,
            "2.5",
            "1e-3",
            True,
            *edges,
            *np.nextafter(edges, -np.inf).tolist(),
        ]
    texts = [*_AWKWARD_TEXTS, *missing, *_texts_with_weights(model, column)]
    if column.kind == "category":
        return texts
    lists = [texts[start : start + 4] + texts[start : start + 1] for start in range(0, len(texts), 3)]
    joined = [column.separator.join(item for item in items if isinstance(item, str)) for items in lists]
    return [None, "", [], column.separator, *lists, *joined]


def _texts_with_weights(model: Model, column: Input) -> list[str]:
    """Real values stay out of an artifact. These made-up ones happen to land on slots that are in use."""
    texts = pa.array([f"made-up-{number}" for number in range(_TRIED_TEXTS)])
    hashes = model.inputs.encode(Input(column.name, "category"), texts).to_numpy()
    return list(texts.filter(model.weights.table[hashes % len(model.weights.table)] != 0)[:12].to_pylist())
