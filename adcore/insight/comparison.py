"""Comparing the night's model with rival models on the holdout, for `adcore compare`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from importlib.util import find_spec

from adcore.config.schema import Config
from adcore.days.extraction import extract
from adcore.errors import ConfigError, LogError, did_you_mean
from adcore.evaluation.metrics import SHARES, VolumePoint
from adcore.evaluation.paired import Metrics, PairedEvaluation
from adcore.evaluation.predictions import Predictor, constant_predictor, model_predictor, predict
from adcore.insight.baselines import Equation2, click_feedback
from adcore.insight.influence import OVERALL
from adcore.insight.tables import Tabulator, groups, with_grouping
from adcore.model.model import Model
from adcore.night.checked_days import CheckedDays, extract_and_check
from adcore.night.outcome import IncidentSummary
from adcore.night.plan import plan_run
from adcore.night.split import Split, split_by_time
from adcore.night.training import fit_candidate, select_hyperparameters
from adcore.night.training_data import SoundDays
from adcore.progress import progress_step
from adcore.rows.shard import Shard, rows_of

OURS = "adcore"
_SPARSE_SHARE = 0.25
"""The share of the largest influence that a factor needs to be in sparse equation 2. Higher keeps fewer factors."""


@dataclass(frozen=True)
class Entry:
    """One model's results on the holdout, or on one group of its rows."""

    model: str
    metrics: Metrics
    log_loss_above_ours: tuple[float, float]
    """The 95% interval of this model's log loss less adcore's, paired by row."""
    curve: list[VolumePoint]


@dataclass(frozen=True)
class Comparison:
    """Every model's results for each group of holdout rows, adcore's first, with notes for the reader."""

    groups: dict[str, list[Entry]]
    notes: list[str]


def compare(
    config: Config,
    night: date,
    without: Sequence[Sequence[str]],
    by: str | None,
    shares: Collection[float],
    max_groups: int,
) -> Comparison:
    """Train the night's model and its rivals without publishing, and return their results on the holdout.

    Each list of columns in `without` adds a model that lacks them. `by` groups the holdout by a column's largest
    levels. `shares` are the shares of requests bought at which the response rate is given.
    """
    config = config.closed_and_local()
    for name in (name for group in without for name in group if name not in config.features.names):
        raise ConfigError(f"--without: {name!r} is not under [features]{did_you_mean(name, config.features.names)}")
    plan = plan_run(config, night, publish=False)
    data = extract_and_check(plan)
    notes = [IncidentSummary.of(incident, plan.calendar).note for incident in data.review.incidents]
    if config.features.training_only:
        notes.append(
            "adcore's model has the training-only columns averaged out. The holdout's labels depend on them, so a "
            "model that reads them, or is biased by them, can look better here"
        )
    if not data.sound.days:
        raise LogError(f"no day passes the data checks: {(notes or data.notes)[-1]}")
    if by:
        used = {day.date for day in data.sound.days}
        wider = extract(config, night, with_grouping(config, by), earlier=sorted(used))
        data = replace(data, sound=SoundDays.of([day for day in wider.days if day.date in used], data.review.scopes))
    rows = split_by_time(*data.sound, config.gate.holdout_days, plan.calendar)
    predictors = dict(_predictors(config, data, rows, without, notes))

    def entries(shards: list[Shard]) -> list[Entry]:
        paired = PairedEvaluation.of(predict(rows_of(shards), predictors), *predictors)
        points = tuple(sorted(shares or SHARES))
        return [
            Entry(name, paired.metrics(name), paired.loss_above_baseline(name).interval(), paired.curve(name, points))
            for name in predictors
        ]

    grouped = (
        groups(by, data.sound.days[-len(rows.holdout) :], rows.holdout, max_groups) if by else {OVERALL: rows.holdout}
    )
    return Comparison({name: entries(shards) for name, shards in grouped.items()}, notes)


def _predictors(
    config: Config, data: CheckedDays, rows: Split, without: Sequence[Sequence[str]], notes: list[str]
) -> Iterator[tuple[str, Predictor]]:
    """Train each model of the comparison, and yield its name and predictor, adcore's first. Append to `notes`."""

    def trained(settings: Config, name: str) -> Model:
        with progress_step(f"training {name}"):
            return fit_candidate(settings, rows, select_hyperparameters(settings, rows), data).model

    ours, tabulator = trained(config, OURS), Tabulator.of(config, data.sound.days, rows.fit)
    yield OURS, model_predictor(ours)
    totals = tabulator.totals(rows.before_holdout)
    yield "constant", constant_predictor(totals.rate)
    tables = tabulator.tables(rows.before_holdout)
    equation = Equation2(tables, totals, tabulator.levels)
    yield "equation 2", equation.predictor()
    yield "equation 2, sparse", equation.predictor(_SPARSE_SHARE)
    notes.append("equation 2 only ranks: its log loss shows the bias that keeps it from being published")
    with progress_step("training the click-feedback model"):
        yield "click feedback", click_feedback(tabulator, [*((name,) for name in tables), *ours.conjunctions], rows)
    if find_spec("lightgbm"):
        from adcore.insight.boosting import train_lightgbm

        with progress_step("training LightGBM"):
            yield "LightGBM", train_lightgbm(tabulator, rows)
    else:
        notes.append("LightGBM is not installed; adcore's extra `lightgbm` has it")
    for group in without:
        name, reduced = f"without {', '.join(group)}", _config_without(config, set(group))
        yield (
            name,
            model_predictor(trained(reduced, name)) if reduced.features.names else constant_predictor(totals.rate),
        )


def _config_without(config: Config, names: set[str]) -> Config:
    """Return a copy of a config without these columns, or any conjunction that has one of them."""
    features = config.features
    remaining = {
        key: tuple(n for n in getattr(features, key) if n not in names) for key in ("categorical", "numeric", "time")
    }
    lists = {name: separator for name, separator in features.lists.items() if name not in names}
    remaining["training_only"] = tuple(name for name in features.training_only if name not in names)
    conjunctions = tuple(members for members in features.conjunctions if names.isdisjoint(members))
    return config.model_copy(
        update={
            "features": features.model_copy(update=remaining | {"lists": lists, "conjunctions": conjunctions}),
            "selection": config.selection.model_copy(update={"keep": tuple(set(config.selection.keep) - names)}),
        }
    )
