"""What the data checks find, and what becomes of it: findings, incidents, accepts and changes.

A finding is one check's result. An incident is a finding that goes on over days. An accept is a person's word that an
incident is no fault. A change is an accepted incident that lasts.
"""

from datetime import date, datetime
from math import hypot, log

from pydantic import BaseModel, Field

from adcore.checks.scope import Scope
from adcore.files import digest
from adcore.logs.calendar import DAY_LENGTH
from adcore.store.findings import Check, Finding
from adcore.store.records import now

TRAFFIC_CHECKS: tuple[Check, ...] = ("volume", "partial", "duplicates")
"""The checks on how many rows there are. Accepting their findings moves no bids."""
LABEL_CHECKS: tuple[Check, ...] = ("labels", "lift")
"""The checks on the labels of all rows together."""
RATE_CHECKS: tuple[Check, ...] = ("labels", "level")
"""The checks that measure the odds of a positive: overall, or of one level. A fall reaches back a label window."""
COLUMN_CHECKS: tuple[Check, ...] = ("empty", "recoded", "rescaled", "leak")
"""The checks on the values of one column. Once a finding is accepted, the column's effects are learned afresh."""
_SIGMAS = 2.5
"""The standard errors by which two measurements of one rate may differ.

More let an accept of a few hours cover another fault; fewer ask for it again as the day goes on.
"""


class DataFinding(Finding, frozen=True):
    """A data check's finding, about the rows from the instant `start` up to `stop`."""

    start: int
    stop: int
    reaches_back_to: int | None = None
    """The instant from which earlier rows are suspect too, if any are."""
    error: float = 0
    """For a rate, the standard error of the log of what was measured."""

    @property
    def is_a_rise(self) -> bool:
        """Whether the finding is of a rate or a volume that is above the usual."""
        return self.check in (*RATE_CHECKS, "volume") and (self.measured or 0) > (self.usual or 0)

    @property
    def kind(self) -> tuple[Check, str | None, int | None, bool]:
        """The finding's check, column, level and direction. Findings of one kind can be one incident."""
        return *self.subject, self.is_a_rise

    def could_be(self, other: "DataFinding") -> bool:
        """Return whether another finding resembles this one or, for a rate, differs from it only by chance."""
        if self.resembles(other):
            return True
        if self.kind != other.kind or not (self.measured and other.measured and self.error):
            return False
        return abs(log(self.measured / other.measured)) < _SIGMAS * hypot(self.error, other.error)

    def recurs_in(self, other: "DataFinding") -> bool:
        """Return whether another finding resembles this finding, at an overlapping time of day."""
        shift = round((other.start - self.start) / DAY_LENGTH) * DAY_LENGTH
        return self.resembles(other) and bool(
            Scope(self.start + shift, self.stop + shift).overlap(other.start, other.stop)
        )

    @property
    def needs_no_baseline(self) -> bool:
        """Whether the finding took no baseline to see. If such a finding is no fault on one day, it is none on any."""
        return self.check in ("leak", "counts") and self.usual is None

    @property
    def scope(self) -> Scope:
        """The rows that the finding leaves out: its hours and those it reaches back to, of its level if it has one."""
        column = None if self.level is None else self.column
        return Scope(min(self.reaches_back_to or self.start, self.start), self.stop, column, self.level)


class Incident(BaseModel, frozen=True):
    """A finding that goes on over days, as it stood at the end of some day."""

    id: str
    since: int
    """The instant at which its first finding's scope starts."""
    first_evidence: str
    finding: DataFinding
    """The latest finding."""
    measurements: tuple[float | None, ...]
    """The distinct values that its findings have had."""
    is_open: bool
    """Whether the fault was still going on at the end of that day."""

    @classmethod
    def from_first_finding(cls, day: date, finding: DataFinding, is_open: bool = False) -> "Incident":
        """Return a new incident, whose id is the day and a short hash of `finding.kind`.

        `is_open` says that the fault lasted to the day's end.
        """
        return cls(
            id=f"{day}-{digest(*finding.kind)[:6]}",
            since=finding.scope.start,
            first_evidence=finding.evidence,
            finding=finding,
            measurements=(finding.measured,),
            is_open=is_open,
        )

    def continued(self, finding: DataFinding, is_open: bool) -> "Incident":
        """Return a copy of the incident with a further finding as its latest."""
        further = () if any(map(finding.is_near, self.measurements)) else (finding.measured,)
        latest = {"finding": finding, "measurements": self.measurements + further, "is_open": is_open}
        return self.model_copy(update=latest)


class Accept(BaseModel, frozen=True):
    """Someone's word that an incident, as it was shown to them, is no fault."""

    incident: Incident
    by: str
    at: datetime = Field(default_factory=now)

    def covers(self, finding: DataFinding) -> bool:
        """Return whether the accept applies to a finding: one of the same subject, time and size as was shown.

        A finding that needs no baseline is covered at any time and size.
        """
        shown = self.incident
        if finding.subject != shown.finding.subject:
            return False
        if finding.check == "rollback":  # each is a ruling of its own
            return finding == shown.finding
        if finding.needs_no_baseline:
            return shown.finding.needs_no_baseline
        in_time = Scope(shown.since, shown.finding.stop).overlap(finding.start, finding.stop)
        has_grown = finding.stop > shown.finding.stop and finding.could_be(shown.finding)
        return bool(in_time) and (has_grown or any(map(finding.is_near, shown.measurements)))


class Change(BaseModel, frozen=True):
    """An accepted incident that lasts. The baseline and the model follow it."""

    incident: str
    """The accepted incident's id."""
    finding: DataFinding
    ended: int | None = None
    """The instant at which the data went back to how it was before, if it has."""

    @property
    def last_changed_at(self) -> int:
        """The instant at which the change ended or, if it hasn't, began."""
        return self.ended or self.finding.start

    @property
    def superseded(self) -> Scope:
        """The scope of the rows that are unlike today's: before the change or, once it has ended, during it."""
        start, stop = (self.finding.start, self.ended) if self.ended else (0, self.finding.start)
        return self.finding.scope._replace(start=start, stop=stop)

    @property
    def moves_bids(self) -> bool:
        """Whether the change affects predictions, as a change in row counts alone doesn't."""
        return self.finding.check not in TRAFFIC_CHECKS
