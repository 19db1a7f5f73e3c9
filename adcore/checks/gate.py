"""Is the new model as good as what bidders have? Each test holds only when a whole interval lies beyond its margin."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.special import expit, ndtri

from adcore.checks.segments import Segment, sum_by_segment, worst_first
from adcore.compiled import Floats
from adcore.evaluation.metrics import log_loss, paired_difference
from adcore.evaluation.predictions import PredictedRows, Predictions
from adcore.model.model import Model, probabilities
from adcore.serving.batches import encode_columns
from adcore.serving.ranking import as_rows
from adcore.serving.scorer import Scorer
from adcore.store.findings import Check, Finding

CANDIDATE, CONSTANT, INCUMBENT, REFIT = "candidate", "constant", "incumbent", "refit"
POSITIVES_TO_COMPARE = 5
"""With fewer, an interval looks narrow only because the rows that would widen it are missing."""

_SIGMAS = 2.5
_SHARE_OF_LOSS, _SHARE_OF_GAIN = 0.002, 0.05
"""What a model may lose to its rival. Less would hold nights for the luck of selection, and let models grow stale."""
_MISCALIBRATED, _CHANCE = 1.25, 0.002
_WITHOUT_INCUMBENT = 1.5
"""Nothing then shows how far the newest day is out by itself, so a first model gets a wider margin."""
REFIT_DRIFT, UPDATE_DRIFT = 1.25, 1.07
"""How far a fit may move away from rows that it has learned. To a full night the newest day is only one of many."""
_READ_BACK_TOLERANCE = 1e-6


def check_weights(model: Model) -> Iterator[Finding]:
    if faulty := np.count_nonzero(~np.isfinite(np.append(model.weights.values, model.weights.intercept))):
        yield Finding(check="weights", evidence=f"weights: {faulty:,} are not finite; none may be")


def check_loss(holdout: Predictions, name: str, rival: str, check: Check, rival_shown: str) -> Iterator[Finding]:
    """The margin is a share of what the rival gains over the constant, since that is what bidders would lose."""
    if holdout.sum(lambda part: part.shard.count_where(part.shard.labels)) < POSITIVES_TO_COMPARE:
        return
    rivals = log_loss(holdout, rival)
    margin = max(_SHARE_OF_LOSS * rivals, _SHARE_OF_GAIN * (log_loss(holdout, CONSTANT) - rivals))
    difference = paired_difference(holdout, name, rival)
    low, high = difference.interval(_SIGMAS)
    if low > margin:
        yield Finding(
            check=check,
            evidence=f"worse than {rival_shown}: log loss {rivals + difference.mean:.5f} against {rivals:.5f}, higher "
            f"by {low:.5f} to {high:.5f}; the limit is {margin:.5f}",
            measured=difference.mean,
        )


def check_calibration(
    holdout: Predictions, name: str, segments: Sequence[Segment], control: str | None = None
) -> Iterator[Finding]:
    """Find where predictions don't add up to the positives: overall, and in each segment against the other rows.

    Given a control, only what the model is further out than that one counts.
    """
    ratios, errors = _log_ratios(holdout, name, segments)
    margins = np.log(_MISCALIBRATED) + (np.abs(_log_ratios(holdout, control, segments)[0]) if control else 0 * ratios)
    chances = np.array([_CHANCE, *[_CHANCE / max(len(segments), 1)] * len(segments)])
    half_widths = -ndtri(chances / 2) * errors
    for at, segment in worst_first(np.abs(ratios) - half_widths - margins, segments):
        yield _miscalibrated(segment, ratios[at], half_widths[at], margins[at])


def check_first_calibration(holdout: Predictions) -> Iterator[Finding]:
    """With no incumbent, judge the refit: it has seen the holdout, so what it gets wrong is its own fault."""
    [ratio], [error] = _log_ratios(holdout, REFIT, [])
    if abs(ratio) - (half_width := -ndtri(_CHANCE / 2) * error) > (margin := np.log(_WITHOUT_INCUMBENT)):
        yield _miscalibrated(None, ratio, half_width, margin)


def check_refit(
    fitted: Predictions, before: str, before_shown: str, drift: float, segments: Sequence[Segment] = ()
) -> Iterator[Finding]:
    """The refit has seen these rows, and the model before it hasn't. It may move only towards their labels."""
    yield from check_loss(fitted, REFIT, before, "refit", f"{before_shown}, on rows that the refit has learned")
    (earlier, errors), (refit, _) = (_log_ratios(fitted, name, segments) for name in (before, REFIT))
    allowed = np.log(drift) + errors / 3
    excess = np.maximum(refit - np.maximum(earlier, 0), np.minimum(earlier, 0) - refit) - allowed
    for at, segment in worst_first(excess, segments)[:1]:
        then, now, limit = np.exp([earlier[at], refit[at], allowed[at]])
        yield Finding(
            check="refit",
            evidence=f"the refit disagrees with {before_shown}{f' where {segment}' if segment else ''}: predicted over "
            f"observed odds went from {then:.2f} to {now:.2f}; they may move a factor of {limit:.2f} further from 1",
            measured=now,
        )


