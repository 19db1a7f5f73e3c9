"""The gate's tests, which ask whether the new model is as good as the incumbent, usually the live version.

Each test yields findings, and no finding means a pass. A statistical test fails only when a whole confidence interval
lies beyond its margin. `Predictions` carry several models' scores by name, and a test is told which names to compare.
Arrays by segment have the entry for all rows first.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.special import expit, ndtri

from adcore.checks.segments import Segment, sum_by_segment, worst_first
from adcore.compiled import Floats
from adcore.evaluation.metrics import log_loss
from adcore.evaluation.paired import POSITIVES_TO_COMPARE, paired_difference
from adcore.evaluation.predictions import PredictedRows, Predictions, recalibrated
from adcore.model.model import Model, probabilities
from adcore.serving.batches import encode_columns
from adcore.serving.scorer import Scorer
from adcore.serving.tables import as_rows
from adcore.store.findings import Check, Finding

CANDIDATE, CONSTANT, INCUMBENT, REFIT, PARENT = "candidate", "constant", "incumbent", "refit", "parent"
"""The names of the models' scores in `Predictions`."""

_SIGMAS = 2.5
"""The half-width of a loss difference's interval, in standard errors.

Higher passes worse models; lower holds nights by chance.
"""
_MARGIN_OF_LOSS = 0.002
"""The margin on log loss, as a share of the rival's loss.

Less would hold nights for the luck of selection, and let models grow stale; more would publish worse models.
"""
_MARGIN_OF_GAIN = 0.05
"""The margin on log loss, as a share of the rival's gain over the constant, with the same trade-off.

The larger of the two margins applies.
"""
_MAX_CALIBRATION_RATIO = 1.25
"""The factor by which predicted over observed odds may be off. Lower flags ordinary drift; higher misprices bids."""
_FALSE_ALARM_RATE = 0.002
"""The false-alarm probability of the calibration test, overall and again for all segments together.

Higher holds nights by chance; lower needs more positives to see a fault.
"""
_MAX_FIRST_CALIBRATION_RATIO = 1.5
"""The factor by which a first model's odds may be off.

Nothing then shows how far the newest day is out by itself, so lower would hold sound models; higher misprices bids.
"""
MAX_REFIT_MISCALIBRATION = 1.25
"""The factor by which a night's refit may move further from calibrated on rows that it has learned.

Lower holds sound nights, to which the newest day is only one of many; higher lets a broken refit through.
"""
MAX_UPDATE_MISCALIBRATION = 1.07
"""The factor by which an update may move further from calibrated on its new rows, with the same trade-off.

It is tighter than a night's, since an update fits only those rows.
"""
_MAX_HOURLY_MISCALIBRATION = 1.15
"""The same factor for a day's hourly updates together, besides one standard error.

They follow the latest hours more than the day's first, so it is wider than for one update of the whole day.
"""
_NEWEST_SIGMAS = 2.0
"""The standard errors by which an hour's rate must differ for an update to follow it, away from its day's.

Fewer let chance excuse a broken trainer; more hold updates when the rate moves with the time of day.
"""
_READ_BACK_TOLERANCE = 1e-6
"""The relative error allowed in the stored version's probabilities. Lower trips on rounding; higher hides bugs."""


def check_weights(model: Model) -> Iterator[Finding]:
    """Yield a finding if any of the model's weights, its intercept or its vectors isn't finite."""
    vectors = [embedding.vectors for term in model.low_rank for embedding in term.embeddings]
    numbers = np.concatenate([model.weights.values, [model.weights.intercept], *vectors], axis=None)
    if faulty := np.count_nonzero(~np.isfinite(numbers)):
        yield Finding(check="weights", evidence=f"weights: {faulty:,} are not finite; none may be")


