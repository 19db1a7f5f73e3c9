"""The gate's tests on a model. Each holds only when a whole interval lies beyond a margin that matters."""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from adcore.evaluation.metrics import log_loss, measure, paired
from adcore.evaluation.predictions import Predictions
from adcore.model.model import Model, probabilities
from adcore.serving.batches import encode_columns
from adcore.serving.ranking import as_rows
from adcore.serving.scorer import Scorer
from adcore.store.records import Check, Finding

CANDIDATE, CONSTANT, INCUMBENT, REFIT = "candidate", "constant", "incumbent", "refit"
POSITIVES_TO_COMPARE = 5
"""With fewer, an interval looks narrow only because the rows that would widen it are missing."""

_SIGMAS = 2.5
_SHARE_OF_LOSS = 0.001
_SHARE_OF_GAIN = 0.05
_REFIT_DRIFT = 1.1
_READ_BACK_TOLERANCE = 1e-6


def check_weights(model: Model) -> Iterator[Finding]:
    if faulty := np.count_nonzero(~np.isfinite(np.append(model.weights.values, model.weights.intercept))):
        yield Finding(check="weights", evidence=f"weights: {faulty:,} are not finite; none may be")


def check_loss(holdout: Predictions, name: str, rival: str, check: Check, rival_shown: str) -> Iterator[Finding]:
    """The margin is a share of what the rival gains over the constant, since that is what bidders would lose."""
    if holdout.sum(lambda part: int(part.shard.labels.sum())) < POSITIVES_TO_COMPARE:
        return
    rivals = log_loss(holdout, rival)
    margin = max(_SHARE_OF_LOSS * rivals, _SHARE_OF_GAIN * (log_loss(holdout, CONSTANT) - rivals))
    difference = paired(holdout, name, rival)
    low, high = difference.interval(_SIGMAS)
    if low > margin:
        yield Finding(
            check=check,
            evidence=f"worse than {rival_shown}: log loss {rivals + difference.mean:.5f} against {rivals:.5f}, higher "
            f"by {low:.5f} to {high:.5f}; the limit is {margin:.5f}",
        )


def check_refit(holdout: Predictions) -> Iterator[Finding]:
    """The refit has seen the holdout. It may move towards those labels, and in no other way."""
    yield from check_loss(holdout, REFIT, CANDIDATE, "refit", "the model that was judged, after the refit")
    judged, refit = (measure(holdout, name).predicted_over_observed for name in (CANDIDATE, REFIT))
    if judged and refit and not min(judged, 1) / _REFIT_DRIFT <= refit <= max(judged, 1) * _REFIT_DRIFT:
        yield Finding(
            check="refit",
            evidence=f"the refit disagrees with the model that was judged: predicted over observed went from "
            f"{judged:.2f} to {refit:.2f}; it may move away from 1 by a factor of {_REFIT_DRIFT}",
        )


def check_inputs(needed: Collection[str], sent: Collection[str], live: str) -> Iterator[Finding]:
    for name in needed:
        if name not in sent:
            evidence = f"new input: the model needs {name!r}, which the live version {live} doesn't"
            yield Finding(check="inputs", column=name, evidence=evidence)


def check_read_back(scorer: Scorer, model: Model, probe: pa.Table) -> Iterator[Finding]:
    """The stored version, through each of the scorer's calls, against the model in the trainer's memory."""
    encoded = encode_columns(model.inputs, probe)
    expected, requests = probabilities(model.scores(encoded, len(probe))), as_rows(probe)
    scored = [scorer.score_batch(probe), [scorer.score(request) for request in requests], scorer.rank({}, requests)]
    error = np.max(np.abs(np.array(scored) / expected - 1), initial=0)
    if not error <= _READ_BACK_TOLERANCE:
        evidence = f"the stored version's scores differ from the trainer's by {error:.1e}"
        yield Finding(check="read_back", evidence=f"read back: {evidence}; the limit is {_READ_BACK_TOLERANCE}")
