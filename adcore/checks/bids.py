"""The checks on what changes for bidders: a shift in the mean prediction, a new input, a newer format or another label.

They are the last line of defence, and look at no new label, only at the models' scores. A shift is the log of the new
model's mean prediction over an earlier version's, on the same requests. Arrays by segment have the entry for all
requests first, and a segment's shift is relative to the other requests.
"""

from collections.abc import Iterator, Sequence
from datetime import date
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
from adcore.fitting.folding import Folding
from adcore.model.model import Model
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import systematic_sample
from adcore.store.findings import Finding, describe_bid_impact
from adcore.store.records import FORMAT_VERSION, Manifest

_MAX_OVERALL_SHIFT = 1.3
"""The factor by which a day may move the mean bid. Lower holds nights for ordinary drift; higher lets bids jump."""
_MAX_SEGMENT_SHIFT = 1.5
"""The factor by which a day may move a segment's mean bid against the others', with the same trade-off."""
_DAILY_DRIFT = 0.01
"""What each day of the earlier version's age adds to the log of the limits.

Less holds the first night after an outage; more excuses real jumps.
"""
_MAX_DRIFT = 0.3
"""The most that age adds to the log of the limits. Less holds nights after a long outage; more excuses any jump."""
_SIGMAS = 3
"""The standard errors by which the limits widen for chance. Fewer hold small logs' nights; more miss their jumps."""
_SAMPLE_REQUESTS = 50_000
"""The size of the sample of requests that both models score. More are slower; fewer widen the limits."""
_EVIDENCE_DAYS = 7
"""How many of the earlier version's days count as the evidence behind it. More narrow the limits; fewer widen them."""
_MIN_SEGMENT_SHARE = 0.01
"""The share of the compared traffic that a segment needs to be tested.

Lower tests a handful of rows; higher skips segments whose requests mostly have new levels.
"""
_MAX_POSITIVES_DIFFERENCE = 0.01
"""The share by which days' positives may differ and still come from the same events.

Lower holds a night when events have only moved; higher misses a switch to other events.
"""


class EarlierVersion(NamedTuple):
    """A stored version that the new model's bids must not jump from, with what is needed to compare the two."""

    manifest: Manifest
    model: Model
    days: Sequence[Day]
    """The latest days that the version learned from."""
    age: float
    """The days from the version's cut-off to the new model's."""
    changes: Sequence[Change]
    """The changes that have been accepted, or have ended, since the version was trained."""
    folded_for: date | None = None
    """The day for which an hourly version's levels have their past."""


class BidShift(NamedTuple):
    """How far a new model moves bids from an earlier version's, with a finding for each shift beyond its limit."""

    overall: float
    """The new model's mean prediction over the earlier one's."""
    findings: list[Finding]


def measure_shift(
    new: Model,
    folding: Folding,
    earlier: EarlierVersion,
    requests: Shard,
    unsettled: Sequence[Scope] = (),
    leeway: float = 0,
) -> BidShift:
    """Return how far the new model's mean prediction is from an earlier version's, overall and in large segments.

    Both models score a sample of the requests, on the levels that the earlier version knows and that aren't
    `unsettled`. A shift beyond its limit and the `leeway` is a finding, unless an accepted change covers it or it
    undoes a fault.

    Levels are meant to age, so the new model's `folding` gives them the past that the earlier version takes them to
    have: that of the day when bidders got it or, where it knows no past, that of the requests' own day.
    """
    old, days = earlier.model, earlier.days[-_EVIDENCE_DAYS:]
    accepted = [change.finding for change in earlier.changes]
    changed = [Scope(column=finding.column, level=finding.level) for finding in accepted if finding.level is not None]
    changed += unsettled

    def terms(piece: PredictedRows) -> Floats:
        traffic = piece.shard.weights * _known_rows_mask(old, piece.shard) * outside_mask(changed, piece.shard)
        new_sums, old_sums = (traffic * expit(piece.scores[name]) for name in ("new", "old"))
        return np.array([traffic, new_sums, old_sums, new_sums * new_sums, new_sums * old_sums, old_sums * old_sums])

    segments = large_segments(new.inputs.columns, days[-1:])
    own_day, known_past = days[-1].date.toordinal(), earlier.manifest.training.past
    served_on = earlier.folded_for.toordinal() if earlier.folded_for else own_day + 1 + folding.history.lag
    correction = folding.as_of({name: served_on if name in known_past else own_day for name in folding.history.columns})
    scored = predict(
        rows_of([systematic_sample(requests, _SAMPLE_REQUESTS)]),
        {"new": correction.predictor(new), "old": model_predictor(old)},
    )
    totals = sum_by_segment(scored, terms, segments)
    new_means, old_means = (log_ratios_to_rest(totals[:, index], totals[:, 0]) for index in (1, 2))
    shifts = new_means - old_means

    positives, traffic = _logged_counts(days, segments)
    # A model that rests on few positives moves with each new one, and healthy logs move on with time.
    variance = 1 / (positives + 1) + np.append(0, 1 / (positives[0] - positives[1:] + 1))
    variance += _sampling_variance(totals) + np.append(0, _sampling_variance(totals[0] - totals[1:]))
    chance = _SIGMAS * np.sqrt(variance)
    drift = np.clip(_DAILY_DRIFT * (earlier.age - 1), 0, _MAX_DRIFT)
    limits = np.log([_MAX_OVERALL_SHIFT, *[_MAX_SEGMENT_SHIFT] * len(segments)]) + chance + drift + leeway

    excused = totals[:, 0] <= _MIN_SEGMENT_SHARE * totals[0, 0]
    excused |= any(finding.level is None for finding in accepted)
    if _are_as_learned(days, earlier.manifest):
        # Where the earlier model misfitted the very rows that it learned from, coming nearer to them undoes a fault.
        observed = log_ratios_to_rest(positives + 0.5, traffic + 1)
        # The new model must at least halve the distance.
        excused[1:] |= (np.abs(new_means - observed) < np.abs(old_means - observed) / 2)[1:]
    beyond = worst_first(np.where(excused, 0, np.abs(shifts) - limits), segments)
    findings = [
        _shift_finding(segment, shifts[index], limits[index], earlier.manifest.version) for index, segment in beyond
    ]
    return BidShift(float(np.exp(shifts[0])), findings)


