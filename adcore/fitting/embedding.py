"""The posterior of one side of a low-rank term u[a]·v[b], and its update while the other side is fixed.

It is approximate message passing (Lesieur, Krzakala and Zdeborová, 2017). Each level a has a normal posterior, from a
Newton step with these sums over its rows:

    G = Σ (y − p + h u·v) v,    A = Σ h v vᵀ,    B = Σ (y − p)² Cov[v],    h = p(1−p)
    Cov[u] = (A + C⁻¹)⁻¹,    u = Cov[u] (G − B u)

C is the prior's covariance, learned as the mean of E[u uᵀ]. B takes out the echo of u in the v that were fitted to the
same rows. Plain variational Bayes counts B as information instead, and so loses the weaker dimensions.

Arrays by level have a last row for all the levels that are too rare for a vector, which keeps the prior.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy import float32, uint64

from adcore import memory
from adcore.compiled import Floats, Integers, kernel, thread_map
from adcore.fitting import fast_math
from adcore.fitting.design import Block, FeatureColumn
from adcore.rows.map_reduce import Shards

RANK = 12
"""The most dimensions of a vector. More cost time by their square; fewer miss rich interactions."""
_MIN_ROWS = 4
"""The rows that a level needs for a vector. Fewer cost time for next to nothing; more lose small gains."""
_MAX_LEVELS = 1 << 18
"""The most levels of a column that get a vector, commonest first. More cost memory; fewer leave more traffic out."""
_BYTES_PER_LEVEL = 3500
"""The memory that an update needs for each level. Higher refuses more; lower may overrun the budget."""
_INITIAL_VARIANCE = 0.2
"""A dimension's prior variance at the start. Higher overfits the first updates; lower is slow to find anything."""
_DAMPING = 0.5
"""The share of B u that is taken at the new u. Higher converges slowly; lower can diverge on uneven traffic."""
_MAX_STEP = 1.0
"""The most that an update moves a level's scores, as a root mean square. Higher can diverge; lower is slow."""
_CHUNK_LEVELS = 256
"""The levels whose matrices are inverted at a time. More fall out of cache; fewer add overhead."""

_UPPER = np.triu_indices(RANK)
_ECHO, _INFORMATION = RANK + len(_UPPER[0]), -1
_WIDTH = 16 * ceil((_ECHO + 2) / 16)
"""A level's sums are G, the upper triangle of A, the size of B, and last Σ h, padded to fill whole vector registers."""
_PLACE_OF = np.zeros((RANK, RANK), int)
"""Where each element of A is among them."""
_PLACE_OF[_UPPER] = _PLACE_OF[_UPPER[::-1]] = RANK + np.arange(len(_UPPER[0]))


class SortedRows(NamedTuple):
    """A block's rows in the order of one side's levels, so that a level's sums stay in cache."""

    levels: Integers
    """Each row's index into that side's arrays."""
    other_levels: Integers
    rest: Floats
    """Each row's score without u·v."""
    labels: Floats
    weights: Floats

    @classmethod
    def of(cls, block: Block, levels: Integers, other_levels: Integers, rest: Floats) -> "SortedRows":
        """Sort a block's rows by `levels`, and weight them by their day and their counts."""
        weights = block.weight * block.times_counts(np.ones_like(block.labels))
        arrays: list[np.ndarray] = [levels, other_levels, rest.astype(float32), block.labels, weights]
        order = np.argsort(levels)
        return cls(*(memory.spill_if_needed(each[order]) for each in arrays))


