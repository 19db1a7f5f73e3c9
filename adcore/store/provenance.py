"""The manifest's `training` and `metrics`: how a version was made, and how it did on its holdout.

Scoring needs none of it, so every field has a default, and a manifest that lacks one still opens.
"""

import datetime

from pydantic import BaseModel


class TrainingDay(BaseModel, frozen=True):
    """The counts of one log day that a version was trained on."""

    date: datetime.date
    rows: int
    positives: int
    negative_rate: float
    content: str = ""


class SelectionRound(BaseModel, frozen=True):
    """One round of conjunction selection: the winner, its selection score (`gain`) and the score that it `needed`."""

    winner: tuple[str, ...]
    gain: float
    needed: float
    runners_up: dict[str, float] = {}


class RecordedShares(BaseModel, frozen=True):
    """The shares of the traffic in which an input had no value, and one that the model had no weight for."""

    missing: float | None = None
    unknown: float | None = None


class Training(BaseModel, frozen=True):
    """How a version was trained: its days, its settings, and what selection chose and dropped."""

    slots: int = 0
    days: list[TrainingDay] = []
    learned: dict[datetime.date, int | None] = {}
    """The latest days that the version or its ancestors learned from, with their positives if they were whole."""
    cutoff: int | None = None
    """The instant from which rows are new to the version. Where it is absent, `trained_until` says the same."""
    settings: str = ""
    """A digest of the settings that an update can't change."""
    sql: str | None = None
    """A digest of the logs.sql that its rows were read through."""
    events: str | None = None
    """A digest of where the label's events were read from."""
    left_out: list[str] = []
    """The incidents whose rows the version didn't learn from."""
    left_out_scopes: list[tuple[int, int, str | None, int | None]] | None = None
    """Those incidents' scopes at the time. They may grow while their day is in progress."""
    hours: dict[int, tuple[int, int]] | None = None
    """The rows and positives learned in each hour of the last two days, by the hour's start."""
    base: str | None = None
    """For an hourly update, its nearest ancestor that isn't one."""
    day_parent: str | None = None
    """For an hourly update, the ancestor from which its day's updates began."""
    changes: list[int] = []
    """The instants at which the accepted changes that the version follows began or ended."""
    accepted: list[str] | None = None
    """The ids of the incidents behind `changes`."""
    bits: int = 0
    l2: dict[str, float] = {}
    selection: list[SelectionRound] = []
    dropped: dict[str, str] = {}
    discount: float = 1.0
    drift: float | None = None
    own_drifts: dict[str, float] = {}
    """For an hourly update, the features that drift at another rate than `drift`."""
    drift_evidence: dict[str, list[float]] = {}
    """For an hourly update, the nats by which recent hours favour each of a feature's possible drifts."""
    past: list[str] = []
    """The columns whose levels' past is folded into the weights."""
    training_only: list[str] = []
    """The columns that were fitted and then averaged out."""
    low_rank: dict[str, float] = {}
    """The nats that each low-rank term gained on the reference rows, if this run selected it."""
    agreed_format: int = 1
    """The newest format that bidders had agreed to. A night without a low-rank term passes it on to the next."""
    outliers: list[str] = []
    """The new levels that this run found too unusual for their column's λ, as "column = 'value'"."""

    @property
    def dropped_features(self) -> list[str]:
        """The names in `dropped`, without the factors of a past, which are adcore's own idea."""
        return [name for name in self.dropped if not name.endswith(("/age", "/share"))]


class Measures(BaseModel, frozen=True):
    """One model's metrics on some rows, with those of the best constant and the model's gain over it."""

    rows: int = 0
    positives: int = 0
    log_loss: float | None = None
    rmse: float | None = None
    auroc: float | None = None
    auprc: float | None = None
    predicted_over_observed: float | None = None
    constant: dict[str, float] = {}
    gain: dict[str, float | None] = {}


class CurvePoint(BaseModel, frozen=True):
    """The observed and predicted rates of the best-scored `share` of requests, and the threshold that buys them."""

    share: float
    threshold: float
    rate: float
    predicted: float


class AgainstConstant(BaseModel, frozen=True):
    """The constant model's log loss on the holdout, and the interval of the candidate's paired difference from it."""

    log_loss: float
    difference: tuple[float, float]


class AgainstIncumbent(BaseModel, frozen=True):
    """The candidate's comparison with the incumbent, on the holdout rows that the incumbent never saw."""

    version: str
    rows: int
    log_loss: float
    difference: tuple[float, float]
    candidate: Measures | None = None
    incumbent: Measures | None = None


class NotCompared(BaseModel, frozen=True):
    """The reason why the candidate wasn't compared with an incumbent."""

    not_compared: str


class LevelGroupMetrics(BaseModel, frozen=True):
    """The share, worth and calibration of the holdout rows whose level of a column is of some age, rare or common."""

    column: str
    levels: str
    share: float
    """The group's share of the traffic."""
    odds: float
    """The factor by which their past multiplies these rows' odds, against the average row's."""
    positives: int
    predicted_over_observed: float | None


class HoldoutMetrics(Measures, frozen=True):
    """The candidate's metrics on the holdout, with its curve of rate against volume and the gate's comparisons."""

    curve: list[CurvePoint] = []
    level_groups: list[LevelGroupMetrics] = []
    against_constant: AgainstConstant | None = None
    against_incumbent: AgainstIncumbent | NotCompared | None = None
    input_shares: dict[str, RecordedShares] = {}
    """By input. For an update, they are its parent's on the new rows."""
