"""Logs to study: every day but the last to train on, and the last to test on."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.extraction import extract
from adcore.evaluation.paired import PairedEvaluation
from adcore.evaluation.predictions import model_predictor, predict
from adcore.fitting.design import Design
from adcore.fitting.fit import COARSE_TOLERANCE, fit
from adcore.insight.tables import Tabulator
from adcore.logs.calendar import Calendar
from adcore.model.model import build_model
from adcore.night.checked_days import extract_and_check
from adcore.night.plan import plan_run
from adcore.night.split import split_by_time
from adcore.night.training import fit_candidate, select_hyperparameters
from adcore.night.training_data import SoundDays
from adcore.rows.shard import rows_of
from adcore.synthetic.exchange import Exchange
from benchmarks import real_logs
from tests.support.project import Project

WORLD, DAYS = Exchange(seed=901, rows_per_day=50_000), 8
_PLAIN = {"selection": {"past": False}}
"""The studies are of the papers' model, which has no level's past."""


@dataclass(frozen=True)
class Logs:
    name: str
    config: Config
    days: list
    world: Exchange | None = None

    @classmethod
    def synthetic(cls, setting, world=WORLD, days=DAYS, name="Synthetic"):
        config = setting.project(world, days, name, train={"negative_rate": 1.0, "days": days}, **_PLAIN).config
        return cls(name, config, extract(config, world.date(days - 1)).days, world)

    @classmethod
    def both(cls, setting):
        yield cls.synthetic(setting)
        if setting.data:
            settings, _, night = real_logs.ipinyou(setting.data / "ipinyou")
            config = Project(setting.scratch / "ipinyou").configure(**settings, **_PLAIN).config
            yield cls("iPinYou", config, [day for day in extract(config, night + timedelta(1)).days if day.rows])

    @cached_property
    def rows(self):
        return split_by_time(self.days, [day.shard for day in self.days], 1, Calendar("UTC"))

    @cached_property
    def ours(self):
        """The night's own model, which hasn't seen the test day."""
        data = extract_and_check(plan_run(self.config, self.days[-1].date, publish=False))
        data = replace(data, sound=SoundDays.of(self.days, []))
        return fit_candidate(self.config, self.rows, select_hyperparameters(self.config, self.rows), data)

    @cached_property
    def tabulator(self):
        return Tabulator.of(self.config, self.days, self.rows.fit)

    def design(self, shards=None, bits=24, factors=None):
        return Design(
            rows_of(shards or self.rows.before_holdout), factors or self.ours.hyperparameters.factors, "UTC", bits
        )

    def model(self, features, weights, factors=None):
        return build_model(
            configured_inputs(self.config), factors or self.ours.hyperparameters.factors, features, weights
        )

    def trained(self, l2, design=None, l2_rounds=0):
        fitted = fit(design or self.design(), l2, tolerance=COARSE_TOLERANCE / 10, l2_rounds=l2_rounds, probing=True)
        return self.model(l2, fitted.weights)

    def metrics(self, model, shards=None):
        """Of a model or a predictor, by default on the test day."""
        predictor = model if callable(model) else model_predictor(model)
        return PairedEvaluation.of(predict(rows_of(shards or self.rows.holdout), {"": predictor}), "").metrics("")

    def gain(self, model, shards=None):
        """The share by which its log loss is below the best constant's."""
        return self.metrics(model, shards).gain["log_loss"]


def changes(ours, theirs):
    """By what share the first's auROC, auPRC and gain in log loss exceed the second's."""
    ratios = (ours.auroc / theirs.auroc, ours.auprc / theirs.auprc, ours.gain["log_loss"] / theirs.gain["log_loss"])
    return [f"{ratio - 1:+.1%}" for ratio in ratios]
