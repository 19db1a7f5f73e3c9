"""How quickly ads come and go, and what that costs a model that isn't retrained.

A level is steady if it has enough rows a day to show when it began and ended. It is launched if it is steady and began
after the first day.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import takewhile

import numpy as np

from adcore.compiled import Floats
from adcore.days.day import Day
from adcore.errors import StoreError
from adcore.evaluation.metrics import Estimate, log_loss
from adcore.evaluation.paired import paired_difference
from adcore.evaluation.predictions import model_predictor, predict
from adcore.features.inputs import Inputs
from adcore.logs.calendar import DAY
from adcore.night.predecessors import StoredModel
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import rows_between, systematic_sample
from adcore.store.records import log_day
from adcore.store.store import Store

_STEADY_ROWS_A_DAY = 10
"""The mean daily rows of a steady level. Lower takes chance absences for endings; higher leaves few levels."""
_MIN_LAUNCHES = 5
"""The launched levels needed for a survival curve. Fewer give a noisy curve; more leave small logs without one."""
_AGES = (1, 2, 4, 7, 14, 28)
"""The model ages to compare, in days. Each costs loading and scoring a version."""
_SAMPLE_ROWS = 100_000
"""The rows on which each earlier version is scored. More narrow the intervals, but slow the report."""


@dataclass(frozen=True)
class Turnover:
    """How quickly one column's levels appear and disappear."""

    column: str
    new: dict[date, float]
    """The share of each day's rows whose level no earlier day had."""
    launched: float
    """The share of all rows on steady levels that began after the first day."""
    running: Floats
    """The share of launched levels that last for more than 1, 2, ... days. Empty if there are too few of them."""


def turnover(column: str, days: Sequence[Day]) -> Turnover:
    """Measure how much of a column's traffic is on new levels, and how long its levels last, over these days."""
    tables = [day.tables[column] for day in days]
    rows = np.concatenate([table.rows for table in tables])
    indices = np.repeat(np.arange(len(days)), [len(table.rows) for table in tables])
    _, firsts, levels = np.unique(np.concatenate([table.levels for table in tables]), True, True)
    first, last = indices[firsts], np.empty(len(firsts), int)
    last[levels] = indices  # the last write wins
    old = np.bincount(indices, rows * (first[levels] < indices), len(days))
    new = {day.date: float(1 - old[at] / max(day.rows, tables[at].rows.sum())) for at, day in enumerate(days) if at}

    # A rare level is often absent for a day, so only steady ones show when they began and ended.
    dates, traffic = np.array([day.date.toordinal() for day in days]), np.bincount(levels, rows)
    lives = dates[last] - dates[first] + 1
    launched = (first > 0) & (traffic >= _STEADY_ROWS_A_DAY * lives)
    running = (
        _survival(lives[launched], last[launched] < len(days) - 1) if launched.sum() >= _MIN_LAUNCHES else np.empty(0)
    )
    return Turnover(column, new, float(traffic[launched].sum() / rows.sum()), running)


def _survival(lives: np.ndarray, ended: np.ndarray) -> Floats:
    """Return the Kaplan-Meier estimate of the share of levels that last for more than 1, 2, ... days.

    A level that hasn't `ended` is censored: whether it outlives the last day is unknown.
    """
    endings = np.bincount(lives[ended], minlength=lives.max() + 1)
    at_risk = np.cumsum(np.bincount(lives - ~ended, minlength=lives.max() + 1)[::-1])[::-1]
    return np.cumprod(1 - endings[1:][at_risk[1:] > 0] / at_risk[1:][at_risk[1:] > 0])


def loss_by_age(store: Store, inputs: Inputs, day: Day, shard: Shard) -> dict[int, Estimate]:
    """Return, by age in days, the share by which earlier versions' loss on a day's rows exceeds the youngest's."""
    recent = takewhile(lambda version: log_day(version) >= day.date - max(_AGES) * DAY, store.trusted_before(day.date))
    by_age = {(day.date - log_day(version)).days: version for version in reversed(list(recent))}
    versions = {}
    for age in sorted({min(by_age, key=lambda age: abs(age - wanted)) for wanted in _AGES} if by_age else ()):
        with suppress(StoreError):
            artifact = store.artifact(by_age[age])
            if (earlier := StoredModel(artifact.manifest, artifact.model())).can_score(inputs):
                versions[age] = earlier
    if len(versions) < 2 or not (unseen := rows_between([shard], versions[min(versions)].manifest.cutoff)):
        return {}
    predictors = {str(age): model_predictor(stored.model) for age, stored in versions.items()}
    rows, youngest = predict(rows_of([systematic_sample(unseen[0], _SAMPLE_ROWS)]), predictors), str(min(versions))
    loss = log_loss(rows, youngest)
    return {age: Estimate(*np.divide(paired_difference(rows, str(age), youngest), loss).tolist()) for age in versions}