@dataclass(frozen=True)
class EmbeddingPosterior:
    """The posterior of the vectors of one column's levels."""

    slots: Integers
    means: Floats
    uncertainty: Floats
    """The share of the term's prior variance that each level's rows leave unknown."""
    covariance: Floats
    """The usual Cov[u] for each unit of `uncertainty`, which stands in for each level's own in B."""
    prior: Floats

    @classmethod
    def at_prior(cls, column: FeatureColumn, seed: int | None = None) -> "EmbeddingPosterior":
        """Return the posterior of a column's commoner levels before any row. A seed draws the means at random."""
        commonest = np.sort(np.argsort(-column.hits, kind="stable")[:_MAX_LEVELS])
        slots = column.slots[commonest[column.hits[commonest] >= min(_MIN_ROWS, column.hits.max())]]
        job = f"fitting the vectors of {len(slots):,} levels"
        memory.require(_BYTES_PER_LEVEL * len(slots), job, "turn off selection.low_rank")
        means, prior = np.zeros((len(slots) + 1, RANK), float32), _INITIAL_VARIANCE * np.eye(RANK)
        if seed is not None:
            means[:-1] = np.random.default_rng(seed).normal(0, np.sqrt(_INITIAL_VARIANCE), (len(slots), RANK))
        return cls(slots, means, np.ones(len(means)), prior, prior)

    def moved_to(self, column: FeatureColumn, bits: int) -> "EmbeddingPosterior":
        """Return the posterior for a column of other rows, with no more bits. New levels start at the prior."""
        new = self.at_prior(column)
        _, here, there = np.intersect1d(new.slots, self.slots % (1 << bits), return_indices=True)
        new.means[here], new.uncertainty[here] = self.means[there], self.uncertainty[there]
        return replace(new, covariance=self.covariance, prior=self.prior)

    @cached_property
    def summands(self) -> Floats:
        """What a row multiplies and adds to the other side's sums, for each level of this one."""
        summands = np.ones((len(self.means), _WIDTH), float32)
        summands[:, :RANK], summands[:, _ECHO] = self.means, self.uncertainty
        summands[:, RANK:_ECHO] = self.means[:, _UPPER[0]] * self.means[:, _UPPER[1]]
        return summands

    def updated(self, rows: Shards[SortedRows], other: "EmbeddingPosterior") -> "EmbeddingPosterior":
        """Return the posterior after one pass over the rows, with the other side as it is."""

        def solve(first: int) -> tuple[Floats, Floats]:
            """Fill in some levels' means and variances, and return their covariances' sum, plain and times Σ h."""
            chunk = slice(first, min(first + _CHUNK_LEVELS, len(self.slots)))
            by_level = np.ascontiguousarray(sums[chunk].T)
            precision, echo = by_level[_PLACE_OF] + prior_precision, by_level[_ECHO]
            pull = by_level[:RANK] - (1 - _DAMPING) * echo * (other.covariance @ self.means[chunk].T)
            damped = _inverted(precision + _DAMPING * other.covariance[..., None] * echo)
            steps = np.einsum("ijn,jn->in", damped, pull) - self.means[chunk].T
            moves = np.sum(steps * np.einsum("ijn,jn->in", precision - prior_precision, steps), axis=0)
            steps /= np.sqrt(np.maximum(moves / (_MAX_STEP**2 * by_level[_INFORMATION] + 1e-30), 1))
            means[chunk], covariances = self.means[chunk] + steps.T, _inverted(precision)
            variances[chunk] = np.einsum("ijn,ij->n", covariances, other.prior)
            return covariances.sum(axis=2), covariances @ by_level[_INFORMATION]

        sums, prior_precision = _newton_sums(rows, self.means, other), np.linalg.inv(self.prior)[..., None]
        means, variances = np.zeros_like(self.means), np.zeros(len(self.slots))
        total, weighted = np.sum(thread_map(solve, range(0, len(self.slots), _CHUNK_LEVELS)), axis=0)
        prior = (np.einsum("ni,nj->ij", means, means, dtype=float) + total) / len(self.slots)
        uncertainty, information = np.append(variances / np.sum(prior * other.prior), 1), sums[:, _INFORMATION]
        covariance = (weighted + information[-1] * prior) / np.sum(information * uncertainty)
        return EmbeddingPosterior(self.slots, means, uncertainty, covariance, prior)


def _newton_sums(rows: Shards[SortedRows], means: Floats, other: EmbeddingPosterior) -> Floats:
    """Return the sums of each level of one side."""

    def add(piece: SortedRows, sums: Floats) -> None:
        _add_newton_sums(*piece, means, copy.summands, sums)

    copy = replace(other)  # its summands are large, so they are made where the rows are, and freed afterwards
    return rows.accumulate(add, lambda: np.zeros((len(means), _WIDTH)))


@kernel
def _add_newton_sums(
    levels: Integers,
    other_levels: Integers,
    rest: Floats,
    labels: Floats,
    weights: Floats,
    means: Floats,
    summands: Floats,
    sums: Floats,
) -> None:
    """Add each sorted row to its level's sums."""
    width, products, residuals = uint64(summands.shape[1]), np.empty_like(rest), np.empty_like(rest)
    for row in range(len(rest)):
        own, other, product = levels[row], other_levels[row], float32(0)
        for at in range(RANK):
            product += means[own, at] * summands[other, at]
        products[row] = product
    for row in range(len(rest)):
        residuals[row] = labels[row] - float32(1) / (float32(1) + fast_math.exp(-(rest[row] + products[row])))
    of_level, echo, pull = np.zeros(width, float32), float32(0), np.zeros(RANK, float32)
    for row in range(len(rest)):
        own, other, residual = levels[row], other_levels[row], residuals[row]
        h = weights[row] * abs(residual) * (float32(1) - abs(residual))
        for place in range(width):  # also where G and B belong, since one plain loop vectorises
            of_level[place] += h * summands[other, place]
        z = weights[row] * residual + h * products[row]
        for at in range(RANK):
            pull[at] += z * summands[other, at]
        echo += weights[row] * residual * residual * summands[other, _ECHO]
        if row + 1 == len(rest) or levels[row + 1] != own:
            for at in range(RANK):
                of_level[at], pull[at] = pull[at], 0
            of_level[_ECHO], echo = echo, float32(0)
            for place in range(width):
                sums[own, place] += of_level[place]
                of_level[place] = 0


@kernel
def _inverted(matrices: Floats) -> Floats:
    """Invert positive definite matrices[:, :, n] in place by Gauss-Jordan, and return them.

    Going through all of them at once vectorises, and takes a tenth of NumPy's time.
    """
    size, _, count = matrices.shape
    scale = np.empty(count)
    for pivot in range(size):
        for n in range(count):
            scale[n], matrices[pivot, pivot, n] = 1 / matrices[pivot, pivot, n], 1
        for j in range(size):
            for n in range(count):
                matrices[pivot, j, n] *= scale[n]
        for i in range(size):
            for n in range(count if i != pivot else 0):
                scale[n], matrices[i, pivot, n] = matrices[i, pivot, n], 0
            for j in range(size if i != pivot else 0):
                for n in range(count):
                    matrices[i, j, n] -= scale[n] * matrices[pivot, j, n]
    return matrices
