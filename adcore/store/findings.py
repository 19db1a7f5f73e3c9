"""Findings: the faults that a data check, the gate or the check on bids reports, as they are stored."""

from typing import Literal

from pydantic import BaseModel

Check = Literal[
    "missing", "events", "volume", "partial", "duplicates", "labels", "level", "lift",
    "empty", "recoded", "rescaled", "leak", "counts", "start", "rollback",
    "weights", "constant", "incumbent", "calibration", "segment", "refit", "optimum", "read_back",
    "shift", "inputs", "meaning", "format",
]  # fmt: skip
"""The name of each check that can give a finding."""

_FAULTS_OF_ADCORE: tuple[Check, ...] = ("weights", "read_back")
"""The checks that find a broken model file, which nobody can accept."""
_NEAR_SHARE = 0.3
"""The relative difference within which two measurements count as the same fault.

Higher lets an accept cover faults that nobody has seen. Lower asks for a new accept when a fault merely wavers.
"""


class Finding(BaseModel, frozen=True):
    """One thing that a check found wrong."""

    check: Check
    evidence: str
    """What was measured, against which limit."""
    column: str | None = None
    level: int | None = None
    """The hash of one of the column's values."""
    measured: float | None = None
    usual: float | None = None
    impact: str = ""
    """About how far accepting it would move bids."""

    @property
    def subject(self) -> tuple[Check, str | None, int | None]:
        """What the finding is about: its check, column and level."""
        return self.check, self.column, self.level

    @property
    def can_be_accepted(self) -> bool:
        return self.check not in _FAULTS_OF_ADCORE

    def is_near(self, measured: float | None) -> bool:
        """Return whether another measurement is close to this finding's. True if either is absent."""
        if measured is None or self.measured is None:
            return True
        return abs(measured - self.measured) <= _NEAR_SHARE * max(measured, self.measured, (self.usual or 0) / 2)

    def resembles(self, other: "Finding") -> bool:
        """Return whether another finding has the same check, column and level, and about the same measurement."""
        return self.subject == other.subject and self.is_near(other.measured)


def describe_bid_impact(factor: float, which: str = "bids") -> str:
    """Return the sentence for a finding's `impact`, given the factor by which accepting would multiply bids."""
    return f"Accepting would move {which} by about {factor - 1:+.0%}"
