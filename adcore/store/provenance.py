"""The manifest's `training` and `metrics`: how a version was made, and how it did on its holdout.

Scoring needs none of it, so every field has a default, and a manifest that lacks one still opens.
"""

import datetime

from pydantic import BaseModel


class TrainingDay(BaseModel, frozen=True):
    date: datetime.date
    rows: int
    positives: int
    negative_rate: float
    content: str = ""


class SelectionRound(BaseModel, frozen=True):
    winner: tuple[str, ...]
    gain: float
    needed: float
    runners_up: dict[str, float] = {}


class Training(BaseModel, frozen=True):
    slots: int = 0
    days: list[TrainingDay] = []
    learned: dict[datetime.date, int | None] = {}
    """The latest days that it or its ancestors learned from, with their positives if they were whole."""
    cutoff: int | None = None
    """Rows from this instant on are new to it. Where it is absent, `trained_until` says the same."""
    settings: str = ""
    """A digest of the settings that an update can't change."""
    events: str | None = None
    """A digest of where its label's events were read from."""
    left_out: list[str] = []
    """The incidents whose rows it didn't learn from."""
    changes: list[int] = []
    """The instants at which the lasting changes that it follows began or ended."""
    accepted: list[str] | None = None
    """The incidents that those changes were."""
    bits: int = 0
    l2: dict[str, float] = {}
    selection: list[SelectionRound] = []
    dropped: dict[str, str] = {}
    discount: float = 1.0
    drift: float | None = None


class Measures(BaseModel, frozen=True):
    """One model on some rows."""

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
    share: float
    threshold: float
    rate: float
    predicted: float


class AgainstConstant(BaseModel, frozen=True):
    log_loss: float
    difference: tuple[float, float]


class AgainstIncumbent(BaseModel, frozen=True):
    """On the holdout rows that the incumbent never saw."""

    version: str
    rows: int
    log_loss: float
    difference: tuple[float, float]
    candidate: Measures | None = None
    incumbent: Measures | None = None


class NotCompared(BaseModel, frozen=True):
    not_compared: str


class HoldoutMetrics(Measures, frozen=True):
    curve: list[CurvePoint] = []
    against_constant: AgainstConstant | None = None
    against_incumbent: AgainstIncumbent | NotCompared | None = None
