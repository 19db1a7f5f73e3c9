"""The JSON documents of a store. docs/format.md specifies them."""

from datetime import UTC, date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from adcore.features.factors import TimePart

FORMAT_VERSION = 1
VERSION_NAME = r"^\d{4}-\d\d-\d\d-[0-9a-f]{16}$"


def now() -> datetime:
    return datetime.now(UTC)


def log_day(version: str) -> date:
    return date.fromisoformat(version[:10])


class Record(BaseModel):
    def encoded(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


class InputRecord(BaseModel):
    name: str
    kind: Literal["category", "number", "list", "time"]
    separator: str = ""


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
    created_at: datetime = Field(default_factory=now)
    parent: str | None = None
    metrics: dict[str, Any] = {}
    thresholds: dict[str, float] = {}
    """By share of requests: the least probability that wins that share."""
    training: dict[str, Any] = {}


class Manifest(Description):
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


Check = Literal[
    "missing", "events", "volume", "partial", "duplicates", "labels", "lift", "empty", "recoded", "leak",
    "weights", "constant", "incumbent", "calibration", "segment", "refit", "inputs", "read_back",
]  # fmt: skip


class Finding(BaseModel, frozen=True):
    """A reason to hold, from a data check or the gate."""

    check: Check
    evidence: str
    """What was measured, against which limit."""
    column: str | None = None

    def is_like(self, other: "Finding") -> bool:
        return (self.check, self.column) == (other.check, other.column)


class Verdict(Record):
    verdict: Literal["passed", "held", "accepted"]
    findings: list[Finding] = []
    at: datetime = Field(default_factory=now)
    by: str | None = None
    """Who accepted it."""

    @property
    def passed(self) -> bool:
        return self.verdict != "held"


class Move(BaseModel):
    version: str = Field(pattern=VERSION_NAME)
    action: Literal["publish", "rollback", "resume"]
    id: str
    """Lets a writer whose reply was lost recognise its own move."""
    at: datetime = Field(default_factory=now)


class Pointer(Record):
    format_version: int = FORMAT_VERSION
    version: str = Field(pattern=VERSION_NAME)
    revision: int = 1
    pinned: bool = False
    rolled_back: list[str] = []
    history: list[Move] = []
