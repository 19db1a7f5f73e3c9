"""What changes for bidders? This is the last line of defence, and looks at no label: only at the models' scores."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from adcore.checks.incidents import ON_A_COLUMN, Change
from adcore.checks.scope import outside
from adcore.checks.segments import large_segments, sum_by_segment
from adcore.compiled import Floats
from adcore.days.day import Day
from adcore.evaluation.predictions import Predicted, by_model, predict
from adcore.features.inputs import Inputs
from adcore.model.model import Model
from adcore.rows.cuts import thinned
from adcore.rows.shard import Shard
from adcore.rows.sums import rows_of
from adcore.store.findings import Finding, moving_bids

_OVERALL, _IN_A_SEGMENT = 1.3, 1.5
"""The factors by which a day may move the mean bid. Smaller ones would hold nights for ordinary drift."""
_DAILY_DRIFT, _MOST_DRIFT = 0.01, 0.3
_SIGMAS = 3
_ENOUGH_REQUESTS, _EVIDENCE_DAYS = 50_000, 7
_COLUMNS_NAMED = 3


class Shift(NamedTuple):
    overall: float
    """The new model's mean prediction over the earlier one's."""
    findings: list[Finding]


def measure_shift(
    new: Model,
    earlier: Model,
    version: str,
    days: Sequence[Day],
    requests: Shard,
    age: float,
    changes: Sequence[Change],
) -> Shift:
    """Score the same requests with both models, on the levels that the earlier one knows.

    `days` are those that it learned from, `age` is in days, and `changes` were accepted since it was made.
    """
    changed = [
        change.finding.scope._replace(start=0, stop=2**62) for change in changes if change.finding.level is not None
    ]

    def terms(part: Predicted) -> Floats:
        weights = part.shard.weights * _is_known(earlier, part.shard) * outside(changed, part.shard)
        return np.array([weights * expit(part.scores[name]) for name in ("new", "earlier")])

    days = days[-_EVIDENCE_DAYS:]
    segments = large_segments(new.inputs.columns, days[-1:])
    scored = predict(
        rows_of([thinned(requests, _ENOUGH_REQUESTS)]), {"new": by_model(new), "earlier": by_model(earlier)}
    )
    totals = sum_by_segment(scored, terms, segments) + 1e-12
    shifts = np.log(totals[:, 0] / totals[:, 1])
    shifts[1:] -= np.log(np.divide(*np.maximum(totals[0] - totals[1:], 1e-12).T))

    # A model that rests on few positives moves with each new one.
    positives = np.array(
        [sum(day.positives for day in days), *(_positives(days, each.column.name, each.level) for each in segments)]
    )
    chance = _SIGMAS * np.sqrt(1 / (positives + 1) + np.append(0, 1 / (positives[0] - positives[1:] + 1)))
    limits = (
        np.log([_OVERALL, *[_IN_A_SEGMENT] * len(segments)])
        + chance
        + np.clip(_DAILY_DRIFT * (age - 1), 0, _MOST_DRIFT)
    )
    excess = np.where(totals[:, 1] > 0.01 * totals[0, 1], np.abs(shifts) - limits, 0)
    checks = {change.finding.check for change in changes}
    excess[0] *= not checks & {"labels", "lift"}
    excess *= not checks & set(ON_A_COLUMN)

    worst: dict[str | None, Finding] = {}
    for index in sorted(np.flatnonzero(excess > 0), key=lambda index: (index > 0, -excess[index])):
        segment, factor = segments[index - 1] if index else None, float(np.exp(shifts[index]))
        where = f" where {segment}, relative to the other requests" if segment else ""
        finding = Finding(
            check="shift",
            evidence=f"bids shift{where}: the mean prediction is {factor:.2f} times that of {version}; the limit is "
            f"a factor of {np.exp(limits[index]):.2f}",
            column=segment and segment.column.name,
            level=segment and segment.level,
            measured=factor,
            impact=moving_bids(factor, "its bids" if segment else "bids"),
        )
        worst.setdefault(finding.column, finding)
    return Shift(float(np.exp(shifts[0])), list(worst.values())[:_COLUMNS_NAMED])


def check_contract(
    inputs: Inputs, meaning: str, sent: Collection[str], meanings: Sequence[str], live: str
) -> Iterator[Finding]:
    """Find what bidders haven't agreed to: an input that they may not send, or a probability of something else."""
    for name in inputs.names:
        if name not in sent:
            evidence = f"new input: the model needs {name!r}, which the live version {live} doesn't"
            yield Finding(check="inputs", column=name, evidence=evidence)
    if meaning not in meanings:
        now, then = (each.partition(" for a request")[0].removeprefix("The ") for each in (meaning, meanings[0]))
        evidence = f"another label: the model gives the {now}, and the live version {live} the {then}"
        yield Finding(check="label", column=now, evidence=evidence)


def _is_known(model: Model, shard: Shard) -> np.ndarray:
    """Return a mask of the rows whose every category has a weight in the model."""
    known = np.ones(len(shard), bool)
    for factor in model.factors:
        if factor.input.kind == "category" and (factor.name,) in model.features:
            levels = factor.levels(shard.columns[factor.input.key], model.inputs.timezone)
            known &= model.weights.table[model.weights.slots_of(levels).values] != 0
    return known


def _positives(days: Sequence[Day], column: str, level: int) -> float:
    return float(sum(day.tables[column].positives[day.tables[column].levels == level].sum() for day in days))
