"""What a run has to say: reasons to hold, warnings, and which of those are news."""

from collections.abc import Iterator, Sequence

from adcore.night.checked_days import CheckedDays
from adcore.night.outcome import IncidentSummary, Outcome, hold_reasons
from adcore.night.plan import RunPlan
from adcore.night.records import NightRecord, already_announced, write_night_record
from adcore.store.findings import Finding

_FAR_OUT = 1.6
"""A large segment whose rate has moved by this factor is learned like any drift, but people are told."""


def summarise(
    plan: RunPlan, data: CheckedDays, holds: Sequence[Finding], weaknesses: Sequence[Finding] = ()
) -> Outcome:
    """Record what the night shows, and return that as the outcome of a held night."""
    incidents, holding = data.review.incidents, [each.id for each in data.blocking]
    notices, known = dict(_notices(plan, data, weaknesses)), already_announced(plan.store, plan.date, incidents)
    shown = NightRecord(incidents=incidents, holding=holding, findings=list(holds), notices=list(notices))
    write_night_record(plan.store, plan.date, shown)

    summaries = [IncidentSummary.of(each, plan.calendar) for each in incidents]
    others = [each for each in summaries if each.id not in holding]
    news = [text for key, text in ({each.id: each.warning for each in others} | notices).items() if key not in known]
    standing = [*(each.warning for each in others if each.is_open), *(each.evidence for each in weaknesses)]
    return Outcome(
        status="held",
        date=plan.date,
        reasons=hold_reasons(data.blocking, holds, plan.calendar),
        warnings=[*news, *(each for each in standing if each not in news)],
        incidents=summaries,
        new_incidents=[each.id for each in summaries if each.id not in known],
        announcements=news,
        ledger=data.ledger,
        notes=[*data.notes, *(each.note for each in others if each.id in known and not each.is_open)],
    )


def _notices(plan: RunPlan, data: CheckedDays, weaknesses: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """Yield a key and a text for each thing that models follow unaided, and that may yet be a fault."""
    yield from data.notices.items()
    for change in data.review.changes:
        if change.ended and change.ended >= data.extracted[0].start:
            when = f"{plan.calendar.local(change.ended):%Y-%m-%d %H:%M}"
            text = "the data is back at its earlier baseline, and models follow that. If it is a fault, roll back"
            yield f"{change.incident} ended {when}", f"the accepted change {change.incident} ended at {when}: {text}"
    for each in weaknesses:
        if each.check == "segment" and not 1 / _FAR_OUT < (each.measured or 1) < _FAR_OUT:
            yield f"{each.column} {each.level}", each.evidence
