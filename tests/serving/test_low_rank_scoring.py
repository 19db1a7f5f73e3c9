import numpy as np
import pytest
import safetensors.numpy
from mmh3 import hash as murmur3
from scipy.special import expit, logit

from adcore import Scorer
from adcore.store.artifact import WEIGHTS
from tests.support.low_rank import with_random_terms
from tests.support.rows import REQUEST, artifact_of

PAIRS = ("ad", "site"), ("site", "unused")
VALUES = [None, "never seen", *map(str, range(20))]
ROWS = dict.fromkeys(("ad", "site", "unused"), VALUES[2:])
REQUESTS = [REQUEST | {"ad": ad, "site": site, "unused": ad} for ad in VALUES for site in VALUES]


@pytest.fixture(scope="module")
def artifact():
    return with_random_terms(artifact_of(), ROWS, *PAIRS)


def term_by_the_format(artifact, number, request):
    def vector(side, name):
        slot = murmur3(request[name] or "", murmur3(name, signed=False), signed=False) % 2**artifact.manifest.bits
        slots, vectors = (tensors[f"low_rank.{number}.{side}.{array}"].tolist() for array in ("slots", "vectors"))
        return vectors[slots.index(slot) if slot in slots else -1]

    tensors = safetensors.numpy.load(artifact.files[WEIGHTS])
    return np.dot(*(vector(*each) for each in enumerate(PAIRS[number])))


def test_only_a_version_with_a_term_is_format_2(artifact):
    assert (artifact_of().manifest.format_version, artifact.manifest.format_version) == (1, 2)


def test_every_call_adds_the_terms_as_the_format_says(artifact):
    scorer, linear = Scorer(artifact), Scorer(artifact_of())
    terms = np.array([[term_by_the_format(artifact, number, each) for number in (0, 1)] for each in REQUESTS])
    expected = expit(logit([*map(linear.score, REQUESTS)]) + terms.sum(axis=1))
    np.testing.assert_allclose([*map(scorer.score, REQUESTS)], expected, rtol=1e-11)
    columns = {name: [each[name] for each in REQUESTS] for name in REQUEST}
    np.testing.assert_allclose(scorer.score_batch(columns), expected, rtol=1e-11)
    explained = [*map(scorer.explain, REQUESTS[::7])]
    np.testing.assert_allclose([[each["ad · site"], each["site · unused"]] for each in explained], terms[::7])
    np.testing.assert_allclose(expit([sum(each.values()) for each in explained]), expected[::7])


@pytest.mark.parametrize("theirs", [(), ("ad",), ("site", "tags"), ("ad", "site"), tuple(REQUEST)])
def test_ranking_agrees_wherever_a_pairs_sides_come_from(artifact, theirs):
    scorer, candidates = Scorer(artifact), [{name: each[name] for name in theirs} for each in REQUESTS[::5]]
    for context in REQUESTS[::60]:
        expected = [scorer.score(context | each) for each in candidates]
        np.testing.assert_allclose(scorer.rank(context, scorer.prepare(candidates)), expected, rtol=1e-12)
    assert len(scorer.rank(REQUEST, [])) == 0


def test_exploring_holds_the_terms_fixed(artifact):
    def deviations(scorer):
        return logit(scorer.rank({}, REQUESTS, explore=1, seed=3)) - logit(scorer.rank({}, REQUESTS))

    np.testing.assert_allclose(deviations(Scorer(artifact, True)), deviations(Scorer(artifact_of(), True)), atol=1e-8)


def test_the_test_vectors_hit_both_sides_of_each_term_at_once(artifact):
    for number, (first, second) in enumerate(PAIRS):
        assert any(
            len({term_by_the_format(artifact, number, request | blank) for blank in ({}, {first: ""}, {second: ""})})
            == 3
            for request in (vector["request"] for vector in artifact.vectors()[-12:])
            if isinstance(request[first], str) and isinstance(request[second], str)
        )
