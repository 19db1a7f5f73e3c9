"""What a version's manifest says about how it was made."""

from adcore.config.digests import model_settings
from adcore.features.levels import feature_name
from adcore.night.data import CheckedDays
from adcore.night.judging import Judgement
from adcore.night.plan import RunPlan
from adcore.night.training import RefitModel
from adcore.rows.cuts import last_time
from adcore.store.provenance import SelectionRound, Training, TrainingDay
from adcore.store.records import Description


def describe(plan: RunPlan, data: CheckedDays, refit: RefitModel, judgement: Judgement) -> Description:
    return Description(
        name=plan.config.name,
        version=data.version,
        meaning=plan.meaning,
        trained_until=plan.calendar.local(last_time(data.sound.shards[-1])),
        metrics=judgement.metrics,
        thresholds={f"{point.share:g}": point.threshold for point in judgement.curve},
        parent=data.parent.version if data.parent else None,
        training=_training(plan, data, refit),
    )


def _training(plan: RunPlan, data: CheckedDays, refit: RefitModel) -> Training:
    days, chosen = data.fitted.days, refit.hyperparameters
    inherited = data.parent.manifest.training.learned if data.parent else {}
    whole = {day.date: day.positives if day.stop == plan.calendar.end(day.date) else None for day in days}
    return Training(
        slots=len(refit.model.weights.slots),
        days=[TrainingDay.model_validate(day, from_attributes=True) for day in days],
        learned=dict(sorted((inherited | whole).items())[-max(plan.config.train.days, len(days)) :]),
        cutoff=days[-1].stop,
        settings=model_settings(plan.config),
        events=plan.events,
        left_out=[each.id for each in data.review.incidents],
        changes=[change.last_step for change in data.changes],
        accepted=[change.incident for change in data.changes],
        bits=chosen.bits,
        l2={feature_name(feature): round(l2, 2) for feature, l2 in chosen.l2.items()},
        selection=[SelectionRound(**vars(each)) for each in chosen.rounds],
        dropped=chosen.dropped,
        discount=chosen.discount,
        drift=chosen.drift,
    )
