"""`evaluate`, `backtest` and `Classifier`: whether their intervals hold, and what they cost."""

import json
import shutil
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn import metrics

import adcore
from adcore.offline.evaluate import evaluate
from adcore.synthetic.exchange import FACTORS
from benchmarks import real_logs
from benchmarks.common import REFERENCE, measured, table, timed
from tests.support.coverage import FORMS, coverage
from tests.support.project import Project


def run(setting):
    rows = []
    for form in FORMS:
        seeds = [coverage(setting.scratch / f"{form} {seed}", form, 1000, 2000, seed) for seed in range(2)]
        rows.append([form.capitalize(), *(f"{share:.1%}" for share in np.mean(seeds, axis=0))])
    yield table(("Synthetic logs", "Log loss", "Paired difference", "Predicted over observed"), rows)
    rows = [*_evaluate(setting), *(_backtest(setting) if setting.data else ()), *_classifier()]
    yield table(("Work", "Result", "Against"), rows)


def _evaluate(setting):
    """The peer is what a user would write: pandas, adcore's own scorer and scikit-learn's metrics."""

    def by_hand():
        days = [pd.read_parquet(setting.folder(REFERENCE) / f"date={REFERENCE.date(day)}") for day in range(3, 10)]
        days = [day.assign(p=scorer.score_batch(day)) for day in days]
        measures = metrics.log_loss, metrics.brier_score_loss, metrics.roc_auc_score, metrics.average_precision_score
        results = [[measure(rows.click, rows.p) for measure in measures] for rows in (pd.concat(days), *days)]
        return results[0][0]

    project = setting.project(REFERENCE, 10)
    project.night(2)
    scorer, days = project.scorer(), (REFERENCE.date(3), REFERENCE.date(9))
    (cold, _), (warm, ours) = (timed(lambda: evaluate(project.config, *days)) for _ in range(2))
    peer, loss = timed(by_hand, 2)
    np.testing.assert_allclose(ours.log_loss, loss, rtol=1e-9)
    against = f"by hand with scikit-learn: {peer:.1f} s, for the same log loss"
    yield f"`evaluate` on {ours.rows:,} synthetic rows", f"{warm:.1f} s, or {cold:.1f} s if no day is cached", against


def _backtest(setting):
    """Both sides start with an empty cache."""
    settings, _, last = real_logs.kuairand(setting.data / "kuairand")
    nights = [last - timedelta(back) for back in reversed(range(7))]
    project, other = (Project(setting.scratch / name).configure(**settings) for name in ("kuairand", "no user"))
    other.configure(features={"categorical": real_logs.KUAIRAND_FEATURES[1:]})

    def backtest(*paths):
        shutil.rmtree(project.folder / ".adcore", ignore_errors=True)
        return measured("-m", "adcore", "backtest", *paths, "--start", nights[0], "--end", last, "--json")

    steps = [adcore.run(project.path, night).seconds for night in nights]
    own, seconds = sum(sum(night.values()) for night in steps), backtest(project.path).seconds
    reports = sum(night["report"] for night in steps)
    against = f"those nights' own steps: {own:.0f} s, {reports:.0f} s of them for reports"
    yield "`backtest` of 7 nights on KuaiRand, as a whole command", f"{seconds:.0f} s", against
    result = json.loads(backtest(project.path, other.path).output)
    low, high = result["against"]["log_loss_above_ours"]
    worse = f"log loss {result['against']['log_loss']:.4f}, higher by {low:.4f} to {high:.4f}"
    yield "The same without `user_id`", worse, f"{result['log_loss']:.4f} with it"


def _classifier():
    for days, time in ((10, None), (10, "ts"), (28, "ts")):
        world = replace(REFERENCE, rows_per_day=-(-100_000 // days))
        rows = pa.concat_tables(map(world.day, range(days))).to_pandas()[:100_000]
        model = adcore.Classifier(list(FACTORS[:20]), time=time)
        seconds, _ = timed(lambda model=model, rows=rows: model.fit(rows, rows.click), 4)
        split = f"over {days} days" if time else "without `time`"
        yield (
            f"`Classifier.fit` on 100,000 synthetic rows of 20 columns, {split}",
            f"{seconds:.1f} s",
            "a target of 3 s",
        )
