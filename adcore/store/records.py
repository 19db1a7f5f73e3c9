"""The JSON documents of a store. docs/format.md specifies them."""

from datetime import UTC, date, datetime
from typing import ClassVar, Literal

from pydantic import BaseModel, Field

from adcore.features.factors import TimePart
from adcore.store.findings import Finding
from adcore.store.provenance import HoldoutMetrics, Training

FORMAT_VERSION = 1
VERSION_NAME = r"^\d{4}-\d\d-\d\d-[0-9a-f]{16}$"


def now() -> datetime:
    return datetime.now(UTC)


def log_day(version: str) -> date:
    return date.fromisoformat(version[:10])


class Record(BaseModel):
    remedy: ClassVar[str] = "delete the file, and run its night again"
    """What to do when one is damaged."""

    def encoded(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


class InputRecord(BaseModel):
    name: str
    kind: Literal["category", "number", "list", "time"]
    separator: str = ""
    respell: tuple[str, ...] = ()


class FactorRecord(BaseModel):
    name: str
    input: str
    part: TimePart | None = None
    edges: tuple[float, ...] = ()


class Description(Record):
    """What a night says about its model. None of it is needed to score."""

    name: str
    version: str = Field(pattern=VERSION_NAME)
    meaning: str
    trained_until: datetime
    """The time of the newest row that it learned from."""
    created_at: datetime = Field(default_factory=now)
    parent: str | None = None
    metrics: HoldoutMetrics = HoldoutMetrics()
    thresholds: dict[str, float] = {}
    """By share of requests: the least probability that wins that share."""
    training: Training = Training()


class Manifest(Description):
    remedy = "delete the version's folder and run its night again, or roll back to another version"

    format_version: int = FORMAT_VERSION
    inputs: list[InputRecord]
    missing: tuple[str, ...]
    timezone: str
    time_format: str | None
    factors: list[FactorRecord]
    features: tuple[tuple[str, ...], ...]
    bits: int
    intercept: float
    files: dict[str, str]
    """Each other file's SHA-256."""

    @property
    def cutoff(self) -> int:
        """The instant from which rows are new to it, in microseconds since the epoch."""
        return self.training.cutoff or round(self.trained_until.timestamp() * 1e6)


class Verdict(Record):
    verdict: Literal["passed", "held", "accepted"]
    findings: list[Finding] = []
    warnings: list[Finding] = []
    """Weaknesses that keeping the live model wouldn't have mended."""
    at: datetime = Field(default_factory=now)
    by: str | None = None
    """Who accepted it."""

    @property
    def passed(self) -> bool:
        return self.verdict != "held"


class TrainingScope(BaseModel, frozen=True):
    """What a version had learned, for a record that must outlast it."""

    version: str
    cutoff: int
    accepted: list[str]
    left_out: list[str]

    @classmethod
    def of(cls, manifest: Manifest) -> "TrainingScope":
        training, cutoff = manifest.training, manifest.cutoff
        return cls(
            version=manifest.version, cutoff=cutoff, accepted=training.accepted or [], left_out=training.left_out
        )


class Move(BaseModel):
    version: str = Field(pattern=VERSION_NAME)
    action: Literal["publish", "rollback", "resume"]
    id: str
    """Lets a writer whose reply was lost recognise its own move."""
    at: datetime = Field(default_factory=now)
    between: tuple[TrainingScope, TrainingScope] | None = None
    """For a rollback: the version that was live, and the target."""


class Pointer(Record):
    remedy = "delete the file, and run the latest night again"

    format_version: int = FORMAT_VERSION
    version: str = Field(pattern=VERSION_NAME)
    revision: int = 1
    pinned: bool = False
    rolled_back: list[str] = []
    history: list[Move] = []
