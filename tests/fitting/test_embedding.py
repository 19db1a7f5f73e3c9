"""One update of a low-rank term's side, against the formulas written out level by level."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from adcore.fitting import embedding
from adcore.fitting.design import Block, FeatureColumn
from adcore.fitting.embedding import RANK, EmbeddingPosterior, SortedRows
from adcore.model.low_rank import Embedding, LowRankTerm
from adcore.rows.map_reduce import LocalShards


def test_an_update_follows_the_formulas(monkeypatch):
    monkeypatch.setattr(embedding, "_MAX_STEP", 100)

    def side(levels, seed):
        start = EmbeddingPosterior.at_prior(FeatureColumn(np.arange(levels), np.full(levels, 9), False), seed)
        prior, covariance = (np.cov(random.normal(0, 0.5, (RANK, 50))) for _ in range(2))
        return replace(start, prior=prior, covariance=covariance, uncertainty=random.random(levels + 1))

    random, rows = np.random.default_rng(0), 9000
    own, other = side(300, 1), side(40, 2)
    a, b = random.integers(301, size=rows, dtype="u4"), random.integers(41, size=rows, dtype="u4")
    rest, labels, weights = np.float32([random.normal(-1, 1, rows), random.random(rows) < 0.3, 1 + a % 3])
    pieces = []
    for day_weight, half in ((0.5, slice(0, None, 2)), (1, slice(1, None, 2))):
        block = Block(labels[half], rest[half], rest[half], weights[half].astype(int), None, {}, 0, day_weight)
        pieces.append(SortedRows.of(block, a[half], b[half], rest[half]))
        weights[half] *= day_weight
    new = own.updated(LocalShards(pieces, [rows // 2] * 2), other)

    second_moments = []
    for level in range(300):
        mine, u = a == level, own.means[level]
        v, n, y = other.means[b[mine]].astype(float), weights[mine], labels[mine]
        p = expit(rest[mine] + v @ u)
        pull, information = v.T @ (n * (y - p + p * (1 - p) * (v @ u))), v.T * (n * p * (1 - p)) @ v
        echo = np.sum(n * (y - p) ** 2 * other.uncertainty[b[mine]]) * other.covariance
        precision, mean = information + np.linalg.inv(own.prior), new.means[level]
        np.testing.assert_allclose(precision @ mean, pull - echo @ (u + mean) / 2, atol=1e-3)
        second_moments.append(np.outer(mean, mean) + np.linalg.inv(precision))
    np.testing.assert_allclose(new.prior, np.mean(second_moments, axis=0), atol=1e-5)
    assert not new.means[-1].any()


@given(st.sets(st.integers(0, 255) | st.integers(0, 2**28 - 1), max_size=40), st.lists(st.integers(0, 300)))
def test_a_level_finds_its_row_however_unevenly_the_slots_lie(slots, others):
    slots = sorted(slots)
    term = LowRankTerm(("a", "b"), (Embedding(np.uint32(slots), np.arange(len(slots) + 1)[:, None]),), 28)
    expected = [slots.index(slot) if slot in slots else len(slots) for slot in slots + others]
    assert term.vectors(0, np.uint32(slots + others)).ravel().tolist() == expected
