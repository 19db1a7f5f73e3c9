"""What changes for bidders? This is the last line of defence. It looks at no new label, only at the models' scores."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from adcore.checks.incidents import Change
from adcore.checks.scope import Scope, outside_mask
from adcore.checks.segments import Segment, large_segments, log_ratios_to_rest, sum_by_segment, worst_first
from adcore.compiled import Floats
from adcore.config.schema import Label
from adcore.days.day import Day
from adcore.evaluation.predictions import PredictedRows, model_predictor, predict
from adcore.features.inputs import Inputs
from adcore.model.model import Model
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import systematic_sample
from adcore.store.findings import Finding, describe_bid_impact
from adcore.store.records import Manifest

_OVERALL, _IN_A_SEGMENT = 1.3, 1.5
"""The factors by which a day may move the mean bid. Smaller ones would hold nights for ordinary drift."""
_DAILY_DRIFT, _MOST_DRIFT = 0.01, 0.3
_SIGMAS = 3
_ENOUGH_REQUESTS, _EVIDENCE_DAYS = 50_000, 7
_LEAST_SHARE = _SAME_POSITIVES = 0.01


class EarlierVersion(NamedTuple):
    """A version that bids must not jump from."""

    manifest: Manifest
    model: Model
    days: Sequence[Day]
    """The latest that it learned from."""
    age: float
    """In days."""
    changes: Sequence[Change]
    """Those accepted since, or ended."""


class BidShift(NamedTuple):
    overall: float
    """The new model's mean prediction over the earlier one's."""
    findings: list[Finding]


def measure_shift(new: Model, earlier: EarlierVersion, requests: Shard) -> BidShift:
    """Score the same requests with both models, on the levels that the earlier one knows."""
    old, days = earlier.model, earlier.days[-_EVIDENCE_DAYS:]
    accepted = [each.finding for each in earlier.changes]
    changed = [Scope(column=each.column, level=each.level) for each in accepted if each.level is not None]

    def terms(part: PredictedRows) -> Floats:
        traffic = part.shard.weights * _is_known(old, part.shard) * outside_mask(changed, part.shard)
        ours, theirs = (traffic * expit(part.scores[name]) for name in ("new", "old"))
        return np.array([traffic, ours, theirs, ours * ours, ours * theirs, theirs * theirs])

    segments = large_segments(new.inputs.columns, days[-1:])
    scored = predict(
        rows_of([systematic_sample(requests, _ENOUGH_REQUESTS)]),
        {"new": model_predictor(new), "old": model_predictor(old)},
    )
    totals = sum_by_segment(scored, terms, segments)
    new_means, old_means = (log_ratios_to_rest(totals[:, at], totals[:, 0]) for at in (1, 2))
    shifts = new_means - old_means

    positives, traffic = _logged(days, segments)
    # A model that rests on few positives moves with each new one, and healthy logs move on with time.
    variance = 1 / (positives + 1) + np.append(0, 1 / (positives[0] - positives[1:] + 1))
    variance += _sampling_variance(totals) + np.append(0, _sampling_variance(totals[0] - totals[1:]))
    chance = _SIGMAS * np.sqrt(variance)
    drift = np.clip(_DAILY_DRIFT * (earlier.age - 1), 0, _MOST_DRIFT)
    limits = np.log([_OVERALL, *[_IN_A_SEGMENT] * len(segments)]) + chance + drift

    excused = totals[:, 0] <= _LEAST_SHARE * totals[0, 0]
    excused |= any(each.level is None for each in accepted)
    if _are_as_learned(days, earlier.manifest):
        # Where the earlier model misfitted the very rows that it learned from, coming nearer to them undoes a fault.
        observed = log_ratios_to_rest(positives + 0.5, traffic + 1)
        excused[1:] |= (np.abs(new_means - observed) < np.abs(old_means - observed) / 2)[1:]
    beyond = worst_first(np.where(excused, 0, np.abs(shifts) - limits), segments)
    findings = [_finding(segment, shifts[at], limits[at], earlier.manifest.version) for at, segment in beyond]
    return BidShift(float(np.exp(shifts[0])), findings)


def check_inputs(inputs: Inputs, agreed: Sequence[Manifest]) -> Iterator[Finding]:
    """Find the inputs that bidders may not send. `agreed` has the versions that they can use, the live one first."""
    sent = {column.name for manifest in agreed for column in manifest.inputs}
    for name in inputs.names:
        if name not in sent:
            evidence = f"new input: the model needs {name!r}, which the live version {agreed[0].version} doesn't"
            yield Finding(check="inputs", column=name, evidence=evidence)


def check_meaning(
    label: Label, meaning: str, events: str | None, days: Sequence[Day], agreed: Sequence[Manifest]
) -> Iterator[Finding]:
    """Find a probability of something else than bidders expect. Events that have only moved give the same positives."""

    def has_other_events(manifest: Manifest) -> bool:
        learned = manifest.training.learned
        counts = np.array([(day.positives, learned[day.date]) for day in days if learned.get(day.date) is not None])
        are_the_same = len(counts) and np.abs(np.subtract(*counts.T)).sum() <= _SAME_POSITIVES * counts[:, 1].sum()
        return manifest.training.events not in (None, events) and not are_the_same

    if all(meaning != manifest.meaning or has_other_events(manifest) for manifest in agreed):
        live = agreed[0]
        now, then = (each.partition(" for a request")[0].removeprefix("The ") for each in (meaning, live.meaning))
        evidence = f"the model gives the {now}, and the live version {live.version} the {then}"
        if meaning == live.meaning:
            evidence = f"label.events names other events than the live version {live.version} learned from"
        window = label.window.total_seconds()
        yield Finding(check="meaning", column=label.column, measured=window, evidence=f"another label: {evidence}")


def _finding(segment: Segment | None, shift: float, limit: float, version: str) -> Finding:
    factor, where = float(np.exp(shift)), f" where {segment}, relative to the other requests" if segment else ""
    return Finding(
        check="shift",
        evidence=f"bids shift{where}: the mean prediction is {factor:.2f} times that of {version}; the limits are "
        f"{np.exp(-limit):.2f} and {np.exp(limit):.2f}",
        column=segment.column.name if segment else None,
        level=segment.level if segment else None,
        measured=factor,
        impact=describe_bid_impact(factor, "its bids" if segment else "bids"),
    )


def _sampling_variance(totals: Floats) -> Floats:
    """Return that of the log of one model's sum over the other's. After subsampling, a few rows may decide it."""
    _, ours, theirs, squares, products, their_squares = np.maximum(totals, 1e-12).T
    return np.asarray(squares / ours**2 - 2 * products / (ours * theirs) + their_squares / theirs**2).clip(0)


def _are_as_learned(days: Sequence[Day], manifest: Manifest) -> bool:
    """Whether the version learned from these days, and those that were whole then have the same positives now."""
    learned = manifest.training.learned
    return all(day.date in learned and learned[day.date] in (None, day.positives) for day in days)


def _is_known(model: Model, shard: Shard) -> np.ndarray:
    """Return a mask of the rows whose every category has a weight in the model."""
    known = np.ones(shard.stored_rows, bool)
    for factor in model.factors:
        if factor.input.kind == "category" and (factor.name,) in model.features:
            levels = factor.levels(shard.columns[factor.input.encoded_name], model.inputs.timezone)
            known &= model.weights.table[model.weights.slots_of(levels).values] != 0
    return known


def _logged(days: Sequence[Day], segments: Sequence[Segment]) -> tuple[Floats, Floats]:
    """Return the days' positives and traffic: in all, and then in each segment."""
    counts = np.zeros((1 + len(segments), 2))
    for day in days:
        counts[0] += day.positives, sum(day.hourly_negatives)
        for at, (column, level, _) in enumerate(segments, 1):
            table = day.tables[column.name]
            if (place := table.indices_of(np.array([level], np.uint32))[0]) >= 0:
                counts[at] += table.positives[place], table.negatives[place]
    return counts[:, 0], counts.sum(axis=1)
