"""What the data checks find, and what becomes of it: findings, incidents, accepts and lasting changes."""

from datetime import date, datetime

from pydantic import BaseModel, Field

from adcore.checks.scope import Scope
from adcore.files import digest
from adcore.logs.calendar import DAY_LENGTH
from adcore.store.findings import Check, Finding
from adcore.store.records import now

TRAFFIC_CHECKS: tuple[Check, ...] = ("volume", "partial", "duplicates")
LABEL_CHECKS: tuple[Check, ...] = ("labels", "lift")
RATE_CHECKS: tuple[Check, ...] = ("labels", "level")
COLUMN_CHECKS: tuple[Check, ...] = ("empty", "recoded", "rescaled", "leak")


class DataFinding(Finding, frozen=True):
    """A finding about the rows of a span of time."""

    start: int
    stop: int
    reaches_back_to: int | None = None
    """Earlier rows, from this instant on, are in doubt too."""
    error: float = 0
    """For a rate, the standard error of the log of what was measured."""

    @property
    def is_a_rise(self) -> bool:
        return self.check in (*RATE_CHECKS, "volume") and (self.measured or 0) > (self.usual or 0)

    @property
    def kind(self) -> tuple[Check, str | None, int | None, bool]:
        """Findings of one kind can be one incident."""
        return *self.subject, self.is_a_rise

    def recurs_in(self, other: "DataFinding") -> bool:
        """Whether another finding is like this one, and at about the same time of day."""
        shift = round((other.start - self.start) / DAY_LENGTH) * DAY_LENGTH
        return self.resembles(other) and bool(
            Scope(self.start + shift, self.stop + shift).overlap(other.start, other.stop)
        )

    @property
    def is_of_the_log_itself(self) -> bool:
        """Whether it takes no baseline to see. If it is no fault on one day, it is none on any."""
        return self.check in ("leak", "counts") and self.usual is None

    @property
    def scope(self) -> Scope:
        column = None if self.level is None else self.column
        return Scope(min(self.reaches_back_to or self.start, self.start), self.stop, column, self.level)


class Incident(BaseModel, frozen=True):
    """A finding that goes on, as it stood at the end of some day."""

    id: str
    since: int
    first_evidence: str
    finding: DataFinding
    """The latest."""
    measurements: tuple[float | None, ...]
    """The distinct values that its findings have had."""
    is_open: bool
    """Whether it was still going on."""

    @classmethod
    def opened(cls, day: date, finding: DataFinding, is_open: bool = False) -> "Incident":
        return cls(
            id=f"{day}-{digest(*finding.kind)[:6]}",
            since=finding.scope.start,
            first_evidence=finding.evidence,
            finding=finding,
            measurements=(finding.measured,),
            is_open=is_open,
        )

    def continued(self, finding: DataFinding, is_open: bool) -> "Incident":
        further = () if any(map(finding.is_near, self.measurements)) else (finding.measured,)
        latest = {"finding": finding, "measurements": self.measurements + further, "is_open": is_open}
        return self.model_copy(update=latest)


class Accept(BaseModel, frozen=True):
    """Someone's word that an incident, as it was shown to them, is no fault."""

    incident: Incident
    by: str
    at: datetime = Field(default_factory=now)

    def covers(self, finding: DataFinding) -> bool:
        shown = self.incident
        if finding.subject != shown.finding.subject:
            return False
        if finding.check == "rollback":  # each is a ruling of its own
            return finding == shown.finding
        if finding.is_of_the_log_itself:
            return shown.finding.is_of_the_log_itself
        in_time = Scope(shown.since, shown.finding.stop).overlap(finding.start, finding.stop)
        return bool(in_time) and any(map(finding.is_near, shown.measurements))


class Change(BaseModel, frozen=True):
    """An accepted incident that lasts. The baseline and the model follow it."""

    incident: str
    finding: DataFinding
    ended: int | None = None
    """When the data went back to how it was before."""

    @property
    def last_step(self) -> int:
        """The instant since which the data has been as it is now."""
        return self.ended or self.finding.start

    @property
    def superseded(self) -> Scope:
        """The rows that are unlike today's: those from before it or, once it has ended, from while it lasted."""
        start, stop = (self.finding.start, self.ended) if self.ended else (0, self.finding.start)
        return self.finding.scope._replace(start=start, stop=stop)

    @property
    def moves_bids(self) -> bool:
        return self.finding.check not in TRAFFIC_CHECKS
