"""What a version's manifest says about how it was made."""

from typing import Any

from adcore.config.digests import model_settings
from adcore.config.schema import Config
from adcore.night.data import Data
from adcore.night.judging import Judgement
from adcore.night.tonight import Tonight
from adcore.night.training import Final
from adcore.store.records import Description

_DAY_FACTS = ("rows", "positives", "negative_rate", "content")


def describe(tonight: Tonight, data: Data, final: Final, judgement: Judgement) -> Description:
    parent = tonight.parent if tonight.update else None
    new = tonight.fitted(data.days)
    days = [{"date": str(day.date)} | {name: getattr(day, name) for name in _DAY_FACTS} for day in new]
    whole = {str(day.date): day.positives if day.stop == tonight.calendar.end(day.date) else None for day in new}
    learned = sorted(((parent.learned if parent else {}) | whole).items())[-max(tonight.config.train.days, len(new)) :]
    training: dict[str, Any] = {
        "slots": len(final.model.weights.slots),
        "days": days,
        "learned": dict(learned),
        "settings": model_settings(tonight.config),
        "changes": [change.start for change in data.changes],
    }
    return Description(
        name=tonight.config.name,
        version=data.version,
        meaning=_meaning(tonight.config),
        trained_until=tonight.calendar.local(data.days[-1].stop),
        metrics=judgement.metrics,
        thresholds={f"{point.share:g}": point.threshold for point in judgement.curve},
        parent=parent.version if parent else None,
        training=training | final.choice.described(),
    )


def _meaning(config: Config) -> str:
    label = config.label
    outcome = f"a positive {label.column!r}" if label.column else f"an event within {label.window}"
    return f"The probability of {outcome} for a request like those logged, corrected for the subsampling of negatives."
