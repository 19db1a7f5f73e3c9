"""What a data check, the gate or the check on bids can find."""

from typing import Literal

from pydantic import BaseModel

Check = Literal[
    "missing", "events", "volume", "partial", "duplicates", "labels", "level", "lift",
    "empty", "recoded", "rescaled", "leak", "counts", "start", "rollback",
    "weights", "constant", "incumbent", "calibration", "segment", "refit", "read_back",
    "shift", "inputs", "meaning",
]  # fmt: skip

_FAULTS_OF_ADCORE: tuple[Check, ...] = ("weights", "read_back")
_ALIKE = 0.3
"""Two measurements within this share of each other are of the same thing. More lets an accept cover unseen faults."""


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
        return self.check, self.column, self.level

    @property
    def can_be_accepted(self) -> bool:
        return self.check not in _FAULTS_OF_ADCORE

    def is_near(self, measured: float | None) -> bool:
        """Whether another measurement of the same subject says about the same."""
        if measured is None or self.measured is None:
            return True
        return abs(measured - self.measured) <= _ALIKE * max(measured, self.measured, (self.usual or 0) / 2)

    def resembles(self, other: "Finding") -> bool:
        return self.subject == other.subject and self.is_near(other.measured)


def describe_bid_impact(factor: float, which: str = "bids") -> str:
    """Word a finding's `impact`."""
    return f"Accepting would move {which} by about {factor - 1:+.0%}"
