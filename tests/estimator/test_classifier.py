import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from adcore import Classifier
from tests.support.aggregated import FEATURES, aggregated, expanded, project_of
from tests.support.project import COLUMNS, WORLD, frame

ROWS = expanded(aggregated(0, 6000)).reset_index(drop=True)
X, Y = ROWS[["ad", "site", "price"]].astype({"site": str}), ROWS.click


def launching(rows):
    """From the fourth day, a new channel with three times the rate: a night gives that a prior of its own."""
    random = np.random.default_rng(rows.ts.dt.day.iloc[0])
    new = (random.random(len(rows)) < 0.02) & (rows.ts >= "2026-03-05")
    clicks = random.random(len(rows)) < 3 * rows.true_probability
    return rows.assign(channel=np.where(new, "new", "old"), click=rows.click.mask(new, clicks.astype("int8")))


@pytest.mark.parametrize("is_sampled", [False, True])
def test_it_gives_a_nights_predictions(project, monkeypatch, is_sampled):
    if is_sampled:
        monkeypatch.setattr("adcore.days.subsampling._MIN_NEGATIVES_PER_HOUR", 200)
        monkeypatch.setattr("adcore.days.subsampling._NEGATIVES_PER_POSITIVE", 2)
    world = replace(WORLD, numbers=True, tags=True, pairs=2)
    named = {"categorical": [*COLUMNS, "site", "channel"], "numeric": ["floor_price"], "lists": {"tags": ","}}
    project.write_days(4, world, launching).configure(features=named | {"time": ["hour_of_day"]})
    night = project.configure(logs={"timezone": "Etc/UTC", "negative_rate": 0.5}).night(3)
    assert (night.status, night.incidents, night.training.outliers) == ("published", [], ["channel = 'new'"])
    assert (night.training.days[0].negative_rate < 1) == is_sampled

    rows = pd.concat(launching(frame(day, world)) for day in range(4)).sample(frac=1, random_state=0)
    model = Classifier(**named, time="ts", time_factors="hour_of_day", negative_rate=0.5).fit(rows, rows.click)
    requests = launching(frame(4, world))
    np.testing.assert_allclose(model.predict_proba(requests)[:, 1], project.scorer().score_batch(requests), 1e-6)
    assert (model.l2_, list(map(list, model.conjunctions_))) == (night.training.l2, night.conjunctions)
    assert model.holdout_.log_loss == pytest.approx(night.holdout.log_loss)


def test_weights_are_the_counts_of_an_aggregated_log(tmp_path):
    days = [aggregated(day) for day in range(3)]
    (project := project_of(tmp_path, days)).night(2)
    rows = pd.concat(days)
    rows = pd.concat([rows.assign(n=rows.click, click=1), rows.assign(n=rows.impressions - rows.click, click=0)])
    named = {key: value for key, value in FEATURES.items() if key != "time"}
    model = Classifier(**named, time="ts", time_factors=FEATURES["time"]).fit(rows, rows.click, rows.n)
    np.testing.assert_allclose(model.predict_proba(days[0])[:, 1], project.scorer().score_batch(days[0]), 1e-4)


def test_without_times_a_weighted_row_is_split_as_its_impressions_would_be():
    rows = aggregated(0, 200_000, hourly=False).groupby(["ad", "site"], as_index=False)[["click", "impressions"]].sum()
    rows = pd.concat([rows.assign(n=rows.click, click=1), rows.assign(n=rows.impressions - rows.click, click=0)])
    model = Classifier(["ad", "site"]).fit(rows, rows.click, rows.n)
    assert model.conjunctions_ == [("ad", "site")]
    assert model.holdout_.predicted_over_observed == pytest.approx(1, abs=0.05)


def test_a_few_rows_after_midnight_are_not_the_whole_holdout_and_bins_are_categories():
    rows = pd.concat([*(expanded(aggregated(day, 4000)) for day in range(3)), expanded(aggregated(3, 1500))[:1]])
    model = Classifier(["ad", "price"], time="ts").fit(rows.assign(price=pd.qcut(rows.price, 4)), rows.click)
    assert (model.holdout_.rows > 100, "price" in model.l2_) == (True, True)


