"""The outcome of a run: how it ended, as text for people and as JSON for programs."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel, Field

from adcore.checks.incidents import Incident
from adcore.logs.calendar import Calendar
from adcore.model.low_rank import term_name
from adcore.night.ledger import Ledger
from adcore.store.findings import Check, Finding
from adcore.store.provenance import AgainstIncumbent, HoldoutMetrics, NotCompared, Training

METRIC_NAMES = {"log_loss": "log loss", "rmse": "RMSE", "auroc": "auROC", "auprc": "auPRC"}

_FIX_OR_ACCEPT = "Correct the logs and run again, or accept it if the change is real and will last."
_CANT_BE_ACCEPTED = (
    "This is a fault in adcore or in the store, and can't be accepted. Run again, and report it if it stays."
)
_CHECK_THE_CONFIG = "Check what changed in the config or the logs since that version. An accept publishes it anyway."
_ADVICE: dict[Check, str] = {
    "missing": "Run again when the logs have arrived, or list the day under train.exclude.",
    "events": "Run again when the events have arrived. For a day without any, write an empty file.",
    "leak": "Take the column out of [features], or accept it if bidders really know it before the auction. If the "
    "logs' negatives are sampled, set logs.negative_rate.",
    "counts": "If each row stands for several impressions, set logs.count to the column that says how many. If each is "
    "one impression, accept it.",
    "rollback": "Leave it to the next night, or accept it if these rows are sound or have been corrected.",
    "format": "Upgrade the bidders' scorers, then accept it. Or turn off selection.low_rank.",
    "inputs": "Have bidders send it, then accept it.",
    "meaning": "Give a model of another label its own name, or accept it if bidders expect this one.",
    "constant": "Check the labels and the newest day's logs. An accept publishes it anyway.",
    "refit": "Check the newest day's logs. An accept publishes it anyway.",
    "optimum": "This is a fault in adcore, so report it. An accept publishes it anyway.",
    **dict.fromkeys(("incumbent", "calibration", "segment", "shift"), _CHECK_THE_CONFIG),
}
"""What to do about a hold, by check. A check that isn't listed gets `_FIX_OR_ACCEPT`."""


class IncidentSummary(BaseModel, frozen=True):
    """An incident as it is shown to people and in --json, with local times."""

    id: str
    check: Check
    column: str | None
    is_open: bool
    all_rows: bool
    """Whether all the rows of its hours are left out, and not just those of one level."""
    since: datetime
    until: datetime
    evidence: str
    impact: str

    @classmethod
    def of(cls, incident: Incident, calendar: Calendar) -> "IncidentSummary":
        """Return the summary of an incident, with its times in the calendar's zone."""
        finding, day = incident.finding, calendar.day_of(incident.finding.start)
        began = "" if finding.evidence == incident.first_evidence else f"; it began as: {incident.first_evidence}"
        return cls(
            id=incident.id,
            check=finding.check,
            column=finding.column,
            is_open=incident.is_open,
            all_rows=finding.level is None,
            since=calendar.local(incident.since),
            until=calendar.local(finding.stop),
            evidence=f"{day}: {finding.evidence}{began}",
            impact=finding.impact,
        )

    @property
    def note(self) -> str:
        """The text that gives the incident's evidence, its id, and the rows that are left out."""
        rows = (
            f"{'the' if self.all_rows else 'its'} rows from {self.since:%Y-%m-%d %H:%M} to {self.until:%Y-%m-%d %H:%M}"
        )
        return (
            f"{self.evidence}. This is incident {self.id}, {'open' if self.is_open else 'closed'}: {rows} are left out"
        )

    @property
    def warning(self) -> str:
        """The note, with the impact of accepting it."""
        return f"{self.note}. {self.impact}" if self.is_worth_accepting else self.note

    @property
    def is_worth_accepting(self) -> bool:
        """Whether an accept would bring rows back, as it wouldn't if a day or some hours are only missing."""
        return self.check not in ("missing", "partial")

    @property
    def accept_command(self) -> str:
        return f"adcore accept CONFIG {self.id}"