def check_loss(holdout: Predictions, name: str, rival: str, check: Check, rival_shown: str) -> Iterator[Finding]:
    """Yield a finding if model `name` has a clearly higher log loss on the holdout than model `rival`.

    The margin grows with what the rival gains over the constant, since that is what bidders would lose. `check` is the
    finding's check, and `rival_shown` names the rival in its message.
    """
    if holdout.sum(lambda piece: piece.shard.count_where(piece.shard.labels)) < POSITIVES_TO_COMPARE:
        return
    rival_loss = log_loss(holdout, rival)
    margin = max(_MARGIN_OF_LOSS * rival_loss, _MARGIN_OF_GAIN * (log_loss(holdout, CONSTANT) - rival_loss))
    difference = paired_difference(holdout, name, rival)
    low, high = difference.interval(_SIGMAS)
    if low > margin:
        yield Finding(
            check=check,
            evidence=f"worse than {rival_shown}: log loss {rival_loss + difference.mean:.5f} against "
            f"{rival_loss:.5f}, higher by {low:.5f} to {high:.5f}; the limit is {margin:.5f}",
            measured=difference.mean,
        )


def check_calibration(
    holdout: Predictions, name: str, segments: Sequence[Segment], control: str | None = None
) -> Iterator[Finding]:
    """Yield findings where model `name` is clearly miscalibrated: overall, or in a segment against the other rows.

    Given a `control` model, only miscalibration beyond the control's counts.
    """
    ratios, errors = _log_ratios(holdout, name, segments)
    margins = np.log(_MAX_CALIBRATION_RATIO) + (
        np.abs(_log_ratios(holdout, control, segments)[0]) if control else 0 * ratios
    )
    chances = np.array([_FALSE_ALARM_RATE, *[_FALSE_ALARM_RATE / max(len(segments), 1)] * len(segments)])
    half_widths = -ndtri(chances / 2) * errors
    for index, segment in worst_first(np.abs(ratios) - half_widths - margins, segments):
        yield _calibration_finding(segment, ratios[index], half_widths[index], margins[index])


def check_refit_calibration(holdout: Predictions) -> Iterator[Finding]:
    """Yield a finding if the refit is clearly miscalibrated overall, where no incumbent can show that.

    The refit has seen the holdout, so what it gets wrong there is its own fault.
    """
    [ratio], [error] = _log_ratios(holdout, REFIT, [])
    if abs(ratio) - (half_width := -ndtri(_FALSE_ALARM_RATE / 2) * error) > (
        margin := np.log(_MAX_FIRST_CALIBRATION_RATIO)
    ):
        yield _calibration_finding(None, ratio, half_width, margin)


def check_refit(
    fitted: Predictions, before: str, before_shown: str, drift: float, segments: Sequence[Segment] = ()
) -> Iterator[Finding]:
    """Yield findings if the refit has a worse log loss or calibration than model `before`, on the `fitted` rows.

    The refit has learned these rows and `before` hasn't, so it should move only towards their labels. `drift` is the
    factor by which its odds may move further from calibrated, and `before_shown` names `before` in messages.
    """
    yield from check_loss(fitted, REFIT, before, "refit", f"{before_shown}, on rows that the refit has learned")
    (earlier, errors), (refit, _) = (_log_ratios(fitted, name, segments) for name in (before, REFIT))
    # Both models are scored on the same labels, so a third of a standard error is enough for chance.
    allowed = np.log(drift) + errors / 3
    excess = np.maximum(refit - np.maximum(earlier, 0), np.minimum(earlier, 0) - refit) - allowed
    yield from _disagreement(excess, np.array([earlier, refit, allowed]), segments, before_shown)


def check_hourly_update(
    day: Predictions, newest: Predictions, incumbent_shown: str, segments: Sequence[Segment]
) -> Iterator[Finding]:
    """Yield findings as `check_refit` does, for a day's hourly updates together, lest a fault pass in small steps.

    The incumbent is the version that the updates began from, and `day` has all the rows since. A rate may move with the
    time of day, so the refit may follow what its `newest` rows clearly show, and stay as far out as its parent was.
    """
    shown = f"{incumbent_shown}, on rows that the refit has learned"
    yield from check_loss(recalibrated(day), REFIT, INCUMBENT, "refit", shown)
    (earlier, errors), (parent, _), (refit, _) = (_log_ratios(day, n, segments) for n in (INCUMBENT, PARENT, REFIT))
    lately, lately_errors = _log_ratios(newest, INCUMBENT, segments)
    followed = earlier - np.where(np.abs(lately) > _NEWEST_SIGMAS * lately_errors, lately, 0)
    allowed = np.log(_MAX_HOURLY_MISCALIBRATION) + errors
    targets = np.array([earlier, followed, 0 * earlier])
    high, low = np.maximum(targets.max(axis=0) + allowed, parent), np.minimum(targets.min(axis=0) - allowed, parent)
    excess = np.maximum(refit - high, low - refit)
    yield from _disagreement(excess, np.array([earlier, refit, allowed]), segments, incumbent_shown)