def check_read_back(scorer: Scorer, model: Model, probe: pa.Table) -> Iterator[Finding]:
    """Compare the stored version, through each of the scorer's calls, with the model in the trainer's memory."""
    encoded = encode_columns(model.inputs, probe)
    expected, requests = probabilities(model.scores(encoded, len(probe))), as_rows(probe)
    scored = [scorer.score_batch(probe), [scorer.score(request) for request in requests], scorer.rank({}, requests)]
    error = np.max(np.abs(np.array(scored) / expected - 1), initial=0)
    if not error <= _READ_BACK_TOLERANCE:
        evidence = f"the stored version's scores differ from the trainer's by {error:.1e}"
        yield Finding(check="read_back", evidence=f"read back: {evidence}; the limit is {_READ_BACK_TOLERANCE}")


def _log_ratios(predictions: Predictions, name: str, segments: Sequence[Segment]) -> tuple[Floats, Floats]:
    """Return the log of predicted over observed odds and its standard error: overall, then by segment less the rest.

    It is taken on the rows as they were sampled. Scaled up to traffic, a few negatives would decide it.
    """

    def terms(part: PredictedRows) -> Floats:
        labels, predicted = part.shard.labels, expit(part.scores[name] + part.shard.offsets)
        return np.array([labels, 1.0 - labels, predicted, 1 - predicted]) * part.shard.counts

    def log_ratio(totals: Floats) -> tuple[Floats, Floats]:
        positives, negatives, predicted, others = np.maximum(totals, 0).T + 0.5
        # The variance that the counts would have halfway between the two, so that none observed still counts.
        variance = 1 / np.sqrt(positives * predicted) + 1 / np.sqrt(negatives * others)
        return np.log(predicted / others * negatives / positives), variance

    totals = sum_by_segment(predictions, terms, segments)
    (ratios, variances), (rest, rest_variances) = log_ratio(totals), log_ratio(totals[0] - totals[1:])
    return ratios - np.append(0, rest), np.sqrt(variances + np.append(0, rest_variances))


def _miscalibrated(segment: Segment | None, ratio: float, half_width: float, margin: float) -> Finding:
    figures = np.exp([ratio, ratio - half_width, ratio + half_width, -margin, margin])
    measured = "{:.2f} ({:.2f} to {:.2f}); the limits are {:.2f} and {:.2f}".format(*figures)
    if not segment:
        evidence = f"calibration: predicted over observed odds are {measured}"
        return Finding(check="calibration", evidence=evidence, measured=figures[0])
    evidence = f"calibration where {segment}: predicted over observed odds, relative to the other rows, are {measured}"
    column, level, _ = segment
    return Finding(check="segment", evidence=evidence, column=column.name, level=level, measured=figures[0])
