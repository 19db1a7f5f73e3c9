"""The stretch of time that a model is judged on, and what to compare it with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from adcore.checks.calibration import check_calibration, find_segments
from adcore.checks.gate import CANDIDATE
from adcore.days.day import Day
from adcore.evaluation.predictions import Predictions, by_model, levelled
from adcore.logs.calendar import DAY_LENGTH, HOUR_LENGTH
from adcore.model.model import Model
from adcore.night.tonight import Tonight
from adcore.rows.cuts import between
from adcore.rows.shard import Shard
from adcore.store.records import Finding

_MOST_OF_A_DAY = 18 * HOUR_LENGTH


@dataclass(frozen=True)
class Period:
    """The time from a start to the end of the good days."""

    good: Sequence[Day]
    start: int

    @property
    def days(self) -> list[Day]:
        return [day for day in self.good if day.stop > self.start]

    @cached_property
    def past(self) -> list[Shard]:
        return self._rows(0, self.start) or [day.shard for day in self.good]

    @cached_property
    def same_hours(self) -> list[list[Shard]]:
        """For a period that is only part of a day, that part of the earlier days."""
        start, stop = self.start, self.good[-1].stop
        shifts = range(len(self.good) * DAY_LENGTH, 0, -DAY_LENGTH) if stop - start < _MOST_OF_A_DAY else ()
        return [rows for back in shifts if (rows := self._rows(start - back, stop - back))]

    def comparable(self, predictions: Predictions) -> Predictions:
        """A few hours have a rate of their own. Calibration allows for that, and losses are compared without it."""
        return levelled(predictions) if self.same_hours else predictions

    def check_calibration(self, tonight: Tonight, predictions: Predictions, model: Model) -> Iterator[Finding]:
        segments = find_segments(tonight.inputs.columns, self.days, self.good[: len(self.past)])
        past = [[shard] for shard in self.past]
        return check_calibration(predictions, CANDIDATE, by_model(model), past, self.same_hours, segments)

    def _rows(self, start: int, stop: int) -> list[Shard]:
        return between((day.shard for day in self.good if day.start < stop and day.stop > start), start, stop)
