"""Compiled loops that add up the weights of hashed requests: score = intercept + Σ table[hash mod 2^bits].

The context is what all the candidates (ads) of an auction share. A joint feature has members from both.

`table` has 2^bits weights. `members` has a row for each feature, from `member_indices`. `hashes` and `starts` come from
`hash_and_sum`. Given a `PosteriorDraw`, the same sums run over a table of posterior standard deviations instead, and
add up a random deviation or a variance. Low-rank terms come as the three arrays of `packed_terms`.

A first load compiles these, so they are few, none calls another, and NumPy allocates for them.
"""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from adcore.compiled import Floats, Integers, in_place_kernel, inlined
from adcore.features.factors import Factor
from adcore.features.hashing import mix
from adcore.features.levels import Feature
from adcore.limits import MAX_CONJUNCTION_MEMBERS
from adcore.model.low_rank import LowRankTerm, dot_product, find_row
from adcore.serving.requests import RequestReader, hash_request

_this_thread: Any = threading.local()
"""The arrays that `hash_and_sum_one` reuses, by the number of factors."""


class PosteriorDraw(NamedTuple):
    """What a kernel needs to sum random deviations of the weights, or their variances, in place of the weights."""

    unseen: Floats
    """For each feature, the standard deviation of a level that has no slot."""
    normals: Floats
    """Quantiles of the standard normal distribution, to draw from. If it is empty, variances are added."""
    seed: int


class CandidateLevels(NamedTuple):
    """The hashed levels of some candidates."""

    hashes: Integers
    starts: Integers
    by_factor: Integers | None
    """The same hashes with a row for each factor, or None if a list has several."""

    @classmethod
    def of(cls, hashes: Integers, starts: Integers, count: int, factors: int) -> "CandidateLevels":
        """Return the levels of `count` candidates, from what `hash_and_sum` gives."""
        hashes = hashes[: starts[-1]].copy()
        return cls(hashes, starts, hashes.reshape(count, factors).T.copy() if len(hashes) == count * factors else None)


def member_indices(features: Sequence[Feature], factors: Sequence[Factor]) -> Integers:
    """Return an array with a row for each feature: its number of members, then their indices in `factors`."""
    places = {factor.name: place for place, factor in enumerate(factors)}
    members = np.zeros((len(features), 1 + MAX_CONJUNCTION_MEMBERS), np.int64)
    for row, feature in zip(members, features, strict=True):
        row[: 1 + len(feature)] = len(feature), *(places[name] for name in feature)
    return members


def packed_terms(terms: Sequence[LowRankTerm], factors: Sequence[Factor]) -> tuple[Integers, Integers, Floats] | None:
    """Return `sides`, `slots` and `vectors`: all the terms' embeddings end to end, or None without a term.

    Each term has two rows of `sides`, which give a factor's index in `factors` and the range of its slots.
    """
    if not (embeddings := [embedding for term in terms for embedding in term.embeddings]):
        return None
    names, width = [factor.name for factor in factors], max(each.vectors.shape[1] for each in embeddings)
    places = [names.index(name) for term in terms for name in term.pair]
    bounds = np.cumsum([0, *(len(each.vectors) for each in embeddings)])
    return (
        np.column_stack([places, bounds[:-1], bounds[1:] - 1]),
        np.concatenate([np.pad(each.slots, (0, 1)) for each in embeddings]),
        np.concatenate([np.pad(each.vectors, [(0, 0), (0, width - each.vectors.shape[1])]) for each in embeddings]),
    )


def hash_and_sum(
    data: bytes, separator: int, count: int, reader: RequestReader, members: Integers, table: Floats
) -> tuple[Integers, Integers, Floats]:
    """Hash the joined fields of `count` requests, and return `hashes`, `starts` and each one's sum of weights.

    Request r has hashes[starts[i]:starts[i + 1]] for factor f, where i = r · factors + f. `hashes` has room to spare.
    """
    hashes, starts = np.empty(len(data) + 1, np.uint32), np.empty(count * len(reader.keys) + 1, np.int64)
    _hash_and_sum(
        data, separator, reader.keys, reader.has_lists, members, table, hashes, starts, sums := np.empty(count)
    )
    return hashes, starts, sums


def hash_and_sum_one(
    data: bytes, separator: int, reader: RequestReader, members: Integers, table: Floats
) -> tuple[Integers, Integers, float]:
    """Do the same for one request, in arrays that the thread's next call may overwrite. New ones would cost 1 µs."""
    keys, reusable = reader.keys, _this_thread.__dict__
    arrays = reusable.get(len(keys))
    if arrays is None or len(arrays[0]) <= len(data):
        arrays = reusable[len(keys)] = hash_and_sum(data, separator, 1, reader, members, table)
    hashes, starts, sums = arrays
    return hashes, starts, _hash_and_sum(data, separator, keys, reader.has_lists, members, table, hashes, starts, sums)


@in_place_kernel
def _hash_and_sum(
    data: bytes,
    separator: int,
    keys: Integers,
    has_lists: bool | None,
    members: Integers,
    table: Floats,
    hashes: Integers,
    starts: Integers,
    sums: Floats,
) -> float:
    """Fill the three arrays that `hash_and_sum` returns, and return the last request's sum."""
    total = 0.0
    position = starts[0] = np.int64(0)  # a literal would compile `hash_request` twice
    for row in range(len(sums)):
        cell = row * len(keys)
        position = hash_request(data, position, separator, keys, has_lists, hashes, starts, cell)  # type: ignore[arg-type,assignment]
        sums[row] = total = _sum_features(members, hashes, starts[cell:], starts[cell + 1 :], table, None)
    return total


