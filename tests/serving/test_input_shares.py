"""The shares of missing and unknown values, in a bidder and in training."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from adcore import Scorer
from adcore.evaluation.input_shares import input_shares
from adcore.features.factors import Factor
from adcore.features.inputs import Input, Inputs
from adcore.model.model import Weights, build_model
from adcore.store.store import Store
from tests.support.project import COLUMNS, Project, frame
from tests.support.rows import REQUEST, artifact_of, publish, shard_of


def with_newcomers(rows):
    """A fifth of each day's rows have a publisher of that day alone, and a tenth have no advertiser."""
    rows.loc[::5, "publisher"] = f"new-{rows.ts.iloc[0]:%d}"
    rows.loc[::10, "advertiser"] = None
    return rows


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shares")).configure(selection={"keep": COLUMNS, "max_conjunctions": 0})
    return project, project.write_days(6, change=with_newcomers).night(3).version


@pytest.mark.parametrize("call", ["score", "rank", "prepared", "batch"])
def test_an_id_in_another_spelling_shows_against_training(trained, call):
    def shares(rows):
        scorer = trained[0].scorer(trained[1])
        if call == "batch":
            scorer.score_batch(rows)
        for row in rows[:1000].to_dict("records") if call != "batch" else []:
            ads = [{"advertiser": row["advertiser"]}] * 2
            if call == "score":
                scorer.score(row)
            else:
                scorer.rank(row, scorer.prepare(ads) if call == "prepared" else ads)
        return scorer.input_shares()

    rows = with_newcomers(frame(4))[COLUMNS]
    sound = shares(rows)
    assert (sound["publisher"].unknown, sound["advertiser"].missing) == pytest.approx((0.2, 0.1), abs=0.08)
    for each in sound.values():
        assert (each.missing, each.unknown) == pytest.approx(each[3:], abs=0.08)
    respelt = shares(rows.assign(advertiser=rows.advertiser.str.upper()))["advertiser"]
    assert respelt.unknown > 0.8 > 0.05 > respelt.unknown_in_training


def test_updates_record_the_shares_of_rows_that_were_new(trained):
    project = trained[0]
    for outcome in (project.update(4), project.hourly(5, 6)):
        recorded = project.store.manifest(outcome.version).metrics.input_shares
        assert (recorded["publisher"].unknown, recorded["advertiser"].missing) == pytest.approx((0.2, 0.1), abs=0.05)


def test_training_counts_traffic_and_a_lists_items_share_their_row():
    inputs = Inputs((tags := Input("tags", "list", ","),))
    known = shard_of({"tags": ["a"]}, inputs, [0]).columns[tags.encoded_name].flatten().to_numpy() % np.uint32(1 << 16)
    model = build_model(inputs, [Factor("tags", tags)], [("tags",)], Weights(16, 0, known, np.ones(1, np.float32)))
    shard = shard_of({"tags": ["a,b", None, "a"]}, inputs, [0, 1, 1], rates=1 / 8)
    assert dict(input_shares(model, [shard])["tags"]) == {"missing": 0.1, "unknown": 0.4}


def test_the_sample_follows_a_change_under_threads_and_starts_again_with_a_version(tmp_path):
    publish(store := Store.open(tmp_path, "ctr"), artifact_of(0))
    table = {name: [value] * 20_000 for name, value in (REQUEST | {"price": None}).items()}
    with Scorer.follow(tmp_path, "ctr", 3600) as live, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: live.score(REQUEST) if n % 100 else live.input_shares(), range(1200)))
        assert live.input_shares()["price"] == (1000, 0, None, None, None)
        live.score_batch(table)
        assert live.input_shares()["price"].missing == pytest.approx(0.156, abs=0.002)
        publish(store, artifact_of(1, seed=1))
        live.refresh()
        assert live.input_shares()["price"] == (0, None, None, None, None)


def test_a_version_from_an_earlier_release_has_only_the_bidders_shares():
    scorer = Scorer.load(Path(__file__).parents[1] / "stored/format-1", "ctr")
    scorer.score(dict.fromkeys(scorer.inputs))
    assert {(each.requests, each.missing, *each[3:]) for each in scorer.input_shares().values()} == {(1, 1, None, None)}
