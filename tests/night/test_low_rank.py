"""Nights on a synthetic feed in which users' tastes meet items' traits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from adcore import Classifier, memory
from adcore.checks.gate import check_weights
from adcore.fitting import embedding
from tests.support.low_rank import SMALL_FEED, feed_project
from tests.support.project import frame

PAIR, TOMORROW = ["item", "user"], frame(5, SMALL_FEED)
WITHOUT_TASTES = replace(SMALL_FEED, interaction=0)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = feed_project(tmp_path_factory.mktemp("feed"))
    return project, project.night(4, report=True)


def test_a_term_replaces_the_conjunction_and_scores_pairs_that_were_never_seen(trained, tmp_path):
    (project, outcome), plain = trained, feed_project(tmp_path, selection={"low_rank": False})
    assert (plain.night(4).conjunctions, plain.scorer().manifest.format_version) == ([PAIR], 1)
    assert (outcome.status, outcome.low_rank, outcome.conjunctions) == ("published", [PAIR], [])
    assert outcome.training.dropped["item × user"] == "item · user does its work"
    assert "item · user gained" in next(project.folder.rglob("*.html")).read_text("utf-8")

    seen = {pair for day in range(5) for pair in frame(day, SMALL_FEED)[PAIR].itertuples(index=False)}
    unseen = TOMORROW[[pair not in seen for pair in TOMORROW[PAIR].itertuples(index=False)]]
    truth = unseen.true_probability
    best = -np.mean(truth * np.log(truth) + (1 - truth) * np.log1p(-truth))
    assert project.true_loss(unseen) - best < 0.3 * (plain.true_loss(unseen) - best)


@pytest.mark.parametrize("seed", range(3))
def test_logs_without_such_structure_get_no_term_and_the_same_model(tmp_path, seed):
    project = feed_project(tmp_path, replace(WITHOUT_TASTES, seed=seed))
    assert (project.night(4).low_rank, project.scorer().manifest.format_version) == ([], 1)
    scores = project.scorer().score_batch(TOMORROW)
    project.configure(store="off", selection={"low_rank": False}).night(4)
    np.testing.assert_array_equal(project.scorer().score_batch(TOMORROW), scores)


@pytest.mark.parametrize(
    "settings", [{"selection": {"forbidden": [PAIR]}}, {"features": {"training_only": ["user"]}}], ids=str
)
def test_a_pair_that_bidders_may_not_have_gets_no_term(tmp_path, settings):
    outcome = feed_project(tmp_path, **settings).night(4)
    assert (outcome.status, outcome.low_rank) == ("published", [])


@pytest.mark.parametrize("negative_rate", [1, 0.2])
def test_new_and_missing_levels_are_priced_at_their_rate(tmp_path, negative_rate):
    feed = replace(SMALL_FEED, rows_per_day=25_000, intercept=-3.5, newcomers=0.1)
    project = feed_project(tmp_path, feed, train={"negative_rate": negative_rate})
    assert project.night(4).low_rank == [PAIR]
    rows = frame(5, replace(feed, rows_per_day=200_000))
    known, new = rows[rows.user < feed.users], rows[rows.user >= feed.users]
    kinds = known, new, rows.assign(user=None), rows.assign(user=None, item=None)
    ratios = [project.scorer().score_batch(each).mean() / each.true_probability.mean() for each in kinds]
    assert ratios[:2] == pytest.approx([1] * 2, abs=0.06 if negative_rate == 1 else 0.12)
    assert ratios[2:] == pytest.approx([1] * 2, abs=0.04)


def test_two_pairs_get_a_term_each(tmp_path):
    def with_second_pair(rows):
        """Half of the rows are from another feed, whose users and items go by other names."""
        other = frame(rows.ts[0].day - 2, replace(SMALL_FEED, seed=1))
        return pd.concat([rows, other.rename(columns={"user": "site", "item": "ad"})])

    project = feed_project(tmp_path, features={"categorical": [*PAIR, "site", "ad"]})
    assert sorted(project.write_days(5, SMALL_FEED, with_second_pair).night(4).low_rank) == [["ad", "site"], PAIR]


def test_a_term_that_diverges_is_rejected_and_leaves_the_model_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "_DAMPING", np.nan)
    project = feed_project(tmp_path)
    outcome = project.night(4)
    assert (outcome.status, outcome.low_rank, outcome.conjunctions) == ("published", [], [PAIR])
    scores = project.scorer().score_batch(TOMORROW)
    project.configure(store="off", selection={"low_rank": False}).night(4)
    np.testing.assert_array_equal(project.scorer().score_batch(TOMORROW), scores)


def test_a_term_is_found_where_its_conjunction_has_learned_every_row_by_heart(tmp_path):
    def repeated(rows):
        rows = rows.loc[rows.index[:1500].repeat(40)]
        return rows.assign(click=np.random.default_rng(rows.user.sum()).random(len(rows)) < rows.true_probability)

    assert feed_project(tmp_path, days=0).write_days(5, SMALL_FEED, repeated).night(4).low_rank == [PAIR]


@pytest.mark.parametrize("kind", ["night", "update", "hourly"])
def test_a_term_goes_once_tastes_have_reversed(tmp_path, kind):
    changed = replace(SMALL_FEED, interaction=-SMALL_FEED.interaction)
    project, later = feed_project(tmp_path).write_days([5], changed), frame(6, changed)
    assert project.night(4).low_rank == [PAIR]
    outcome = project.hourly(5, 6) if kind == "hourly" else project.night(5, update=kind == "update")
    assert (outcome.status, outcome.low_rank) == ("published", [])
    assert outcome.training.dropped["item · user"] == "the newest rows refute it"
    assert project.true_loss(later) < entropy([rate := later.true_probability.mean(), 1 - rate])


def test_a_term_outlasts_an_accepted_recoding(tmp_path):
    project = feed_project(tmp_path).write_days([5, 6], SMALL_FEED, lambda rows: rows.assign(user=rows.user + 1000))
    outcomes = project.night(4), project.accepted(5), project.night(6)
    assert [(outcome.status, outcome.low_rank) for outcome in outcomes] == [("published", [PAIR])] * 3


def test_a_backtest_is_not_held_for_the_format(tmp_path):
    project = feed_project(tmp_path, days=9).write_days(range(3), WITHOUT_TASTES)
    nights = project.json("backtest", "--start", SMALL_FEED.date(2), "--end", SMALL_FEED.date(7))["nights"]
    assert (nights[0]["low_rank"], nights[-1]["low_rank"], nights[-1]["status"]) == ([], [PAIR], "published")


def test_updates_keep_the_term_and_stay_as_good(tmp_path):
    project, later = feed_project(tmp_path, days=7), frame(7, SMALL_FEED)
    project.night(4)
    [term], loss = project.scorer().model.low_rank, project.true_loss(later)
    for run in (lambda: project.update(5), lambda: project.hourly(6, 5)):
        outcome = run()
        assert (outcome.status, outcome.low_rank) == ("published", [PAIR])
        np.testing.assert_equal(project.scorer().model.low_rank[0].embeddings, term.embeddings)
        assert project.true_loss(later) == pytest.approx(loss, abs=0.001)


def test_moving_a_live_store_to_format_2_is_held_until_accepted_once(tmp_path):
    project = feed_project(tmp_path, days=9, selection={"low_rank": False})
    live = project.night(4).version
    project.configure(selection={"low_rank": True})
    for _ in range(2):  # the second run finds the stored version
        held = project.night(5)
        assert (held.status, project.scorer().version) == ("held", live)
        assert "needs bidders that read format 2" in held.reasons[0]
    assert project.night(5, accept=True).status == "published"

    project.configure(selection={"forbidden": [PAIR]}).accepted(6)  # it is worse without the term
    assert project.scorer().manifest.format_version == 1
    assert project.configure(selection={"forbidden": None}).night(7).status == "published"
    assert project.scorer().manifest.format_version == 2


def test_a_format_2_version_that_passed_earlier_is_held_once_the_setting_has_been_off(tmp_path):
    project = feed_project(tmp_path)
    assert project.night(4).status == "published"
    project.configure(selection={"low_rank": False}).night(4, accept=True)
    assert project.scorer().manifest.format_version == 1
    assert "newer format" in project.configure(selection={"low_rank": True}).night(4).reasons[0]
    assert project.night(4, accept=True).status == "published"


def test_a_rollback_says_if_it_goes_to_a_newer_format(tmp_path):
    project = feed_project(tmp_path, days=6)
    project.night(4)
    project.configure(selection={"low_rank": False}).accepted(5)
    assert "It has format 2: bidders with older scorers will keep" in project.command("rollback").output


def test_a_night_from_disk_gives_the_same_term(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_budget", memory._Budget())
    monkeypatch.setattr(memory, "_IN_MEMORY_SHARE", 0)
    (project := feed_project(tmp_path)).night(4)
    np.testing.assert_array_equal(*(each.scorer().score_batch(TOMORROW) for each in (project, trained[0])))


def test_rows_with_counts_give_the_term_of_the_same_rows_repeated():
    rows = frame(0, replace(SMALL_FEED, rows_per_day=30_000))
    counts, columns = 1 + rows.index.to_numpy() % 2, list(SMALL_FEED.COLUMNS)
    counted, repeated = (
        Classifier(columns, time="ts", low_rank=True).fit(each, each.click, weights)
        for each, weights in ((rows, counts), (rows.loc[rows.index.repeat(counts)], None))
    )
    assert counted.low_rank_ == [tuple(PAIR)]
    np.testing.assert_allclose(counted.predict_proba(TOMORROW), repeated.predict_proba(TOMORROW), atol=0.005)


def test_a_vector_that_is_not_finite_is_a_finding(trained):
    model = trained[0].scorer().model
    [term] = model.low_rank
    broken = tuple(each._replace(vectors=each.vectors * np.nan) for each in term.embeddings)
    assert not list(check_weights(model))
    assert list(check_weights(replace(model, low_rank=(replace(term, embeddings=broken),))))
