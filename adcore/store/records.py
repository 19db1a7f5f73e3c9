"""The JSON documents of a store. docs/format.md specifies them."""

import re
from datetime import UTC, date, datetime
from typing import ClassVar, Literal, NamedTuple

from pydantic import BaseModel, Field

from adcore.features.factors import TimePart
from adcore.store.findings import Finding
from adcore.store.provenance import HoldoutMetrics, Training

FORMAT_VERSION = 1
LOW_RANK_FORMAT = 2
"""The format of a version that has a low-rank term. Every other document stays at `FORMAT_VERSION`."""
VERSION_NAME = r"^\d{4}-\d\d-\d\d-[0-9a-f]{16}$"

WHOLE_DAY = 9999
"""The minute in the `LogTime` of a run for a whole day, which comes after all of that day's hourly updates."""
_HOURLY_DIGITS = re.compile(r"(?!0000)([01]\d|2[0-5])([0-5]\d)0000")
"""How the hex digits of an hourly version's name begin: with the hours and minutes since its day's start."""


def now() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)


def log_day(version: str) -> date:
    """Return a version's last log day, with which its name begins."""
    return date.fromisoformat(version[:10])


class LogTime(NamedTuple):
    """How far into the logs a run reads. It puts nights and hourly updates in one order, and is in a version's name."""

    day: date
    minute: int = WHOLE_DAY
    """The minutes since the day's start, for an hourly update."""

    @classmethod
    def of(cls, version: str) -> "LogTime":
        """Return the log time in a version's name."""
        hourly = _HOURLY_DIGITS.match(version[11:])
        return cls(log_day(version), 60 * int(hourly[1]) + int(hourly[2]) if hourly else WHOLE_DAY)

    @property
    def is_hourly(self) -> bool:
        return self.minute != WHOLE_DAY

    def version(self, digest: str) -> str:
        """Return the name of the version that has this log time and this digest of 16 hex digits."""
        prefix = f"{self.minute // 60:02}{self.minute % 60:02}0000" if self.is_hourly else ""
        return f"{self.day}-{prefix}{digest[len(prefix) :]}"


class Record(BaseModel):
    """The base class of a store's JSON documents."""

    remedy: ClassVar[str] = "delete the file, and run its night again"
    """What an error tells the user to do when such a document is damaged."""
    formats: ClassVar[tuple[int, ...]] = (FORMAT_VERSION,)
    """The format versions in which such a document can be read."""

    def encoded(self) -> bytes:
        """Return the document as the JSON bytes that are stored."""
        return self.model_dump_json(indent=1).encode() + b"\n"


class InputRecord(BaseModel):
    """An `Input` as the manifest stores it, with its respellings."""

    name: str
    kind: Literal["category", "number", "list", "time"]
    separator: str = ""
    respell: tuple[str, ...] = ()


class FactorRecord(BaseModel):
    """A `Factor` as the manifest stores it."""

    name: str
    input: str
    part: TimePart | None = None
    edges: tuple[float, ...] = ()


class Description(Record):
    """The fields of a manifest that say which model it is, how it was trained and how it did. Scoring needs none."""

    name: str
    version: str = Field(pattern=VERSION_NAME)
    meaning: str
    trained_until: datetime
    """The time of the newest row that the version learned from."""
    created_at: datetime = Field(default_factory=now)
    parent: str | None = None
    metrics: HoldoutMetrics = HoldoutMetrics()
    thresholds: dict[str, float] = {}
    """For each share of requests, the lowest probability among that share of the best-scored requests."""
    training: Training = Training()


class Manifest(Description):
    """A version's manifest.json: its description, all that scoring needs besides the weights, and the checksums."""

    remedy = "delete the version's folder and run its night again, or roll back to another version"
    formats = (FORMAT_VERSION, LOW_RANK_FORMAT)

    format_version: int = FORMAT_VERSION
    inputs: list[InputRecord]
    missing: tuple[str, ...]
    timezone: str
    time_format: str | None
    factors: list[FactorRecord]
    features: tuple[tuple[str, ...], ...]
    low_rank: tuple[tuple[str, ...], ...] = ()
    """The pairs of factors that have a low-rank term."""
    bits: int
    intercept: float
    files: dict[str, str]
    """Each other file's SHA-256."""

    @property
    def cutoff(self) -> int:
        """The instant from which rows are new to the version, in microseconds since the epoch."""
        return self.training.cutoff or round(self.trained_until.timestamp() * 1e6)

    @property
    def used_inputs(self) -> list[InputRecord]:
        """The inputs that a factor reads. Bidders send the others too, but they don't change a score."""
        used = {factor.input for factor in self.factors}
        return [record for record in self.inputs if record.name in used]

    @property
    def base(self) -> str:
        """The version that a line of hourly updates stems from. Any other version is its own base."""
        return self.training.base or self.version


class Verdict(Record):
    """Whether a version passed, was held, or was accepted despite a hold, with the findings behind that."""

    verdict: Literal["passed", "held", "accepted"]
    findings: list[Finding] = []
    warnings: list[Finding] = []
    """Weaknesses that keeping the live model wouldn't have mended."""
    at: datetime = Field(default_factory=now)
    by: str | None = None
    """Who accepted the version."""

    @property
    def passed(self) -> bool:
        """Whether the version may go live: it passed, or its hold was accepted."""
        return self.verdict != "held"


class TrainingScope(BaseModel, frozen=True):
    """A version's cut-off, and the incidents that it followed or left out, for a record that must outlast it."""

    version: str
    cutoff: int
    accepted: list[str]
    left_out: list[str]

    @classmethod
    def of(cls, manifest: Manifest) -> "TrainingScope":
        """Return the training scope that a version's manifest records."""
        training, cutoff = manifest.training, manifest.cutoff
        return cls(
            version=manifest.version, cutoff=cutoff, accepted=training.accepted or [], left_out=training.left_out
        )


class Move(BaseModel):
    """One entry in the pointer's history: a publication, a rollback or a resume."""

    version: str = Field(pattern=VERSION_NAME)
    action: Literal["publish", "rollback", "resume"]
    id: str
    """Lets a writer whose reply was lost recognise its own move."""
    at: datetime = Field(default_factory=now)
    between: tuple[TrainingScope, TrainingScope] | None = None
    """For a rollback: the version that was live, and the target."""
    base: str | None = None
    """For a move that leaves an hourly version live: the night from which later updates are to stem."""


class Pointer(Record):
    """The store's latest.json: the live version, whether it is pinned, the versions rolled back and recent moves."""

    remedy = "delete the file, and run the latest night again"

    format_version: int = FORMAT_VERSION
    version: str = Field(pattern=VERSION_NAME)
    revision: int = 1
    pinned: bool = False
    rolled_back: list[str] = []
    history: list[Move] = []
