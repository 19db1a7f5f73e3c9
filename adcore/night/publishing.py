"""The end of a night: storing its model, recording the verdict and moving the pointer."""

from adcore.checks.gate import check_read_back
from adcore.checks.records import Ruling
from adcore.checks.review import is_new
from adcore.days.extraction import evict_old_days
from adcore.errors import StoreError
from adcore.night.data import Data, save_records
from adcore.night.describing import describe
from adcore.night.judging import Judgement, new_inputs
from adcore.night.outcome import Outcome, can_be_accepted, hold_reasons
from adcore.night.tonight import Tonight, current_user
from adcore.night.training import Final
from adcore.serving.scorer import Scorer
from adcore.serving.vectors import make_vectors
from adcore.store.artifact import pack
from adcore.store.pointer import promote
from adcore.store.records import Finding, Manifest, Verdict
from adcore.store.uploading import record_verdict, upload


def hold(tonight: Tonight, data: Data, findings: list[Finding]) -> Outcome:
    """For a night that has no model to keep."""
    if tonight.publish:
        save_records(tonight, data)
    return Outcome(status="held", date=tonight.date, reasons=hold_reasons(findings), notes=data.notes)


def finish_earlier_run(tonight: Tonight, data: Data, verdict: Verdict) -> Outcome:
    """This very version has been judged before, so carry on from there."""
    # Another version may have gone live since, and bidders may have stopped sending an input.
    unsent = [each for each in new_inputs(tonight) if not any(map(each.is_like, verdict.findings))]
    if unsent and verdict.passed and not tonight.accept:
        return hold(tonight, data, unsent)
    return _conclude(tonight, data, tonight.store.artifact(data.version).manifest, verdict)


def publish(tonight: Tonight, data: Data, final: Final, judgement: Judgement) -> Outcome:
    artifact = pack(final.model, final.posterior, describe(tonight, data, final, judgement), make_vectors(final.model))
    if tonight.publish:
        upload(tonight.store, artifact)
        stored = tonight.store.artifact(data.version, posterior=True)
        # A rival's files may have won the upload. Theirs is the same model, and the rival reads it back.
        trained = final.model if stored.files == artifact.files else stored.model()
    else:
        stored, trained = artifact, final.model
    try:
        faults = list(check_read_back(Scorer(stored), trained, data.days[-1].probe))
    except StoreError as error:
        faults = [Finding(check="read_back", evidence=f"read back: {error}")]
    findings = [*judgement.findings, *faults]
    return _conclude(
        tonight, data, stored.manifest, Verdict(verdict="held" if findings else "passed", findings=findings)
    )


def _conclude(tonight: Tonight, data: Data, manifest: Manifest, verdict: Verdict) -> Outcome:
    overruling = tonight.accept and not verdict.passed and all(map(can_be_accepted, verdict.findings))
    _record_on_the_day(tonight, data, verdict, overruling)
    if overruling or (data.overruled and verdict.passed):
        verdict = Verdict(verdict="accepted", findings=[*data.overruled, *verdict.findings], by=current_user())
    if tonight.publish:
        save_records(tonight, data)
        verdict = record_verdict(tonight.store, manifest.version, verdict)

    outcome = Outcome(
        status="stored" if verdict.passed else "held",
        date=tonight.date,
        version=manifest.version if tonight.publish else None,
        parent=manifest.parent,
        reasons=[f"accepted: {each.evidence}" for each in verdict.findings]
        if verdict.passed
        else hold_reasons(verdict.findings),
        conjunctions=[list(feature) for feature in manifest.features if len(feature) > 1],
        holdout=manifest.metrics,
        training=manifest.training,
        notes=data.notes,
    )
    if verdict.passed and not tonight.publish:
        outcome.reasons.append("it passed, but --no-publish leaves the store as it was")
    elif verdict.passed:
        outcome.status, reason = promote(tonight.store, manifest.version)
        outcome.reasons += [reason] if reason else []
        evict_old_days(tonight.config, data.days[-1])
    return outcome


def _record_on_the_day(tonight: Tonight, data: Data, verdict: Verdict, overruling: bool) -> None:
    """A day that the model can't be calibrated on stays out of later nights, unless the fault is the model's."""
    newest = data.days[-1]
    blameless = verdict.passed or overruling or any(each.check == "incumbent" for each in verdict.findings)
    suspect = [] if blameless else [each for each in verdict.findings if each.check in ("calibration", "segment")]
    for day in (day for day in data.days if is_new(day.date, data.cutoff, tonight.calendar)):
        record = data.records[day.date]
        # An update's gate sees less, so it can't clear what a night's has found.
        if suspect != (record.gate.findings if record.gate else []) and (suspect or overruling or not tonight.update):
            record.gate = Ruling.on(day, suspect)
    if overruling:
        data.records[newest.date].acceptances.append(Ruling.on(newest, verdict.findings, current_user()))