def test_every_kind_of_table_gives_the_same_model_by_its_types():
    rows = X.assign(tags=ROWS.tags.str.split(","), seen=ROWS.ts, site=X.site.astype("category"))
    tables = [rows, pl.from_pandas(rows), pa.Table.from_pandas(rows), pa.table(pl.from_pandas(rows)), dict(rows)]
    models = [Classifier().fit(table, Y) for table in tables]
    kinds = {column.name: column.kind for column in models[0].scorer_.manifest.inputs}
    assert kinds == {"ad": "category", "site": "category", "price": "number", "tags": "list"}
    for model, table in zip(models, tables, strict=True):
        np.testing.assert_array_equal(model.predict_proba(table), models[0].predict_proba(rows))


def test_without_times_the_order_of_the_rows_does_not_decide_the_split():
    rows = ROWS.sort_values("click")
    model, later = Classifier(["ad", "site"], ["price"]).fit(rows, rows.click), expanded(aggregated(1))
    assert model.holdout_.positives == pytest.approx(Y.sum() / 5, rel=0.25)
    assert log_loss(later.click, model.predict_proba(later)) < 0.97 * log_loss(later.click, [Y.mean()] * len(later))


def test_it_keeps_scikit_learns_conventions():
    labels, unfitted = np.where(Y, "yes", "no"), Classifier(max_conjunctions=3)
    with pytest.raises(NotFittedError):
        unfitted.predict(X)
    model = clone(unfitted).fit(X, labels)
    assert model.get_params() == unfitted.get_params()
    assert (list(model.classes_), list(model.feature_names_in_)) == (["no", "yes"], list(X))
    predicted = model.predict_proba(X)
    assert predicted[:, 1].mean() == pytest.approx(Y.mean(), rel=0.05)
    assert (model.predict(X) == np.where(model.decision_function(X) > 0, "yes", "no")).all()
    assert model.scorer_.score(X.iloc[0].to_dict()) == pytest.approx(predicted[0, 1])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), predicted)
    np.testing.assert_array_equal(model.predict_proba(X.to_numpy()), predicted)
    assert model.fit(X, ~Y).predict_proba(X)[:, 1].mean() > 0.5

    pipeline = make_pipeline(FunctionTransformer(pd.DataFrame.to_numpy), unfitted)
    shuffled = np.random.default_rng(0).permutation(len(X))
    assert cross_val_score(pipeline, X.iloc[shuffled], Y[shuffled], cv=2, scoring="roc_auc").min() > 0.6


def test_the_summary_shows_the_features_and_keeps_their_names_as_text():
    model = Classifier(conjunctions=[("<b>", "site")])
    assert "Classifier" in model._repr_mimebundle_()["text/html"]
    model.fit(X.rename(columns={"ad": "<b>"}), Y)
    assert f"{model.l2_['<b> × site']:.2f}" in next(line for line in model.summary().splitlines() if "×" in line)
    page = model._repr_mimebundle_()["text/html"]
    assert ("&lt;b&gt; × site" in page, "<b>" in page) == (True, False)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"categorical": ["sit"]}, (X, Y), "no column 'sit' .did you mean 'site'"),
        ({"numeric": ["site"]}, (X.assign(site="a"), Y), "input 'site'"),
        ({"time": "ts"}, (X.assign(ts=ROWS.ts.mask(ROWS.index == 3)), Y), "no time in row 3"),
        ({"time": "ts"}, (X.assign(ts=ROWS.ts.mask(ROWS.index == 3, "1970-01-01")), Y), "past the limit"),
        ({"time": "ts"}, (X.assign(ts=2126030100), Y), "as time since the epoch"),
        ({}, (pl.from_pandas(X).lazy(), Y), "collect it"),
        ({"max_conjunctions": -1}, (X, Y), "^max_conjunctions: "),
        ({}, (X, X.ad), "Only binary"),
        ({}, (X, Y & False), "1 class"),
        ({}, (X, Y[1:]), "inconsistent numbers"),
        ({}, (X[:20], np.arange(20) < 2), "too little to train on"),
        ({}, (X, Y, np.full(len(Y), 0.5)), "whole numbers"),
    ],
)
def test_a_mistake_is_a_value_error_that_names_it(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**options).fit(*arguments)


def test_it_leaves_no_file_and_imports_no_prefect(tmp_path):
    script = (
        "import sys, adcore, numpy as np; X = np.arange(2000).reshape(-1, 2) % 7; "
        "adcore.Classifier().fit(X, X[:, 0] < 2).predict_proba(X); assert 'prefect' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env={"HOME": tmp_path, "TMPDIR": tmp_path}, check=True)
    assert not any(tmp_path.iterdir())
