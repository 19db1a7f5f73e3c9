"""The file that keeps what was folded out of a version, for its updates. docs/format.md specifies it."""

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from adcore.features.factors import Factor
from adcore.features.inputs import Input
from adcore.features.levels import Feature
from adcore.fitting.folding import Folding
from adcore.fitting.past import History, LevelCounts
from adcore.model.model import Weights
from adcore.model.posterior import Posterior
from adcore.store.artifact import FOLDING, Artifact, Files
from adcore.store.records import InputRecord

_COUNT_ARRAYS = {"slots": "u4", "first_days": "i4", "from_restart": "?", "traffic": "f8"}
"""The arrays of a `LevelCounts`, in order, with the types that they are stored as."""


class _FactorRecord(BaseModel):
    """A factor that was folded out, with its input, which the manifest doesn't have."""

    name: str
    input: InputRecord
    edges: tuple[float, ...]


class _Header(BaseModel):
    """All of a `Folding` that isn't an array."""

    day: int
    lag: int
    usual_new_shares: dict[str, float]
    factors: list[_FactorRecord]
    features: list[tuple[Feature, float]]
    """Each feature that was folded out, with its λ."""
    count_days: list[tuple[str, list[int]]]
    """Each column with a past, and the day of each of its tables of counts."""
    unseen_weights: dict[str, float]
    intercept_shift: float
    average_intercept: float


def pack_folding(folding: Folding, posterior: Posterior) -> Files:
    """Return the file for what was folded out of a model, or no file if nothing was."""
    if not folding.features:
        return {}
    history = folding.history.compacted()
    header = _Header(
        day=folding.day,
        lag=history.lag,
        usual_new_shares=dict(history.usual_new_shares),
        factors=[_FactorRecord.model_validate(factor, from_attributes=True) for factor in folding.factors],
        features=[(feature, posterior.l2[feature]) for feature in folding.features],
        count_days=[(name, [each.day for each in days]) for name, days in history.columns.items()],
        unseen_weights=dict(folding.unseen_weights),
        intercept_shift=folding.shifts.intercept,
        average_intercept=folding.averages.intercept,
    )
    tensors = {
        "header": np.frombuffer(header.model_dump_json().encode(), np.uint8),
        "shifted_slots": folding.shifts.slots,
        "shifts": folding.shifts.values,
        "averaged_slots": folding.averages.slots,
        "averages": folding.averages.values,
    }
    for column, (name, days) in enumerate(history.columns.items()):
        tensors[f"{column}.state_effects"] = folding.state_effects[name]
        for index, counts in enumerate(days):
            for array, dtype in _COUNT_ARRAYS.items():
                tensors[f"{column}.{index}.{array}"] = np.ascontiguousarray(getattr(counts, array), dtype)
    return {FOLDING: safetensors.numpy.save(tensors)}


def unpack_folding(artifact: Artifact) -> tuple[Folding, dict[Feature, float]]:
    """Return what was folded out of a version, and the λ of each feature that went. It must be read with that file."""
    manifest = artifact.manifest
    if FOLDING not in manifest.files:
        return Folding.of_nothing(History({}, manifest.bits, manifest.timezone)), {}
    tensors = safetensors.numpy.load(artifact.files[FOLDING])
    header = _Header.model_validate_json(tensors["header"].tobytes())
    columns = {
        name: [
            LevelCounts(day, *(tensors[f"{column}.{index}.{array}"] for array in _COUNT_ARRAYS))
            for index, day in enumerate(days)
        ]
        for column, (name, days) in enumerate(header.count_days)
    }
    folding = Folding(
        history=History(columns, manifest.bits, manifest.timezone, header.lag, header.usual_new_shares),
        day=header.day,
        factors=tuple(
            Factor(f.name, Input(f.input.name, f.input.kind, f.input.separator), edges=f.edges, is_folded=True)
            for f in header.factors
        ),
        features=tuple(feature for feature, _ in header.features),
        state_effects={name: tensors[f"{column}.state_effects"] for column, name in enumerate(columns)},
        unseen_weights=header.unseen_weights,
        shifts=Weights(manifest.bits, header.intercept_shift, tensors["shifted_slots"], tensors["shifts"]),
        averages=Weights(manifest.bits, header.average_intercept, tensors["averaged_slots"], tensors["averages"]),
    )
    return folding, dict(header.features)
