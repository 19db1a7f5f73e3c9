"""Checks on a day's labels: their rate in any run of hours, and whether a model still predicts them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.special import expit, pdtr, pdtrc

from adcore.checks.hours import describe_run, over_runs
from adcore.compiled import Floats
from adcore.days.day import HOURS, Day
from adcore.evaluation.predictions import Predicted, by_model, predict
from adcore.logs.calendar import HOUR_LENGTH, Calendar
from adcore.model.model import Model
from adcore.rows.cuts import thinned
from adcore.rows.sums import rows_of
from adcore.store.records import Finding

_RATE_CHANGE = 1.5
_BEYOND_THE_PAST = 1.15
_CHANCE = 1e-4
_PRIOR_POSITIVES = 30
_LEAST_LIFT = 0.5
_SIGMAS = 3.5
_ENOUGH_ROWS = 50_000


def check_rate(day: Day, baseline: Sequence[Day], calendar: Calendar, model: Model | None = None) -> Iterator[Finding]:
    """Against the rate of earlier days at the same hours or, given a model, against its predictions."""
    exposure: Callable[[Day], Floats] = (lambda each: _predicted(model, each)) if model else _traffic
    exposures = np.array([exposure(past) for past in baseline])
    positives = np.array([past.hourly_positives for past in baseline], float)
    overall = (positives.sum() + 0.5) / exposures.sum()
    rates = overall * (positives.sum(axis=0) + _PRIOR_POSITIVES) / (overall * exposures.sum(axis=0) + _PRIOR_POSITIVES)
    past = (over_runs(positives) + _PRIOR_POSITIVES) / (over_runs(exposures * rates) + _PRIOR_POSITIVES)
    margin = np.maximum(_RATE_CHANGE, _BEYOND_THE_PAST * np.maximum(past, 1 / past).max(axis=0))

    observed, expected = over_runs(np.array(day.hourly_positives, float)), over_runs(exposure(day) * rates)
    spikes = np.where(observed > 0, pdtrc(np.maximum(observed - 1, 0), expected * margin + 1), 1)
    beyond = np.minimum(pdtr(observed, expected / margin), spikes) < _CHANCE
    if beyond.any():
        surprise = np.abs(np.sqrt(observed) - np.sqrt(expected))
        run = int(np.argmax(np.where(beyond, surprise, -1)))
        change = "stop" if not observed[run] else "fall" if observed[run] < expected[run] else "spike"
        yield Finding(
            check="labels",
            evidence=f"labels {change}: {observed[run]:,.0f} positives {describe_run(run, day, calendar)}, where "
            f"the traffic predicts {expected[run]:,.0f}; the limit is a factor of {margin[run]:.2f}",
        )


def check_lift(day: Day, model: Model) -> Iterator[Finding]:
    """Labels should rise with the score as steeply as the model predicts. Shuffled ones don't rise at all."""

    def sums(part: Predicted) -> Floats:
        s, y = part.scores[""] + part.shard.offsets, part.shard.labels
        p = expit(s)
        return np.array([np.sum(term) for term in (np.ones_like(s), s, y, y * s, p, p * s, p * s * s)])

    rows, s, y, ys, p, ps, pss = predict(rows_of([thinned(day.shard, _ENOUGH_ROWS)]), {"": by_model(model)}).sum(sums)
    mean = s / rows
    promised = (ps - p * mean) / p
    if y and promised > 1e-3:
        lift = (ys - y * mean) / y / promised
        error = ((pss - 2 * mean * ps + mean * mean * p) / p / y) ** 0.5 / promised
        if lift + _SIGMAS * error < _LEAST_LIFT:
            yield Finding(
                check="lift",
                evidence=f"lift collapses: the last good model finds {max(lift, 0):.0%} of the lift that it "
                f"predicts; the limit is {_LEAST_LIFT:.0%}",
            )


def _traffic(day: Day) -> Floats:
    return np.add(day.hourly_positives, day.hourly_negatives)


def _predicted(model: Model, day: Day) -> Floats:
    def sums(part: Predicted) -> Floats:
        hours = (part.shard.times - start) // HOUR_LENGTH
        return np.bincount(hours, part.shard.weights * expit(part.scores[""]), HOURS).astype(float)

    start = day.start
    return predict(rows_of([day.shard]), {"": by_model(model)}).sum(sums)
