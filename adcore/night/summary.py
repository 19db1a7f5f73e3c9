"""Summarising a run's checks: its reasons to hold, its warnings, and which of those are new."""

from collections.abc import Iterator, Sequence

from adcore.night.checked_days import CheckedDays
from adcore.night.outcome import IncidentSummary, Outcome, hold_reasons
from adcore.night.plan import RunPlan
from adcore.night.records import NightRecord, already_announced, relapses, write_night_record
from adcore.store.findings import Finding

_NOTABLE_SEGMENT_RATIO = 1.6
"""The factor on a large segment's rate from which people are told, though the model learns it like any drift.

Lower notifies of what ads do by themselves; higher lets a partial fault go unseen.
"""


def summarise(
    plan: RunPlan, data: CheckedDays, holds: Sequence[Finding], weaknesses: Sequence[Finding] = ()
) -> Outcome:
    """Save the night's record, and return an outcome with its reasons, warnings and incidents.

    The status is "held", which the caller replaces if the version passes. `holds` has the findings that hold the run
    besides its incidents, and `weaknesses` the gate's warnings.
    """
    incidents, holding = data.review.incidents, [incident.id for incident in data.blocking]
    notices, known = dict(_notices(plan, data, weaknesses)), already_announced(plan.store, plan.date, incidents)
    known -= relapses(plan.store, plan.time, incidents) if plan.is_hourly else set()
    # While updates are held, the last sound version stays the same.
    since = data.lineage.last_sound and data.lineage.last_sound.version
    hold_keys = [f"{finding.check} holds since {since}" for finding in holds if plan.is_hourly]
    shown = NightRecord(
        incidents=incidents,
        holding=holding,
        findings=list(holds),
        notices=[*notices, *hold_keys],
        is_update=plan.is_update,
        minute=plan.time.minute,
    )
    write_night_record(plan.store, plan.time, shown)

    summaries = [IncidentSummary.of(incident, plan.calendar) for incident in incidents]
    others = [summary for summary in summaries if summary.id not in holding]
    news = [
        text
        for key, text in ({summary.id: summary.warning for summary in others} | notices).items()
        if key not in known
    ]
    standing = [
        *(summary.warning for summary in others if summary.is_open),
        *(finding.evidence for finding in weaknesses),
    ]
    return Outcome(
        status="held",
        date=plan.date,
        until=plan.calendar.local(plan.until) if plan.until else None,
        is_update=plan.is_update,
        is_dry_run=plan.is_dry_run,
        can_be_accepted=shown.can_be_accepted and not plan.is_dry_run,
        is_new_hold=not (plan.is_hourly and known.issuperset([*holding, *hold_keys])),
        reasons=hold_reasons(data.blocking, holds, plan.calendar),
        warnings=[*news, *(warning for warning in standing if warning not in news)],
        incidents=summaries,
        new_incidents=[summary.id for summary in summaries if summary.id not in known],
        announcements=news,
        ledger=data.ledger,
        notes=[*data.notes, *(summary.note for summary in others if summary.id in known and not summary.is_open)],
    )


def _notices(plan: RunPlan, data: CheckedDays, weaknesses: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """Yield a key and a text for each thing that holds nothing but may be a fault.

    Those are stray rows, a change that has ended, and a segment that is far from calibrated.
    """
    yield from data.notices.items()
    for change in data.review.changes:
        if change.ended and change.ended >= data.extracted[0].start:
            when = f"{plan.calendar.local(change.ended):%Y-%m-%d %H:%M}"
            text = "the data is back at its earlier baseline, and models follow that. If it is a fault, roll back"
            yield f"{change.incident} ended {when}", f"the accepted change {change.incident} ended at {when}: {text}"
    for finding in weaknesses:
        if (
            finding.check == "segment"
            and not 1 / _NOTABLE_SEGMENT_RATIO < (finding.measured or 1) < _NOTABLE_SEGMENT_RATIO
        ):
            yield f"{finding.column} {finding.level}", finding.evidence
