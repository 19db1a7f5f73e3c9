"""How a night ended, for people and for programs."""

from collections.abc import Iterable
from datetime import date
from typing import Any, Literal

from pydantic import BaseModel

from adcore.store.records import Check, Finding

_FIX_OR_ACCEPT = "Correct the logs and run again, or use --accept if the change is real and will last."
_BUG = "This is a fault in adcore or in the store, and can't be accepted. Run again, and report it if it stays."
_ADVICE: dict[Check, str] = {
    "missing": "Run again when the logs have arrived, or list the day under train.exclude.",
    "events": "Run again when the events have arrived. For a day without any, write an empty file.",
    "leak": "Take the column out of [features], or use --accept if bidders really know it before the auction.",
    "inputs": "Have bidders send it, then use --accept.",
    "constant": "Check the labels and the newest day's logs. --accept publishes it anyway.",
    "incumbent": "Check what changed in the config or the logs since the incumbent. --accept publishes it anyway.",
    "refit": "Check the newest day's logs. --accept publishes it anyway.",
    "weights": _BUG,
    "read_back": _BUG,
}


class Outcome(BaseModel):
    status: Literal["published", "stored", "unchanged", "held"]
    date: date
    version: str | None = None
    reasons: list[str] = []
    conjunctions: list[list[str]] = []
    holdout: dict[str, Any] | None = None
    training: dict[str, Any] = {}
    notes: list[str] = []
    seconds: dict[str, float] = {}


def hold_reasons(findings: Iterable[Finding]) -> list[str]:
    return [f"{finding.evidence}. {_ADVICE.get(finding.check, _FIX_OR_ACCEPT)}" for finding in findings]


def can_be_accepted(finding: Finding) -> bool:
    return _ADVICE.get(finding.check) != _BUG
