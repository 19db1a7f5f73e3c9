"""The end of a run: saving what the checks found, storing its model and verdict, and moving the pointer.

Each function can be called again after a failure, and changes nothing that it has done already.
"""

from collections.abc import Sequence
from dataclasses import replace

from adcore.checks.bids import agreed_format
from adcore.checks.gate import check_read_back
from adcore.checks.rulings import record_accepts
from adcore.config.digests import model_settings, sql_digest
from adcore.days.day import Day
from adcore.days.extraction import evict_old_days
from adcore.days.respelling import with_respellings
from adcore.errors import StoreError
from adcore.features.levels import feature_name
from adcore.night.bid_checks import agreed_versions, contract_changes
from adcore.night.checked_days import CheckedDays
from adcore.night.lateness import counts_by_hour
from adcore.night.outcome import Outcome
from adcore.night.outliers import extreme_outliers
from adcore.night.plan import RunPlan
from adcore.night.predecessors import why_no_update
from adcore.night.records import NightRecord, current_user
from adcore.night.summary import summarise
from adcore.night.training import RefitModel
from adcore.night.validation import Validation
from adcore.rows.shard import Shard
from adcore.rows.slicing import last_time
from adcore.serving.scorer import Scorer
from adcore.serving.vectors import make_vectors
from adcore.store.artifact import pack
from adcore.store.findings import Finding
from adcore.store.folding import pack_folding
from adcore.store.pointer import promote, restore
from adcore.store.provenance import SelectionRound, Training, TrainingDay
from adcore.store.records import FORMAT_VERSION, Description, Manifest, Verdict
from adcore.store.uploading import record_verdict, upload


def holds_before_training(plan: RunPlan, data: CheckedDays) -> bool:
    """Return whether the run is held whatever its model: by a blocking incident, or by unaccepted missing events."""
    return bool(data.blocking or _not_overruled(plan, data, data.late_events))


def hold(plan: RunPlan, data: CheckedDays, findings: Sequence[Finding] = ()) -> Outcome:
    """End a run as held without storing a model: save the checks' results and return the outcome.

    The outcome shows all that is known to hold the run, so that one accept will do.
    """
    _save_checks(plan, data)
    changes = contract_changes(plan, data, FORMAT_VERSION)  # only a trained model can show that it needs a newer one
    by_subject = {finding.subject: finding for finding in (*data.late_events, *changes, *findings)}
    return _undo(plan, data, summarise(plan, data, list(by_subject.values())))


def _undo(plan: RunPlan, data: CheckedDays, held: Outcome) -> Outcome:
    """Make the last sound version live, if a held hourly update finds the live one tainted, and return the outcome."""
    sound, tainted = data.lineage.last_sound, data.lineage.tainted
    if not (sound and plan.live and plan.live.version in tainted) or sound.version in tainted:
        return held
    if why_no_update(plan.config, sound, plan.date):  # bidders may no longer send what it reads
        return held
    if promote(plan.store, sound.version, tainted).status != "published":
        return held
    is_live = "would be live" if plan.is_dry_run else "is live"
    undone = f"{plan.live.version} had learned rows that are now in doubt, so {sound.version} {is_live} again"
    return held.model_copy(update={"warnings": [undone, *held.warnings]})


def finish_earlier_run(plan: RunPlan, data: CheckedDays, verdict: Verdict) -> Outcome:
    """Finish a run without training, from the verdict that an earlier run gave the very same version.

    The run is held if the version needs something new that bidders haven't agreed to.
    """
    # Another version may have gone live since, and bidders may have stopped sending an input.
    manifest = plan.store.artifact(data.version).manifest
    unagreed = _not_overruled(plan, data, list(contract_changes(plan, data, manifest.format_version)))
    if any(not any(map(finding.resembles, verdict.findings)) for finding in unagreed):
        return hold(plan, data, [*([] if verdict.passed else verdict.findings), *unagreed])
    return _conclude(plan, data, manifest, verdict)


def publish(plan: RunPlan, data: CheckedDays, refit: RefitModel, validation: Validation) -> Outcome:
    """Upload the refit as a version, check that it reads back, record its verdict, and make it live if it passes."""
    model = replace(refit.model, inputs=with_respellings(refit.model.inputs, data.sound.days))
    description, folding = describe(plan, data, refit, validation), pack_folding(refit.folding, refit.posterior)
    artifact = pack(model, refit.posterior, description, make_vectors(model), folding)
    upload(plan.store, artifact)
    stored = plan.store.artifact(data.version, posterior=True, folding=True)
    # A concurrent run's files may have won the upload. They have the same model, and that run reads it back.
    trained = model if stored.files == artifact.files else stored.model()
    try:
        faults = list(check_read_back(Scorer(stored), trained, data.sound.days[-1].raw_sample))
    except StoreError as error:
        faults = [Finding(check="read_back", evidence=f"read back: {error}")]
    findings = [*validation.findings, *faults]
    warnings = [*validation.warnings, *extreme_outliers(refit.outliers)]
    verdict = Verdict(verdict="held" if findings else "passed", findings=findings, warnings=warnings)
    return _conclude(plan, data, stored.manifest, verdict)