class Outcome(BaseModel):
    """The result of a night or an update: its status, version, reasons, warnings and metrics."""

    status: Literal["published", "stored", "unchanged", "held"]
    date: date
    until: datetime | None = None
    """The time up to which an hourly update read the logs."""
    version: str | None = None
    parent: str | None = None
    """The version that an update built on."""
    caught_up: str | None = None
    """The version through which a night's went live, with the hours since the night's end that were already live."""
    reasons: list[str] = []
    warnings: list[str] = []
    incidents: list[IncidentSummary] = []
    """All the incidents in the run's window."""
    new_incidents: list[str] = []
    """The ids of the incidents that this run is the first to report."""
    announcements: list[str] = []
    """The warnings that no earlier run has given."""
    ledger: Ledger = Ledger()
    conjunctions: list[list[str]] = []
    low_rank: list[list[str]] = []
    """The pairs of columns that have a low-rank term."""
    holdout: HoldoutMetrics | None = None
    training: Training = Training()
    notes: list[str] = []
    seconds: dict[str, float] = {}
    report: str | None = None
    """Where the run's HTML report is."""
    plots: list[str] = Field(default=[], exclude=True)
    obstacle: str = Field(default="", exclude=True)
    """The one of the `reasons` for which a version that passed was only stored."""
    is_update: bool = Field(default=False, exclude=True)
    is_dry_run: bool = Field(default=False, exclude=True)
    can_be_accepted: bool = Field(default=False, exclude=True)
    """Whether running it again with an accept would overrule all that held it."""
    is_new_hold: bool = Field(default=True, exclude=True)
    """False for an hourly update that is held by nothing but what people have been told of."""

    @property
    def has_news(self) -> bool:
        """Whether people are to be told of the run."""
        return bool(self.announcements) or (self.status == "held" and self.is_new_hold)

    @property
    def headline(self) -> str:
        """One line with the date, the status and any version."""
        when = f"{self.until:%Y-%m-%d %H:%M}" if self.until else self.date
        return f"{when}: {self.state}" + (f", version {self.version}" if self.version else "")

    @property
    def state(self) -> str:
        """The status as people are told it. A dry run that passes has the status "stored", but stores nothing."""
        return "not published" if self.is_dry_run and self.status == "stored" else self.status

    @property
    def incidents_to_accept(self) -> list[IncidentSummary]:
        """The incidents that the run warns of, and that someone could accept."""
        return [each for each in self.incidents if each.is_worth_accepting and each.warning in self.warnings]

    def followed_by(self, update: "Outcome", was_told: bool) -> "Outcome":
        """Return a stored night's outcome, given that of the update which added the hours that were already live.

        `was_told` says whether people have had that update's news. If not, it becomes the night's.
        """
        night = self.model_copy(deep=True)
        if update.status in ("published", "unchanged"):
            night.status, night.caught_up, news = update.status, update.version, update.announcements
            night.reasons.remove(self.obstacle)
            night.notes.insert(0, f"bidders have it as {update.version}, with the hours up to {update.until:%H:%M}")
        else:
            news = [f"the update that adds the hours since was {update.status}: {' '.join(update.reasons)}"]
            night.warnings += news
        night.announcements += news if update.has_news and not was_told else []
        return night

    def facts(self) -> list[tuple[str, str]]:
        """Return the outcome's details as (label, text) pairs, in the order in which they are shown."""
        steps = ", ".join(f"{step} {seconds:.1f}" for step, seconds in self.seconds.items())
        return [
            *(("reason", reason) for reason in self.reasons),
            *(("warning", warning) for warning in self.warnings),
            *([("rows", str(self.ledger))] if self.ledger.read else []),
            *self._model_facts(),
            *(("note", note) for note in self.notes),
            *([("report", self.report)] if self.report else []),
            ("seconds", f"{sum(self.seconds.values()):.1f} ({steps})"),
        ]

    def summary(self) -> list[str]:
        """Return the lines to print: the headline, an indented line for each fact, and the commands that accept."""
        commands = ["run this again with --accept"] * (self.status == "held" and self.can_be_accepted)
        commands += [incident.accept_command for incident in self.incidents_to_accept]
        facts = [*self.facts(), *(("to accept", command) for command in commands)]
        return [self.headline, *(f"  {label:<13}{fact}" for label, fact in facts)]

    def _model_facts(self) -> Iterator[tuple[str, str]]:
        """Yield (label, text) pairs on the model's training and holdout metrics, or none if the run has no model."""
        if not (holdout := self.holdout):
            return
        training, days = self.training, self.training.days
        rows, positives = sum(day.rows for day in days), sum(day.positives for day in days)
        rates = dict.fromkeys(f"{extreme(day.negative_rate for day in days):.3g}" for extreme in (min, max))
        learned = f"{rows:,} rows, {positives:,} positives"
        learned = learned if self.until and self.parent else f"{len(days)} day{'s' * (len(days) > 1)}, {learned}"
        yield "trained on", f"{learned}, on top of {self.parent}" if self.parent else learned
        chosen = [f"{training.bits} bits", f"negatives kept at {' to '.join(rates)}"]
        if training.discount < 1:
            chosen.append(f"each day counts {training.discount:g} of the next")
        if training.drift:
            chosen.append(f"effects drift by {training.drift:.2%} of their variance a day")
        chosen += [f"those of {name} by {drift:.2%}" for name, drift in training.own_drifts.items()]
        yield "chosen", "; ".join(chosen)
        yield "conjunctions", ", ".join(" × ".join(members) for members in self.conjunctions) or "none"
        if self.low_rank:
            yield "low rank", ", ".join(term_name(tuple(pair)) for pair in self.low_rank)
        if training.past:
            yield "with a past", ", ".join(training.past)
        if training.outliers:
            yield "unusual new", ", ".join(training.outliers)
        if training.training_only:
            yield "averaged out", ", ".join(training.training_only)
        if training.dropped_features:
            yield "dropped", ", ".join(training.dropped_features)
        scored_by = ", by the parent on the new rows" if self.until and self.parent else ""
        yield "holdout", describe_metrics(holdout) + scored_by
        if ratio := holdout.predicted_over_observed:
            yield "calibration", f"predicted over observed {ratio:.3f}, on {holdout.positives:,} positives"
        match holdout.against_incumbent:
            case NotCompared(not_compared=why):
                yield "incumbent", f"not compared: {why}"
            case AgainstIncumbent(difference=(low, high), version=version):
                yield "incumbent", f"log loss differs by {low:+.5f} to {high:+.5f} from that of {version}"


def as_sentence(text: str) -> str:
    """Return a reason or a warning with a capital and a full stop, so that several don't run together."""
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def describe_metrics(metrics: HoldoutMetrics) -> str:
    """Return a model's metrics as text, each beside the constant's."""
    return ", ".join(
        f"{label} {value:.4g} (constant {metrics.constant[key]:.4g})"
        for key, label in METRIC_NAMES.items()
        if (value := getattr(metrics, key)) is not None
    )


def hold_reasons(incidents: Iterable[Incident], findings: Iterable[Finding], calendar: Calendar) -> list[str]:
    """Return a message for each incident and finding that holds a run.

    Each says what was measured, about how far accepting it would move bids, and what to do.
    """

    def reason(what: str, finding: Finding) -> str:
        advice = _ADVICE.get(finding.check, _FIX_OR_ACCEPT) if finding.can_be_accepted else _CANT_BE_ACCEPTED
        return ". ".join(filter(None, (what, finding.impact if finding.can_be_accepted else "", advice)))

    of_data = [
        reason(f"{IncidentSummary.of(incident, calendar).evidence} (incident {incident.id})", incident.finding)
        for incident in incidents
    ]
    return [*of_data, *(reason(finding.evidence, finding) for finding in findings)]
