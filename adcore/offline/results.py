"""The results of an offline evaluation, as they are in its JSON, and the sentences that sum them up."""

import datetime
from dataclasses import asdict
from typing import Any

from pydantic import BaseModel

from adcore.evaluation.paired import POSITIVES_TO_COMPARE, PairedEvaluation
from adcore.store.provenance import CurvePoint, Measures
from adcore.tables import Interval

OURS, THEIRS = "ours", "theirs"
"""The names of the two models' scores in `Predictions`."""


class Scores(Measures, frozen=True):
    """One model's metrics on some rows. The intervals are None where there are too few positives or negatives."""

    log_loss: float
    log_loss_interval: Interval | None
    predicted_over_observed_interval: Interval | None


class RivalScores(Scores, frozen=True):
    """The metrics of the model that ours is compared with."""

    log_loss_above_ours: Interval | None
    """Its log loss less ours, paired by row."""


class Result(Scores, frozen=True):
    """Our model's metrics on some rows, with any rival's on the same rows."""

    against: RivalScores | None

    @property
    def models(self) -> list[Scores]:
        """Our model's scores, and then any rival's."""
        return [self, *filter(None, [self.against])]


class DayResult(Result, frozen=True):
    """The result on one day, with the versions of our model that scored it."""

    date: datetime.date
    versions: list[str]


class GroupResult(Result, frozen=True):
    """The result on the rows with one level of a column. The level is None for all those that have no group."""

    level: str | None


class ReplayedNight(BaseModel, frozen=True):
    """How one config's night of a backtest ended."""

    config: str
    date: datetime.date
    status: str
    version: str | None = None
    reasons: list[str] = []
    warnings: list[str] = []
    conjunctions: list[list[str]] = []
    low_rank: list[list[str]] = []
    seconds: float = 0


class Evaluation(Result, frozen=True):
    """The result on all the rows, and on each day and group, with what a reader must know."""

    models_compared: list[str]
    """What our model is called, and then any rival."""
    curves: list[list[CurvePoint]]
    """For each of those, the observed and predicted rates of the best-scored shares of the requests."""
    days: list[DayResult]
    by: str | None
    groups: list[GroupResult]
    nights: list[ReplayedNight] = []
    warnings: list[str] = []
    notes: list[str] = []

    @property
    def better(self) -> str | None:
        """The name of the model whose log loss is clearly lower, if either's is."""
        low, high = (self.against and self.against.log_loss_above_ours) or (0, 0)
        return self.models_compared[0] if low > 0 else self.models_compared[1] if high < 0 else None

    @property
    def summary(self) -> str:
        """The sentence that says which model is better or, without a rival, how ours did."""
        if not self.log_loss_interval:
            return f"There is too little to tell: {self.positives:,} of the {self.rows:,} rows are positive."
        return self._comparison(self.against) if self.against else self._own_record()

    def _own_record(self) -> str:
        """Return the sentence on our model's calibration, and its gain over the best constant."""
        (low, high), gain = self.predicted_over_observed_interval or (0, 0), self.gain["log_loss"] or 0
        verdict = "too high" if low > 1 else "too low" if high < 1 else "calibrated, as far as these rows show"
        return (
            f"The predictions of {self.models_compared[0]} are {verdict}: they add up to {low:.2f} to {high:.2f} times "
            f"the positives, and their log loss is {abs(gain):.1%} {'below' if gain > 0 else 'above'} a constant's."
        )

    def _comparison(self, rival: RivalScores) -> str:
        """Return the sentence that says which model has the lower log loss, by how much, and on how many days."""
        (ours, theirs), (low, high) = self.models_compared, rival.log_loss_above_ours or (0, 0)
        if low <= 0 <= high:
            return (
                f"Neither is clearly better: the log loss of {ours} is between {high / rival.log_loss:.2%} lower and "
                f"{abs(low) / rival.log_loss:.2%} higher than that of {theirs}."
            )
        sign, winner, loser, loss = (1, ours, theirs, rival.log_loss) if low > 0 else (-1, theirs, ours, self.log_loss)
        least, most = sorted([abs(low) / loss, abs(high) / loss])
        won = sum(sign * (day.against.log_loss - day.log_loss) > 0 for day in self.days if day.against)
        days = f", and lower on {won} of {len(self.days)} days" * (len(self.days) > 1)
        return f"{winner} is better than {loser}: its log loss is {least:.2%} to {most:.2%} lower{days}."


def result_fields(paired: PairedEvaluation) -> dict[str, Any]:
    """Return the fields of a `Result`, from a paired evaluation whose baseline is our model."""
    positives = paired.metrics(OURS).positives
    is_enough = min(positives, paired.rows - positives) >= POSITIVES_TO_COMPARE

    def scores(name: str) -> dict[str, Any]:
        return asdict(paired.metrics(name)) | {
            "log_loss_interval": paired.log_loss(name).interval() if is_enough else None,
            "predicted_over_observed_interval": paired.calibration_interval(name) if is_enough else None,
        }

    if THEIRS not in paired.sums:
        return scores(OURS) | {"against": None}
    difference = paired.loss_above_baseline(THEIRS).interval() if is_enough else None
    return scores(OURS) | {"against": RivalScores(**scores(THEIRS), log_loss_above_ours=difference)}