def _conclude(plan: RunPlan, data: CheckedDays, manifest: Manifest, verdict: Verdict) -> Outcome:
    """Record a stored version's verdict, make the version live if it passes, and return the run's outcome.

    The verdict becomes "accepted" if the run overrules all that holds it.
    """
    incidents = [accept.incident.finding for accept in data.accepts if accept.incident.id in plan.overruled.holding]
    overruled = [*incidents, *data.late_events, *([] if verdict.passed else verdict.findings)]
    if overruled and (verdict.passed or not _not_overruled(plan, data, verdict.findings)):
        verdict = Verdict(verdict="accepted", findings=overruled, warnings=verdict.warnings, by=current_user())
    _save_checks(plan, data)
    verdict = record_verdict(plan.store, manifest.version, verdict)
    outcome = summarise(plan, data, [] if verdict.passed else verdict.findings, verdict.warnings)

    status, reasons, obstacle = "held", list[str](), ""
    if verdict.passed:
        status, obstacle = promote(plan.store, manifest.version, data.lineage.tainted)
        reasons = [*(f"accepted: {accept.evidence}" for accept in verdict.findings), *filter(None, [obstacle])]
        if plan.is_dry_run:
            status, reasons = "stored", [*reasons, "it passed, but publishing is off, so the store is as it was"]
        elif plan.may_evict and not plan.is_hourly:  # only a night knows which earlier days it needs
            evict_old_days(plan.config, data.sound.days[-1], data.sound.days[0].date)
    else:
        outcome = _undo(plan, data, outcome)
    return outcome.model_copy(
        update={
            "status": status,
            "obstacle": obstacle,
            "version": None if plan.is_dry_run else manifest.version,
            "parent": manifest.parent,
            "reasons": [*outcome.reasons, *reasons],
            "conjunctions": [list(feature) for feature in manifest.features if len(feature) > 1],
            "low_rank": [list(pair) for pair in manifest.low_rank],
            "holdout": manifest.metrics,
            "training": manifest.training,
        }
    )


def _not_overruled(plan: RunPlan, data: CheckedDays, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings that neither this run accepts, nor an earlier run accepted for the same version."""
    earlier = NightRecord(
        findings=data.earlier_verdict.findings if data.earlier_verdict and data.earlier_verdict.passed else []
    )
    return [finding for finding in findings if not (plan.overruled.includes(finding) or earlier.includes(finding))]


def _save_checks(plan: RunPlan, data: CheckedDays) -> None:
    """Save the run's accepts and day records, after putting back the store's pointer if it has been deleted."""
    restore(plan.store)
    record_accepts(plan.store, data.accepts)
    data.history.save()


def describe(plan: RunPlan, data: CheckedDays, refit: RefitModel, validation: Validation) -> Description:
    """Return what the manifest says of the new version: its name, meaning, metrics, thresholds and training."""
    return Description(
        name=plan.config.name,
        version=data.version,
        meaning=plan.meaning,
        trained_until=plan.calendar.local(last_time(data.sound.shards[-1])),
        metrics=validation.metrics,
        thresholds={f"{point.share:g}": point.threshold for point in validation.curve},
        parent=data.parent.version if data.parent else None,
        training=_training_record(plan, data, refit),
    )


def _training_record(plan: RunPlan, data: CheckedDays, refit: RefitModel) -> Training:
    """Return the manifest's record of how the model was trained: its days, rulings and hyperparameters."""
    days = data.to_learn.days
    inherited = data.parent.manifest.training.learned if data.parent else {}
    whole = {day.date: day.positives if day.stop == plan.calendar.end(day.date) else None for day in days}
    parent, day_parent = data.parent.manifest if data.parent else None, data.lineage.day_parent
    return Training(
        **hyperparameters_record(refit).model_dump(exclude_unset=True),
        days=[_training_day(day, shard) for day, shard in zip(*data.to_learn, strict=True)],
        learned=dict(sorted((inherited | whole).items())[-max(plan.config.train.days, len(days)) :]),
        cutoff=days[-1].stop,
        settings=model_settings(plan.config),
        sql=sql_digest(plan.config),
        events=plan.events_digest,
        left_out=[incident.id for incident in data.review.incidents],
        left_out_scopes=list(data.review.scopes),
        hours=data.hours.learned_by_child_of(parent),
        base=parent.base if parent and plan.is_hourly else None,
        day_parent=day_parent.version if day_parent else None,
        changes=[change.last_changed_at for change in data.changes],
        accepted=[change.incident for change in data.changes],
        agreed_format=agreed_format(agreed_versions(plan) if plan.config.selection.low_rank else []),
    )


def hyperparameters_record(refit: RefitModel) -> Training:
    """Return the part of the manifest's training record that a fit alone decides."""
    hyperparameters = refit.hyperparameters
    return Training(
        slots=len(refit.model.weights.slots),
        bits=hyperparameters.bits,
        l2={feature_name(feature): round(l2, 2) for feature, l2 in hyperparameters.l2.items()},
        selection=[SelectionRound(**vars(selection_round)) for selection_round in hyperparameters.rounds],
        dropped=hyperparameters.dropped,
        discount=hyperparameters.discount,
        drift=hyperparameters.drift,
        own_drifts={feature_name(feature): drift for feature, drift in hyperparameters.own_drifts.items()},
        drift_evidence=hyperparameters.drift_evidence,
        past=list(hyperparameters.past),
        low_rank=hyperparameters.term_gains,
        outliers=list(map(str, refit.outliers)),
        training_only=sorted({factor.input.name for factor in refit.folding.training_only}),
    )


def _training_day(day: Day, shard: Shard) -> TrainingDay:
    """Return the manifest's record of a day, with the counts of those of its rows that were learned."""
    rows, positives = counts_by_hour(day, shard).sum(axis=0)
    return TrainingDay(
        date=day.date,
        rows=round(rows),
        positives=round(positives),
        negative_rate=day.negative_rate,
        content=day.content,
    )