def check_inputs(inputs: Inputs, agreed: Sequence[Manifest]) -> Iterator[Finding]:
    """Yield a finding for each input that no agreed version reads, since bidders may not send it.

    `agreed` has the versions that bidders can use, the live version first.
    """
    sent = {column.name for manifest in agreed for column in manifest.inputs}
    for name in inputs.names:
        if name not in sent:
            evidence = f"new input: the model needs {name!r}, which the live version {agreed[0].version} doesn't"
            yield Finding(check="inputs", column=name, evidence=evidence)


def agreed_format(agreed: Sequence[Manifest]) -> int:
    """Return the newest format that bidders are known to read, given the versions that they can use."""
    return max((max(each.format_version, each.training.agreed_format) for each in agreed), default=FORMAT_VERSION)


def check_format(needed: int, agreed: Sequence[Manifest]) -> Iterator[Finding]:
    """Yield a finding if a model needs a newer format than bidders have agreed to, since they may not read it."""
    if needed > agreed_format(agreed):
        evidence = (
            f"newer format: the model has a low-rank term, which needs bidders that read format {needed}; "
            f"the live version {agreed[0].version} has format {agreed[0].format_version}"
        )
        yield Finding(check="format", evidence=evidence)


def check_meaning(
    label: Label, meaning: str, events: str | None, days: Sequence[Day], agreed: Sequence[Manifest]
) -> Iterator[Finding]:
    """Yield a finding if the model predicts another label, window or log of events than every agreed version does.

    Events that have only moved to another path give the same positives, and don't count.
    """

    def has_other_events(manifest: Manifest) -> bool:
        learned = manifest.training.learned
        counts = np.array([(day.positives, learned[day.date]) for day in days if learned.get(day.date) is not None])
        are_the_same = (
            len(counts) and np.abs(np.subtract(*counts.T)).sum() <= _MAX_POSITIVES_DIFFERENCE * counts[:, 1].sum()
        )
        return manifest.training.events not in (None, events) and not are_the_same

    if all(meaning != manifest.meaning or has_other_events(manifest) for manifest in agreed):
        live = agreed[0]
        new_label, live_label = (
            text.partition(" for a request")[0].removeprefix("The ") for text in (meaning, live.meaning)
        )
        evidence = f"the model gives the {new_label}, and the live version {live.version} the {live_label}"
        if meaning == live.meaning:
            evidence = f"label.events names other events than the live version {live.version} learned from"
        window = label.window.total_seconds()
        yield Finding(check="meaning", column=label.column, measured=window, evidence=f"another label: {evidence}")


def _shift_finding(segment: Segment | None, shift: float, limit: float, version: str) -> Finding:
    """Return the finding for a shift of bids in a segment, or overall if there is none.

    `shift` and `limit` are logs.
    """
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
    """Return the sampling variance of the log of one model's summed predictions over the other's.

    After subsampling, a few rows may decide that ratio. `totals` has the sums of `measure_shift`'s six terms.
    """
    _, new_sum, old_sum, new_squares, products, old_squares = np.maximum(totals, 1e-12).T
    return np.asarray(new_squares / new_sum**2 - 2 * products / (new_sum * old_sum) + old_squares / old_sum**2).clip(0)


def _are_as_learned(days: Sequence[Day], manifest: Manifest) -> bool:
    """Return whether the version learned from all these days, and the whole ones still have the same positives."""
    learned = manifest.training.learned
    return all(day.date in learned and learned[day.date] in (None, day.positives) for day in days)


def _known_rows_mask(model: Model, shard: Shard) -> np.ndarray:
    """Return a mask of the rows whose every category has a weight in the model."""
    known = np.ones(shard.stored_rows, bool)
    for factor in model.factors:
        if factor.input.kind == "category" and (factor.name,) in model.features:
            levels = factor.levels(shard.columns[factor.input.encoded_name], model.inputs.timezone)
            known &= model.weights.of_levels(levels) != 0
    return known


def _logged_counts(days: Sequence[Day], segments: Sequence[Segment]) -> tuple[Floats, Floats]:
    """Return the days' logged positives and traffic: in all, and then in each segment."""
    counts = np.zeros((1 + len(segments), 2))
    for day in days:
        counts[0] += day.positives, sum(day.hourly_negatives)
        for index, (column, level, _) in enumerate(segments, 1):
            table = day.tables[column.name]
            if (place := table.indices_of(np.array([level], np.uint32))[0]) >= 0:
                counts[index] += table.positives[place], table.negatives[place]
    return counts[:, 0], counts.sum(axis=1)