@in_place_kernel
def low_rank_sum(
    hashes: Integers, starts: Integers, table_size: int, sides: Integers, slots: Integers, vectors: Floats
) -> float:
    """Return the sum of one hashed request's low-rank terms."""
    total, mask = 0.0, np.uint32(table_size - 1)
    for a in range(0, len(sides), 2):
        first = find_row(slots, sides[a, 1], sides[a, 2], hashes[starts[sides[a, 0]]] & mask)
        second = find_row(slots, sides[a + 1, 1], sides[a + 1, 2], hashes[starts[sides[a + 1, 0]]] & mask)
        total += dot_product(vectors, first, vectors, second)
    return total


@in_place_kernel
def context_posterior_sum(
    context: Integers, starts: Integers, members: Integers, table: Floats, draw: PosteriorDraw
) -> float:
    """Return the sum of the drawn deviations, or of the variances, of the weights of the context's own features."""
    return _sum_features(members, context, starts, starts[1:], table, draw)


def add_joint_features(
    context: Integers,
    starts: Integers,
    members: Integers,
    candidates: CandidateLevels,
    table: Floats,
    draw: PosteriorDraw | None,
    result: Floats,
) -> None:
    """Add to each candidate's `result`, in place, the terms of features that may cross it with the context.

    In `members`, the candidates' factors are numbered after the context's.
    """
    factors = len(starts) - 1
    if candidates.by_factor is not None and starts.item(-1) == factors:
        mixed = np.empty(len(result), np.uint32)
        _add_single_valued(members, context, factors, candidates.by_factor, mixed, table, draw, result)
    elif len(result):
        hashes = np.concatenate([candidates.hashes, context[: starts[-1]]])
        bounds = np.empty((2, factors + (len(candidates.starts) - 1) // len(result)), np.int64)
        _add_with_lists(
            members, hashes, starts + len(candidates.hashes), candidates.starts, bounds, table, draw, result
        )


@in_place_kernel
def _add_with_lists(
    members: Integers,
    hashes: Integers,
    starts: Integers,
    candidate_starts: Integers,
    bounds: Integers,
    table: Floats,
    draw: PosteriorDraw | None,
    scores: Floats,
) -> None:
    """Add the features' terms to each candidate's score, one by one. `bounds` is room for two numbers a factor."""
    firsts, ends, context_factors = bounds[0], bounds[1], len(starts) - 1
    for place in range(context_factors):
        firsts[place], ends[place] = starts[place], starts[place + 1]
    cell = 0
    for row in range(len(scores)):
        for place in range(context_factors, len(firsts)):
            firsts[place], ends[place] = candidate_starts[cell], candidate_starts[cell + 1]
            cell += 1
        scores[row] += _sum_features(members, hashes, firsts, ends, table, draw)


@in_place_kernel
def _add_single_valued(
    members: Integers,
    context: Integers,
    context_factors: int,
    columns: Integers,
    mixed: Integers,
    table: Floats,
    draw: PosteriorDraw | None,
    scores: Floats,
) -> None:
    """Add the features' terms to each candidate's score, in the fast case where every factor has one level.

    It goes a feature at a time, so that the mixing vectorises and the reads of the table overlap. `columns` is the
    candidates' `by_factor`, and `mixed` is room for a hash of each.
    """
    rows, mask = len(scores), np.uint32(len(table) - 1)
    for feature in range(len(members)):
        for index in range(members[feature, 0]):
            place = members[feature, index + 1]
            if place >= context_factors:
                column = columns[place - context_factors]
                for row in range(rows):
                    mixed[row] = mix(mixed[row], column[row]) if index else column[row]
            else:
                value = context[place]
                for row in range(rows):
                    mixed[row] = mix(mixed[row], value) if index else value
        for row in range(rows):
            scores[row] += _slot_term(table, mixed[row] & mask, feature, draw)


@inlined
def _sum_features(
    members: Integers, hashes: Integers, firsts: Integers, ends: Integers, table: Floats, draw: PosteriorDraw | None
) -> float:
    """Return the sum of one request's terms over every level of every feature.

    Factor f has the levels hashes[firsts[f]:ends[f]].
    """
    total, mask = 0.0, np.uint32(len(table) - 1)
    for feature in range(len(members)):
        combinations, size = 1, members[feature, 0]
        for member in range(1, size + 1):
            combinations *= ends[members[feature, member]] - firsts[members[feature, member]]
        for combination in range(combinations):
            # Its digits, in the bases that are the members' lengths, pick an item from each.
            level, digits = np.uint32(0), combination
            for member in range(1, size + 1):
                place = members[feature, member]
                at = firsts[place]
                if digits:
                    digits, item = divmod(digits, ends[place] - at)
                    at += item
                level = mix(level, hashes[uint64(at)]) if member > 1 else hashes[uint64(at)]
            total += _slot_term(table, level & mask, feature, draw)
    return total


@inlined
def _slot_term(table: Floats, slot: Any, feature: int, draw: PosteriorDraw | None) -> Any:
    """Return a slot's weight or, given `draw`, the weight's random deviation or its variance.

    A deviation depends on the seed and the slot alone, so every candidate that has the slot gets the same one.
    """
    if draw is None:
        return table[slot]
    std = table[slot] if table[slot] else draw.unseen[feature]
    if not len(draw.normals):
        return std * std
    seed = uint64(draw.seed)
    draw_hash = mix(mix(np.uint32(seed), np.uint32(slot)), np.uint32(seed >> uint64(32)))
    return std * draw.normals[draw_hash & np.uint32(len(draw.normals) - 1)]
