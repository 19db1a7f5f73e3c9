"""`adcore evaluate`: how published versions did on labelled logs, alone or against a column of predictions."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

import numpy as np
from scipy.special import logit

from adcore.compiled import Floats
from adcore.config.digests import sql_digest
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.errors import ConfigError, LogError, StoreError
from adcore.features.inputs import Input
from adcore.insight.tables import with_grouping
from adcore.logs.calendar import Calendar
from adcore.night.schedule import days_in_range
from adcore.night.timeline import ServedVersions, Timeline
from adcore.offline.labelled_days import LabelledDays
from adcore.offline.results import Evaluation
from adcore.offline.scoring import EvaluatedModel, Grouping, evaluate_days
from adcore.offline.scratch_cache import scratch_cache
from adcore.rows.shard import Shard, rows_of
from adcore.store.records import Manifest
from adcore.store.store import Store

_EPSILON = float(np.finfo(float).eps)
"""How near to 0 and 1 a logged prediction may be, as in scikit-learn. At those very values a loss can be infinite."""


def evaluate(
    config: Config,
    start: date,
    end: date,
    version: str | None = None,
    against: str | None = None,
    by: str | None = None,
    max_groups: int = 20,
) -> Evaluation:
    """Score the logs from `start` to `end` with the versions that bidders had, or with one version.

    `against` is a column with another model's probabilities. `by` groups the rows by a column's largest levels.
    """
    dates = days_in_range(start, end)
    _refuse_as_rival(config, against, by)
    calendar, store = Calendar(config.logs.timezone), Store.of(config)
    span = calendar.start(dates[0]), calendar.end(dates[-1])
    served = None if version else ServedVersions.of(config, *span)
    timeline = served.timeline if served else Timeline(store, {span[0]: version})
    manifests = [_manifest(config, store, name) for name in timeline.versions(*span)]
    if not manifests:
        raise StoreError(
            f"{store.location}: no version of this label that passed is from before {end}; run an earlier night, name "
            "a --version, or use `adcore backtest`"
        )

    rival = [Input(against, "number")] if against else []
    models = [
        EvaluatedModel(version or "adcore", timeline.predictor, "are from before the oldest version"),
        *(EvaluatedModel(column.name, partial(_logged_predictor, column), f"have no {against}") for column in rival),
    ]
    inputs = with_grouping(config, by).including([*timeline.inputs(*span), *rival])
    with scratch_cache(config) as scratch:
        days = (labelled := LabelledDays.of(scratch, start, end, inputs)).days
        evaluation = evaluate_days(days, models, timeline, Grouping.of(by, days, max_groups))
        certainties = [warning for column in rival for warning in _certainty_warnings(column, days)]
    warnings = [
        *(_leakage_warnings(manifests[0], days, calendar) if version else ()),
        *_spelling_warnings(config, manifests),
        *certainties,
        *evaluation.warnings,
        *labelled.recorded_warnings(store),
    ]
    notes = [*(_fallback_notes(served, days) if served else ()), *labelled.notes]
    return evaluation.model_copy(update={"warnings": warnings, "notes": notes})


def _refuse_as_rival(config: Config, against: str | None, by: str | None) -> None:
    """Raise `ConfigError` if the column for --against has another role, in which it isn't a probability."""
    roles = {"the label": [config.label.column], "--by": [by], "categorical": config.features.categorical}
    for role, names in roles.items():
        if against and against.casefold() in (name.casefold() for name in names if name):
            raise ConfigError(f"--against needs a column of probabilities, and {against!r} is {role}")


def _manifest(config: Config, store: Store, version: str) -> Manifest:
    """Return a version's manifest, or raise if there is no such version, or it predicts another label."""
    if not (manifest := store.manifest(version)):
        raise store.no_such_version(version)
    if manifest.meaning != config.label.meaning:
        raise ConfigError(f"{version} isn't a model of this config's label. {manifest.meaning}")
    return manifest


def _logged_predictor(column: Input, day: Day) -> partial[Floats]:
    """Return a predictor that takes a day's probabilities from a column."""
    return partial(_logged_scores, column, day.date)


def _logged_scores(column: Input, day: date, piece: Shard) -> Floats:
    """Return the log odds of a column's probabilities, with NaN where one is missing. Any other number raises."""
    values = piece.columns[column.encoded_name].to_numpy()
    if len(wrong := values[(values < 0) | (values > 1)]):
        raise LogError(f"{column.name}: {wrong[0]:g}, on {day}, is not a probability; logs.sql can convert the column")
    return np.asarray(logit(np.clip(values, _EPSILON, 1 - _EPSILON)))


def _spelling_warnings(config: Config, manifests: Sequence[Manifest]) -> Iterator[str]:
    """Yield a warning if a version was trained on values that were read otherwise than the config now reads them."""
    logs, sql = config.logs, sql_digest(config)
    if differing := [
        each.version
        for each in manifests
        if (set(each.missing), each.timezone, each.training.sql or sql) != (set(logs.missing), logs.timezone, sql)
    ]:
        yield (
            f"{differing[-1]} was trained with another logs.sql, logs.missing or logs.timezone than the config has. If "
            "that changes a column that it reads, its scores here aren't those that bidders got"
        )


def _certainty_warnings(column: Input, days: Sequence[Day]) -> Iterator[str]:
    """Yield a warning if a column of probabilities has a 0 on a positive or a 1 on a negative."""

    def count_wrong(piece: Shard) -> int:
        return piece.count_where(piece.columns[column.encoded_name].to_numpy() == 1 - piece.labels)

    if wrong := rows_of(day.shard for day in days).sum(count_wrong):
        yield (
            f"{column.name} is exactly 0 or 1 on {wrong:,} rows that turned out otherwise. Their huge losses may "
            "decide the comparison, so if such values stand for none, blank them with logs.sql"
        )


def _leakage_warnings(manifest: Manifest, days: Sequence[Day], calendar: Calendar) -> Iterator[str]:
    """Yield a warning if a version has trained on some of these days' rows, or on later ones."""
    if earlier := [day.date for day in days if day.start < manifest.cutoff]:
        learned = {*manifest.training.learned, *(day.date for day in manifest.training.days)}
        rows = "these" if manifest.parent or not learned.isdisjoint(earlier) else "later"
        yield (
            f"{manifest.version} has trained on {rows} rows, up to {calendar.local(manifest.cutoff):%Y-%m-%d %H:%M}, "
            "so its results before then aren't what bidders could have had"
        )


def _fallback_notes(served: ServedVersions, days: Sequence[Day]) -> Iterator[str]:
    """Yield a note if some rows are scored by a version that isn't known to have been live for them."""
    if count := sum(map(served.has_fallbacks, days)):
        yield (
            f"on {count} of {len(days)} days no live version is on record for some or all of the rows, so those are "
            "scored by the latest version that hadn't seen them"
        )
