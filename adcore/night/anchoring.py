"""Setting a level's effect directly, where the fit alone would shrink it towards nothing.

A level with an open incident has no new rows to learn from, and in time no old ones. One whose change was accepted
has only a few.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from adcore.checks.scope import Scope
from adcore.compiled import Floats
from adcore.days.delays import delay_corrected
from adcore.evaluation.predictions import PredictedRows, model_predictor, predict
from adcore.features.levels import Levels
from adcore.model.model import Model
from adcore.model.posterior import Posterior
from adcore.night.checked_days import CheckedDays
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import systematic_sample

_DAYS, _ENOUGH_ROWS = 7, 100_000
_NEWTON_STEPS = 6


def anchored_columns(data: CheckedDays) -> set[str]:
    """Return the columns that need a feature of their own, to hold a level's effect."""
    features = data.sound.days[-1].tables
    return {scope.column for scope in (*_in_doubt(data), *_changed(data)) if scope.column and scope.column in features}


def anchor(model: Model, posterior: Posterior, data: CheckedDays) -> Posterior:
    """Keep the last sound effect of each level in doubt, and give each changed level the rate that it has had since."""
    for scope in _with_weights(model, _changed(data)):
        shards = delay_corrected(data.sound.since(scope.start).shards[-_DAYS:], model)
        posterior = _moved(
            posterior, scope, _step_to_observed(shards, scope, replace(model, weights=posterior.weights))
        )
    earlier, scopes = data.lineage.last_sound, _with_weights(model, _in_doubt(data))
    if earlier and earlier.can_score(model.inputs) and scopes:
        requests = [systematic_sample(day.shard, _ENOUGH_ROWS) for day in data.extracted[-_DAYS:] if day.stored_rows]
        steps = _steps_to_earlier(requests, scopes, earlier.model, replace(model, weights=posterior.weights))
        for scope, step in zip(scopes, steps, strict=True):
            posterior = _moved(posterior, scope, step)
    return posterior


def _in_doubt(data: CheckedDays) -> list[Scope]:
    findings = (each.finding for each in data.review.incidents if each.is_open and each.finding.level is not None)
    return [Scope(column=each.column, level=each.level) for each in findings]


def _changed(data: CheckedDays) -> list[Scope]:
    """Return the scopes of the levels whose accepted changes divide the rows that a full night fits."""
    lasting = (each.finding for each in data.changes if each.finding.level is not None and not each.ended)
    recent = (each for each in lasting if not data.parent and each.start > data.sound.days[0].start)
    return [Scope(each.start, column=each.column, level=each.level) for each in recent]


def _with_weights(model: Model, scopes: Sequence[Scope]) -> list[Scope]:
    return [scope for scope in scopes if (scope.column,) in model.features]


def _moved(posterior: Posterior, scope: Scope, step: float) -> Posterior:
    weights = posterior.weights
    slots = weights.slots_of(Levels(np.array([scope.level], np.uint32))).values
    return posterior.with_weights(slots, weights.table[slots] + step, (scope.column or "",))


def _step_to_observed(shards: Sequence[Shard], scope: Scope, model: Model) -> float:
    """Return the step in log odds at which the scope's predictions add up to its positives."""

    def sums(part: PredictedRows, step: float) -> Floats:
        inside = scope.contains(part.shard)
        p = expit((part.scores[""] + part.shard.offsets)[inside] + step)
        counts = part.shard.counts[inside]
        return np.array([counts @ part.shard.labels[inside], np.sum(counts * p), counts.sum()])

    step, scored = 0.0, predict(rows_of(shards), {"": model_predictor(model)})
    for _ in range(_NEWTON_STEPS if shards else 0):
        observed, predicted, rows = scored.sum(partial(sums, step=step))
        step += np.log((observed + 0.5) / (predicted + 0.5) * (rows - predicted + 0.5) / (rows - observed + 0.5))
    return step


def _steps_to_earlier(requests: Sequence[Shard], scopes: Sequence[Scope], earlier: Model, model: Model) -> Floats:
    """Return the steps in log odds at which the scopes stand against the other rows as they do in the earlier model."""

    def sums(part: PredictedRows) -> tuple[Floats, Floats]:
        rows = [np.ones(part.shard.stored_rows, bool), *(scope.contains(part.shard) for scope in scopes)]
        members = csr_array(np.array(rows), dtype=float)
        return (members @ members.T).toarray(), members @ (part.scores["earlier"] - part.scores["new"])

    # By least squares, since scopes of different columns share rows. The first unknown is the gap on all rows.
    gram, gaps = predict(rows_of(requests), {"new": model_predictor(model), "earlier": model_predictor(earlier)}).sum(
        sums
    )
    return np.linalg.lstsq(gram, gaps)[0][1:]
