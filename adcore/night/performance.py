"""How the versions that were live did on the rows that came after them. Each night records it, for the status."""

import datetime
from collections.abc import Sequence
from functools import partial
from math import log

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from adcore.checks.segments import Segment, large_segments
from adcore.days.day import Day
from adcore.evaluation.metrics import RatioSums
from adcore.evaluation.paired import POSITIVES_TO_COMPARE, PairedEvaluation
from adcore.evaluation.predictions import PredictedRows, predict
from adcore.night.plan import RunPlan
from adcore.night.timeline import ServedVersions
from adcore.night.training_data import SoundDays
from adcore.rows.shard import Shard, rows_of
from adcore.store.records import FORMAT_VERSION, Record
from adcore.store.store import Store
from adcore.tables import Interval

_FOLDER, _LIVE = "performance", "live"
_SEGMENTS_KEPT = 5
"""The segments that a day's record has. Columns overlap, so more would mostly repeat these."""


class Calibration(BaseModel, frozen=True):
    """Predicted over observed positives on some rows, with the 95% interval if there are enough positives."""

    positives: int
    predicted_over_observed: float | None
    interval: Interval | None

    @classmethod
    def of(cls, sums: RatioSums) -> "Calibration":
        """Return the calibration from the sums of predictions and labels."""
        interval = sums.log_interval() if sums.y >= POSITIVES_TO_COMPARE else None
        ratio = sums.x / sums.y if sums.y else None
        return cls(positives=round(sums.y), predicted_over_observed=ratio, interval=interval)


class SegmentCalibration(Calibration, frozen=True):
    """The calibration on the rows with one level of a column."""

    column: str
    level: str


class DayPerformance(Record):
    """How the live versions did on a day's sound rows."""

    remedy = "delete the file"

    format_version: int = FORMAT_VERSION
    date: datetime.date
    stop: int
    """The instant up to which the day's rows had their labels."""
    versions: list[str]
    were_live: bool
    """False if some rows have no live version on record, and went to the latest that hadn't seen them."""
    log_loss: float
    gain: float | None
    """The share by which the log loss is below that of the rows' own rate."""
    overall: Calibration
    worst_segments: list[SegmentCalibration]


def record_performance(plan: RunPlan, sound: SoundDays) -> None:
    """Measure the live versions on the newest day whose labels are final, and store the result.

    With a label window, the day before it is measured too, since the last night had only a part of that.
    """
    closed = [(day, shard) for day, shard in zip(*sound, strict=True) if not day.is_open]
    for day, shard in closed[-2 if plan.config.label.window else -1 :]:
        stored = plan.store.read(DayPerformance, key := f"{_FOLDER}/{day.date}.json")
        # A backfill sees less of its newest day than later nights did.
        if (not stored or stored.stop <= day.stop) and (measured := _measure(plan, day, shard)) and measured != stored:
            plan.store.backend.put(key, measured.encoded())


def recent_performance(store: Store, days: int) -> list[DayPerformance]:
    """Return the records of the latest days that have one, newest first."""
    dates = reversed(store.dates_in(_FOLDER)[-days:])
    return [*filter(None, (store.read(DayPerformance, f"{_FOLDER}/{day}.json") for day in dates))]


def _measure(plan: RunPlan, day: Day, shard: Shard) -> DayPerformance | None:
    """Return how the live versions did on a day's rows, or None if none was live or one reads a column that is gone."""
    served = ServedVersions.of(plan.config, day.start, day.stop)
    timeline = served.timeline
    versions = timeline.versions(day.start, day.stop)
    if not versions or not set(timeline.inputs(day.start, day.stop)) <= set(plan.inputs.columns):
        return None
    segments = large_segments(plan.inputs.columns, [day])
    paired, (overall, *by_segment) = predict(rows_of([shard]), {_LIVE: timeline.predictor(day)}).sum(
        partial(_sums, segments)
    )
    if not paired.rows:
        return None
    metrics, measured = paired.metrics(_LIVE), zip(segments, map(Calibration.of, by_segment), strict=True)
    calibrations = (SegmentCalibration(**dict(each), column=of.column.name, level=of.text) for of, each in measured)
    return DayPerformance(
        date=day.date,
        stop=day.stop,
        versions=versions,
        were_live=not served.has_fallbacks(day),
        log_loss=metrics.log_loss,
        gain=metrics.gain["log_loss"],
        overall=Calibration.of(overall),
        worst_segments=sorted(filter(lambda each: each.interval, calibrations), key=_excess)[::-1][:_SEGMENTS_KEPT],
    )


def _sums(segments: Sequence[Segment], piece: PredictedRows) -> tuple[PairedEvaluation, tuple[RatioSums, ...]]:
    """Return a piece's evaluation, and its sums for calibration: overall, and then in each segment."""
    is_scored, shard = ~np.isnan(piece.scores[_LIVE]), piece.shard
    masks = (shard.columns[segment.column.encoded_name].to_numpy() == segment.level for segment in segments)
    parts = (piece.take(np.flatnonzero(mask & is_scored)) for mask in (True, *masks))
    sums = [RatioSums.of(part.shard, expit(part.scores[_LIVE]), part.shard.labels) for part in parts]
    return PairedEvaluation.of_piece(piece.take(np.flatnonzero(is_scored)), [_LIVE]), tuple(sums)


def _excess(calibration: Calibration) -> float:
    """Return how far from 1 the nearer end of a calibration's interval is, in logs. It is negative if 1 is inside."""
    low, high = calibration.interval or (1, 1)
    return max(log(low), -log(high))