def _disagreement(excess: Floats, figures: Floats, segments: Sequence[Segment], before_shown: str) -> Iterator[Finding]:
    """Yield a finding for where the refit has moved furthest beyond its limit, if it has anywhere.

    `figures` has, by segment, the log ratio before, the refit's, and how much further from calibrated it may be.
    """
    for index, segment in worst_first(excess, segments)[:1]:
        ratio_before, ratio_after, limit = np.exp(figures[:, index])
        yield Finding(
            check="refit",
            evidence=f"the refit disagrees with {before_shown}{f' where {segment}' if segment else ''}: predicted over "
            f"observed odds went from {ratio_before:.2f} to {ratio_after:.2f}; they may move a factor of "
            f"{limit:.2f} further from 1",
            measured=ratio_after,
        )


def check_read_back(scorer: Scorer, model: Model, raw_sample: pa.Table) -> Iterator[Finding]:
    """Yield a finding if any of the stored version's scoring calls disagrees with the trainer's model on raw rows."""
    encoded = encode_columns(model.inputs, raw_sample)
    expected, requests = probabilities(model.scores(encoded, len(raw_sample))), as_rows(raw_sample)
    scored = [
        scorer.score_batch(raw_sample),
        [scorer.score(request) for request in requests],
        scorer.rank({}, requests),
    ]
    error = np.max(np.abs(np.array(scored) / expected - 1), initial=0)
    if not error <= _READ_BACK_TOLERANCE:
        evidence = f"the stored version's scores differ from the trainer's by {error:.1e}"
        yield Finding(check="read_back", evidence=f"read back: {evidence}; the limit is {_READ_BACK_TOLERANCE}")


def _log_ratios(predictions: Predictions, name: str, segments: Sequence[Segment]) -> tuple[Floats, Floats]:
    """Return the log of predicted over observed odds, and its standard error: overall, then each segment less the rest.

    The ratio is taken on the rows as they were sampled. Scaled up to traffic, a few negatives would decide it.
    """

    def terms(piece: PredictedRows) -> Floats:
        labels, predicted = piece.shard.labels, expit(piece.scores[name] + piece.shard.offsets)
        return np.array([labels, 1.0 - labels, predicted, 1 - predicted]) * piece.shard.counts

    def log_ratio(totals: Floats) -> tuple[Floats, Floats]:
        positives, negatives, predicted, others = np.maximum(totals, 0).T + 0.5
        # The variance that the counts would have halfway between the two, so that none observed still counts.
        variance = 1 / np.sqrt(positives * predicted) + 1 / np.sqrt(negatives * others)
        return np.log(predicted / others * negatives / positives), variance

    totals = sum_by_segment(predictions, terms, segments)
    (ratios, variances), (rest, rest_variances) = log_ratio(totals), log_ratio(totals[0] - totals[1:])
    return ratios - np.append(0, rest), np.sqrt(variances + np.append(0, rest_variances))


def _calibration_finding(segment: Segment | None, ratio: float, half_width: float, margin: float) -> Finding:
    """Return the finding for miscalibration in a segment, or overall if there is none. The figures are logs of odds."""
    figures = np.exp([ratio, ratio - half_width, ratio + half_width, -margin, margin])
    measured = "{:.2f} ({:.2f} to {:.2f}); the limits are {:.2f} and {:.2f}".format(*figures)
    if not segment:
        evidence = f"calibration: predicted over observed odds are {measured}"
        return Finding(check="calibration", evidence=evidence, measured=figures[0])
    evidence = f"calibration where {segment}: predicted over observed odds, relative to the other rows, are {measured}"
    column, level, _ = segment
    return Finding(check="segment", evidence=evidence, column=column.name, level=level, measured=figures[0])
