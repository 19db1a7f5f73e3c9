"""The end of a run: saving what the checks found, storing its model and verdict, and moving the pointer.

Each function can be called again after a failure, and changes nothing that it has done already.
"""

from collections.abc import Iterator, Sequence

from adcore.checks.gate import check_read_back
from adcore.checks.rulings import record_accepts
from adcore.days.extraction import evict_old_days
from adcore.errors import StoreError
from adcore.night.data import CheckedDays
from adcore.night.describing import describe
from adcore.night.judging import Judgement, contract_changes
from adcore.night.outcome import IncidentSummary, Outcome, hold_reasons
from adcore.night.plan import RunPlan
from adcore.night.shown import Shown, already_announced, current_user, record_shown
from adcore.night.training import RefitModel
from adcore.serving.scorer import Scorer
from adcore.serving.vectors import make_vectors
from adcore.store.artifact import pack
from adcore.store.findings import Finding
from adcore.store.pointer import promote, restore
from adcore.store.records import Manifest, Verdict
from adcore.store.uploading import record_verdict, upload

_FAR_OUT = 1.6
"""A large segment whose rate has moved by this factor is learned like any drift, but people are told."""


def holds_before_training(plan: RunPlan, data: CheckedDays) -> bool:
    return bool(data.holding or _not_overruled(plan, data, data.late_events))


def hold(plan: RunPlan, data: CheckedDays, findings: Sequence[Finding] = ()) -> Outcome:
    """End a run that has no model to keep. It shows all that is known to hold it, so that one accept will do."""
    _save_checks(plan, data)
    return _outcome(plan, data, [*data.late_events, *findings, *contract_changes(plan, data)])


def finish_earlier_run(plan: RunPlan, data: CheckedDays, verdict: Verdict) -> Outcome:
    """Carry on from the verdict that this very version got before."""
    # Another version may have gone live since, and bidders may have stopped sending an input.
    if verdict.passed and _not_overruled(plan, data, list(contract_changes(plan, data))):
        return hold(plan, data)
    return _conclude(plan, data, plan.store.artifact(data.version).manifest, verdict)


def publish(plan: RunPlan, data: CheckedDays, refit: RefitModel, judgement: Judgement) -> Outcome:
    artifact = pack(refit.model, refit.posterior, describe(plan, data, refit, judgement), make_vectors(refit.model))
    upload(plan.store, artifact)
    stored = plan.store.artifact(data.version, posterior=True)
    # A rival's files may have won the upload. Theirs is the same model, and the rival reads it back.
    trained = refit.model if stored.files == artifact.files else stored.model()
    try:
        faults = list(check_read_back(Scorer(stored), trained, data.sound.days[-1].probe))
    except StoreError as error:
        faults = [Finding(check="read_back", evidence=f"read back: {error}")]
    findings = [*judgement.findings, *faults]
    verdict = Verdict(verdict="held" if findings else "passed", findings=findings, warnings=judgement.warnings)
    return _conclude(plan, data, stored.manifest, verdict)


def _conclude(plan: RunPlan, data: CheckedDays, manifest: Manifest, verdict: Verdict) -> Outcome:
    overruled: list[Finding] = [
        each.incident.finding for each in data.accepts if each.incident.id in plan.overruled.holding
    ]
    overruled += [*data.late_events, *([] if verdict.passed else verdict.findings)]
    if overruled and (verdict.passed or not _not_overruled(plan, data, verdict.findings)):
        verdict = Verdict(verdict="accepted", findings=overruled, warnings=verdict.warnings, by=current_user())
    _save_checks(plan, data)
    verdict = record_verdict(plan.store, manifest.version, verdict)
    outcome = _outcome(plan, data, [] if verdict.passed else verdict.findings, verdict.warnings)

    status, reasons = "held", list[str]()
    if verdict.passed:
        status, obstacle = promote(plan.store, manifest.version)
        reasons = [*(f"accepted: {each.evidence}" for each in verdict.findings), *filter(None, [obstacle])]
        if plan.is_dry_run:
            status, reasons = "stored", [*reasons, "it passed, but --no-publish leaves the store as it was"]
        else:
            evict_old_days(plan.config, data.sound.days[-1], data.sound.days[0].date)
    return outcome.model_copy(
        update={
            "status": status,
            "version": None if plan.is_dry_run else manifest.version,
            "parent": manifest.parent,
            "reasons": [*outcome.reasons, *reasons],
            "conjunctions": [list(feature) for feature in manifest.features if len(feature) > 1],
            "holdout": manifest.metrics,
            "training": manifest.training,
        }
    )


def _not_overruled(plan: RunPlan, data: CheckedDays, findings: Sequence[Finding]) -> list[Finding]:
    """Return those that neither this run accepts, nor an earlier one did for the same version."""
    earlier = Shown(findings=data.verdict.findings if data.verdict and data.verdict.passed else [])
    return [each for each in findings if not (plan.overruled.includes(each) or earlier.includes(each))]


def _save_checks(plan: RunPlan, data: CheckedDays) -> None:
    restore(plan.store)
    record_accepts(plan.store, data.accepts)
    data.history.save()


def _outcome(
    plan: RunPlan, data: CheckedDays, findings: Sequence[Finding], weaknesses: Sequence[Finding] = ()
) -> Outcome:
    """Record what the night shows, and return that as the outcome of a held night."""
    incidents, holding = data.review.incidents, [each.id for each in data.holding]
    notices = dict(_notices(plan, data, weaknesses))
    known = already_announced(plan.store, plan.date, incidents)
    shown = Shown(incidents=incidents, holding=holding, findings=list(findings), notices=list(notices))
    record_shown(plan.store, plan.date, shown)

    summaries = [IncidentSummary.of(each, plan.calendar) for each in incidents]
    others = [each for each in summaries if each.id not in holding]
    news = [
        *(each.warning for each in others if each.id not in known),
        *(text for key, text in notices.items() if key not in known),
    ]
    sound = {day.date: len(shard) / day.kept for day, shard in zip(*data.sound, strict=True)}
    return Outcome(
        status="held",
        date=plan.date,
        reasons=hold_reasons(data.holding, findings, plan.calendar),
        warnings=list(
            dict.fromkeys(
                [*news, *(each.warning for each in others if each.is_open), *(each.evidence for each in weaknesses)]
            )
        ),
        incidents=summaries,
        new_incidents=[each.id for each in summaries if each.id not in known],
        announcements=news,
        rows_checked=sum(day.rows for day in data.extracted),
        rows_left_out=round(sum(day.rows * (1 - sound.get(day.date, 0)) for day in data.extracted)),
        notes=[*data.notes, *(each.note for each in others if each.id in known and not each.is_open)],
    )


def _notices(plan: RunPlan, data: CheckedDays, weaknesses: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """Yield a key and a text for each thing that models follow unaided, and that may yet be a fault."""
    for change in data.review.changes:
        if change.ended and change.ended >= data.extracted[0].start:
            when = f"{plan.calendar.local(change.ended):%Y-%m-%d %H:%M}"
            text = "the data is back at its earlier baseline, and models follow that. If it is a fault, roll back"
            yield f"{change.incident} ended {when}", f"the accepted change {change.incident} ended at {when}: {text}"
    for each in weaknesses:
        if each.check == "segment" and not 1 / _FAR_OUT < (each.measured or 1) < _FAR_OUT:
            yield f"{each.column} {each.level}", each.evidence
