from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import kstest

from adcore import Scorer
from adcore.errors import StoreError
from adcore.serving.batches import encode_columns
from adcore.serving.mirror import fetch
from adcore.serving.vectors import make_vectors
from adcore.store.artifact import pack
from adcore.store.records import Description
from adcore.store.store import Store
from tests.serving.test_scorer import STORED
from tests.support.rows import REQUEST, artifact_of, posterior_of, publish, random_model

CONTEXT = {name: value for name, value in REQUEST.items() if name != "ad"}
ADS = [{"ad": "a"}, {"ad": "b"}, {"ad": "a"}]


@pytest.fixture(scope="module")
def half_known():
    """A model in which every other slot has no weight."""
    model = random_model()
    model = replace(
        model, weights=replace(model.weights, slots=model.weights.slots[::2], values=model.weights.values[::2])
    )
    description = Description(**artifact_of().manifest.model_dump())
    return model, Scorer(pack(model, posterior_of(model), description, make_vectors(model)), posterior=True)


def spreads(model, request):
    """Each slot that the request hits, with its standard deviation."""
    posterior = posterior_of(model)
    known = dict(zip(posterior.weights.slots.tolist(), posterior.precision, strict=True))
    levels = model.levels(encode_columns(model.inputs, {name: [value] for name, value in request.items()}))
    hit = [(slot, f) for f, each in zip(model.features, levels, strict=True) for slot in each.values % 1024]
    return np.array([known.get(slot, posterior.l2[feature]) ** -0.5 for slot, feature in hit])


@pytest.mark.parametrize("tags", ["x", "x,y"])
def test_draws_follow_the_posterior_and_an_unseen_level_its_prior(half_known, tags):
    (model, scorer), context = half_known, CONTEXT | {"tags": tags}
    expected = np.linalg.norm(spreads(model, context | ADS[0]))
    assert scorer.uncertainty(context | ADS[0]) == pytest.approx(expected, rel=1e-5)

    ads = scorer.prepare(ADS)
    draws = logit([scorer.rank(context, ads, explore=0.5, seed=seed) for seed in range(3000)])
    assert kstest(draws[:, 0], "norm", (logit(scorer.score(context | ADS[0])), 0.5 * expected)).pvalue > 0.01
    assert abs(np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1]) < 0.06
    assert np.array_equal(draws[:, 0], draws[:, 2]), "a slot is drawn once a call"


def test_a_seed_repeats_a_draw_however_the_request_is_divided(half_known):
    scorer = half_known[1]
    first = scorer.rank(CONTEXT, ADS, explore=1, seed=7)
    np.testing.assert_allclose(scorer.rank({}, [CONTEXT | ad for ad in ADS], explore=1, seed=7), first, rtol=1e-6)
    assert len({scorer.rank(CONTEXT, ADS, explore=1, seed=seed)[0] for seed in (7, 7, 8, -(10**30), None, None)}) == 5
    assert scorer.rank(CONTEXT, ADS, seed=7)[0] == pytest.approx(scorer.score(REQUEST))
    with pytest.raises(ValueError, match="0 or more, not nan"):
        scorer.rank(CONTEXT, ADS, explore=float("nan"))


def test_only_bidders_that_ask_for_the_posterior_get_it(tmp_path):
    publish(store := Store.open(tmp_path / "store", "ctr"), artifact_of())
    fetch(store, "ctr", copy := tmp_path / "copy")
    assert not list(copy.rglob("posterior*"))
    with pytest.raises(ValueError, match="posterior=True"):
        Scorer.load(copy, "ctr").rank(CONTEXT, ADS, explore=1)

    fetch(store, "ctr", copy, posterior=True)
    with Scorer.follow(copy, "ctr", posterior=True) as live:
        publish(store, artifact_of(2))
        version = fetch(store, "ctr", copy, posterior=True)
        live.refresh()
        assert (live.version, live.uncertainty(REQUEST) > 0) == (version, True)


def test_a_version_without_a_posterior_says_so():
    with pytest.raises(StoreError, match="has no posterior"):
        Scorer.load(STORED, "ctr", posterior=True)
