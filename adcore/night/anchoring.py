"""Anchoring: setting a level's weight directly after the fit, which alone would shrink it towards nothing.

A level with an open incident has no new rows to learn from, and in time no old ones. A level whose change was accepted
has only a few. A step is what is added to the level's weight, in log odds.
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
from adcore.evaluation.predictions import PredictedRows, Predictor, model_predictor, predict
from adcore.features.levels import Feature, Levels
from adcore.fitting.folding import Folding
from adcore.model.model import Model
from adcore.model.posterior import Posterior
from adcore.night.training_data import TrainingData
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import systematic_sample

_RECENT_DAYS = 7
"""How many of the newest days a step is measured on. More are slower and staler; fewer are noisier."""
_SAMPLE_ROWS = 100_000
"""The rows sampled from each day to compare two models on. More are slower; fewer may miss a small level."""
_NEWTON_STEPS = 6
"""The iterations that match a level's predictions to its positives. Each costs a pass; fewer may stop short."""


def columns_to_keep(data: TrainingData) -> set[str]:
    """Return the columns that selection must keep: one of their levels will be anchored, or they have just changed.

    After a re-coding, the fit rows have none of the reference day's levels, so selection would drop the column.
    """
    anchored = (scope.column for scope in (*_open_incident_levels(data), *_changed_levels(data)))
    changed = (change.finding.column for change in data.changes if change.last_changed_at > data.sound.days[0].start)
    return {column for column in (*anchored, *changed) if column and column in data.sound.days[-1].tables}


def terms_to_keep(data: TrainingData) -> list[Feature]:
    """Return the last sound version's low-rank pairs that have one of those columns, for the same reason."""
    columns, pairs = columns_to_keep(data), data.last_sound.manifest.low_rank if data.last_sound else ()
    return [pair for pair in pairs if columns.intersection(pair)]


def anchor(model: Model, posterior: Posterior, data: TrainingData, folding: Folding) -> Posterior:
    """Return the posterior with the weights of changed levels, and of levels with an open incident, set directly.

    A changed level gets the rate that it has had since the change. A level with an open incident keeps the log-odds
    gap to the other rows that it had in the last sound version.
    """
    for scope in _with_weights(model, _changed_levels(data)):
        shards = delay_corrected(data.sound.since(scope.start).shards[-_RECENT_DAYS:], model)
        as_logged = folding.as_logged_predictor(replace(model, weights=posterior.weights))
        posterior = _shift_weight(posterior, scope, _step_to_observed(shards, scope, as_logged))
    earlier, scopes = data.last_sound, _with_weights(model, _open_incident_levels(data))
    if earlier and earlier.can_score(model.inputs) and scopes:
        requests = [
            systematic_sample(day.shard, _SAMPLE_ROWS) for day in data.extracted[-_RECENT_DAYS:] if day.stored_rows
        ]
        steps = _steps_to_earlier(requests, scopes, earlier.model, replace(model, weights=posterior.weights))
        for scope, step in zip(scopes, steps, strict=True):
            posterior = _shift_weight(posterior, scope, step)
    return posterior


def _open_incident_levels(data: TrainingData) -> list[Scope]:
    """Return a scope, unbounded in time, for each level that has an open incident."""
    findings = (
        incident.finding for incident in data.incidents if incident.is_open and incident.finding.level is not None
    )
    return [Scope(column=finding.column, level=finding.level) for finding in findings]


def _changed_levels(data: TrainingData) -> list[Scope]:
    """Return a scope, from the change on, for each level whose lasting change began in the training window.

    An update gets none.
    """
    lasting = (change.finding for change in data.changes if change.finding.level is not None and not change.ended)
    recent = (finding for finding in lasting if not data.parent and finding.start > data.sound.days[0].start)
    return [Scope(finding.start, column=finding.column, level=finding.level) for finding in recent]


def _with_weights(model: Model, scopes: Sequence[Scope]) -> list[Scope]:
    """Return the scopes whose column is a feature of the model by itself."""
    return [scope for scope in scopes if (scope.column,) in model.features]


def _shift_weight(posterior: Posterior, scope: Scope, step: float) -> Posterior:
    """Return the posterior with `step` added to the weight of the scope's level."""
    weights = posterior.weights
    slots = weights.slots_of(Levels(np.array([scope.level], np.uint32))).values
    return posterior.with_weights(slots, weights.table[slots] + step, (scope.column or "",))


def _step_to_observed(shards: Sequence[Shard], scope: Scope, predictor: Predictor) -> float:
    """Return the step in log odds at which the scope's predictions add up to its positives."""

    def sums(piece: PredictedRows, step: float) -> Floats:
        inside = scope.contains(piece.shard)
        p = expit((piece.scores[""] + piece.shard.offsets)[inside] + step)
        counts = piece.shard.counts[inside]
        return np.array([counts @ piece.shard.labels[inside], np.sum(counts * p), counts.sum()])

    step, scored = 0.0, predict(rows_of(shards), {"": predictor})
    for _ in range(_NEWTON_STEPS if shards else 0):
        observed, predicted, rows = scored.sum(partial(sums, step=step))
        step += np.log((observed + 0.5) / (predicted + 0.5) * (rows - predicted + 0.5) / (rows - observed + 0.5))
    return step


def _steps_to_earlier(requests: Sequence[Shard], scopes: Sequence[Scope], earlier: Model, model: Model) -> Floats:
    """Return the steps in log odds at which the scopes stand against the other rows as they do in the earlier model."""

    def sums(piece: PredictedRows) -> tuple[Floats, Floats]:
        rows = [np.ones(piece.shard.stored_rows, bool), *(scope.contains(piece.shard) for scope in scopes)]
        members = csr_array(np.array(rows), dtype=float)
        return (members @ members.T).toarray(), members @ (piece.scores["earlier"] - piece.scores["new"])

    # By least squares, since scopes of different columns share rows. The first unknown is the gap on all rows.
    gram, gaps = predict(rows_of(requests), {"new": model_predictor(model), "earlier": model_predictor(earlier)}).sum(
        sums
    )
    return np.linalg.lstsq(gram, gaps)[0][1:]
