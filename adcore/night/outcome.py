"""How a night ended, for people and for programs."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, Field

from adcore.store.records import Check, Finding

METRIC_NAMES = {"log_loss": "log loss", "rmse": "RMSE", "auroc": "auROC", "auprc": "auPRC"}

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
    parent: str | None = None
    """The version that an update built on."""
    reasons: list[str] = []
    conjunctions: list[list[str]] = []
    holdout: dict[str, Any] | None = None
    training: dict[str, Any] = {}
    notes: list[str] = []
    seconds: dict[str, float] = {}
    report: str | None = None
    """Where its HTML report is."""
    plots: list[str] = Field(default=[], exclude=True)

    @property
    def headline(self) -> str:
        return f"{self.date}: {self.status}" + (f", version {self.version}" if self.version else "")

    def facts(self) -> list[tuple[str, str]]:
        steps = ", ".join(f"{step} {seconds:.1f}" for step, seconds in self.seconds.items())
        return [
            *(("reason", reason) for reason in self.reasons),
            *self._model_facts(),
            *(("note", note) for note in self.notes),
            *([("report", self.report)] if self.report else []),
            ("seconds", f"{sum(self.seconds.values()):.1f} ({steps})"),
        ]

    def summary(self) -> list[str]:
        return [self.headline, *(f"  {label:<13}{fact}" for label, fact in self.facts())]

    def _model_facts(self) -> Iterator[tuple[str, str]]:
        if not (holdout := self.holdout):
            return
        days = self.training["days"]
        rows, positives = (sum(day[key] for day in days) for key in ("rows", "positives"))
        rates = dict.fromkeys(f"{each(day['negative_rate'] for day in days):.3g}" for each in (min, max))
        learned = f"{len(days)} day{'s' * (len(days) > 1)}, {rows:,} rows, {positives:,} positives"
        yield "trained on", f"{learned}, on top of {self.parent}" if self.parent else learned
        chosen = [f"{self.training['bits']} bits", f"negatives kept at {' to '.join(rates)}"]
        if (discount := self.training["discount"]) < 1:
            chosen.append(f"each day counts {discount:g} of the next")
        if drift := self.training["drift"]:
            chosen.append(f"effects drift by {drift:.2%} of their variance a day")
        yield "chosen", "; ".join(chosen)
        yield "conjunctions", ", ".join(" × ".join(members) for members in self.conjunctions) or "none"
        if dropped := self.training["dropped"]:
            yield "dropped", ", ".join(dropped)
        figures = [
            f"{label} {holdout[key]:.4g} (constant {holdout['constant'][key]:.4g})"
            for key, label in METRIC_NAMES.items()
            if holdout[key] is not None
        ]
        yield "holdout", ", ".join(figures)
        if ratio := holdout["predicted_over_observed"]:
            yield "calibration", f"predicted over observed {ratio:.3f}, on {holdout['positives']:,} positives"
        if "not_compared" in (rival := holdout["against_incumbent"]):
            yield "incumbent", f"not compared: {rival['not_compared']}"
        else:
            yield (
                "incumbent",
                "log loss differs by {:+.5f} to {:+.5f} from that of {}".format(*rival["difference"], rival["version"]),
            )


def hold_reasons(findings: Iterable[Finding]) -> list[str]:
    return [f"{finding.evidence}. {_ADVICE.get(finding.check, _FIX_OR_ACCEPT)}" for finding in findings]


def can_be_accepted(finding: Finding) -> bool:
    return _ADVICE.get(finding.check) != _BUG
