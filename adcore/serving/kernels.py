"""Compiled loops that add up the weights of hashed requests: score = intercept + Σ table[hash mod 2^bits].

The context is what all the candidates (ads) of an auction share. A joint feature has members from both.

`table` has 2^bits weights. `members` has a row for each feature, from `member_indices`. `hashes` and `starts` come from
`hash_requests`. Given a `PosteriorDraw`, the same sums run over a table of posterior standard deviations instead, and
add up a random deviation or a variance. Low-rank terms come as the three arrays of `packed_terms`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.features.factors import Factor
from adcore.features.hashing import mix
from adcore.features.levels import Feature
from adcore.limits import MAX_CONJUNCTION_MEMBERS
from adcore.model.low_rank import LowRankTerm, dot_product, find_row
from adcore.model.model import sigmoid
from adcore.serving.requests import hash_requests


class PosteriorDraw(NamedTuple):
    """What a kernel needs to sum random deviations of the weights, or their variances, in place of the weights."""

    unseen: Floats
    """For each feature, the standard deviation of a level that has no slot."""
    normals: Floats
    """Quantiles of the standard normal distribution, to draw from. If it is empty, variances are added."""
    seed: int


def member_indices(features: Sequence[Feature], factors: Sequence[Factor]) -> Integers:
    """Return an array with a row for each feature: its number of members, then their indices in `factors`."""
    places = {factor.name: place for place, factor in enumerate(factors)}
    members = np.zeros((len(features), 1 + MAX_CONJUNCTION_MEMBERS), np.int64)
    for row, feature in zip(members, features, strict=True):
        row[: 1 + len(feature)] = len(feature), *(places[name] for name in feature)
    return members


def packed_terms(terms: Sequence[LowRankTerm], factors: Sequence[Factor]) -> tuple[Any, Any, Any]:
    """Return `sides`, `slots` and `vectors`: all the terms' embeddings end to end, or three times None without a term.

    Each term has two rows of `sides`, which give a factor's index in `factors` and the range of its slots.
    """
    if not (embeddings := [embedding for term in terms for embedding in term.embeddings]):
        return None, None, None
    names, width = [factor.name for factor in factors], max(each.vectors.shape[1] for each in embeddings)
    places = [names.index(name) for term in terms for name in term.pair]
    bounds = np.cumsum([0, *(len(each.vectors) for each in embeddings)])
    return (
        np.column_stack([places, bounds[:-1], bounds[1:] - 1]),
        np.concatenate([np.pad(each.slots, (0, 1)) for each in embeddings]),
        np.concatenate([np.pad(each.vectors, [(0, 0), (0, width - each.vectors.shape[1])]) for each in embeddings]),
    )


@kernel
def probability(
    data: bytes,
    separator: int,
    keys: Integers,
    members: Integers,
    table: Floats,
    intercept: float,
    sides: Integers | None,
    slots: Integers,
    vectors: Floats,
) -> float:
    """Hash one request's joined fields, and return its probability."""
    hashes, starts = hash_requests(data, separator, np.int64(1), keys)  # type: ignore[arg-type]  # a literal would compile it again
    score = intercept + _sum_features(members, hashes, starts[:-1], starts[1:], table, None)
    if sides is not None:
        mask = np.uint32(len(table) - 1)
        for a in range(0, len(sides), 2):
            first = find_row(slots, sides[a, 1], sides[a, 2], hashes[starts[sides[a, 0]]] & mask)
            second = find_row(slots, sides[a + 1, 1], sides[a + 1, 2], hashes[starts[sides[a + 1, 0]]] & mask)
            score += dot_product(vectors, first, vectors, second)
    return sigmoid(score)


@kernel
def candidate_scores(hashes: Integers, starts: Integers, members: Integers, table: Floats, scores: Floats) -> None:
    """Add to each candidate's score, in place, the weights of the features that need nothing from the context."""
    width = (len(starts) - 1) // max(len(scores), 1)
    for row in range(len(scores)):
        cells = starts[row * width : (row + 1) * width + 1]
        scores[row] += _sum_features(members, hashes, cells[:-1], cells[1:], table, None)


@kernel
def rank_scores(
    context: Integers,
    starts: Integers,
    context_members: Integers,
    joint_members: Integers,
    candidate_hashes: Integers,
    candidate_starts: Integers,
    scores: Floats,
    table: Floats,
) -> Floats:
    """Return each candidate's log odds: its prepared score, plus the context's features and the joint features."""
    result = scores + _sum_features(context_members, context, starts[:-1], starts[1:], table, None)
    add_joint_features(context, starts, joint_members, candidate_hashes, candidate_starts, table, None, result)
    return result


@kernel
def add_joint_features(
    context: Integers,
    starts: Integers,
    members: Integers,
    candidate_hashes: Integers,
    candidate_starts: Integers,
    table: Floats,
    draw: PosteriorDraw | None,
    result: Floats,
) -> None:
    """Add to each candidate's `result`, in place, the terms of features that may cross it with the context.

    In `members`, the candidates' factors are numbered after the context's.
    """
    context_factors, width = len(starts) - 1, (len(candidate_starts) - 1) // max(len(result), 1)
    if len(context) == context_factors and len(candidate_hashes) == len(candidate_starts) - 1:
        _add_single_valued(members, context, candidate_hashes, width, table, draw, result)
        return
    hashes = np.empty(len(context) + len(candidate_hashes), np.uint32)
    firsts, ends = np.empty(context_factors + width, np.int64), np.empty(context_factors + width, np.int64)
    for at in range(len(hashes)):
        hashes[at] = context[at] if at < len(context) else candidate_hashes[at - len(context)]
    for row in range(len(result)):
        for place in range(context_factors + width):
            cell = row * width + place - context_factors
            firsts[place] = starts[place] if place < context_factors else len(context) + candidate_starts[cell]
            ends[place] = starts[place + 1] if place < context_factors else len(context) + candidate_starts[cell + 1]
        result[row] += _sum_features(members, hashes, firsts, ends, table, draw)


@kernel
def context_posterior_sum(
    context: Integers, starts: Integers, members: Integers, table: Floats, draw: PosteriorDraw
) -> float:
    """Return the sum of the drawn deviations, or of the variances, of the weights of the context's own features."""
    return _sum_features(members, context, starts[:-1], starts[1:], table, draw)


@kernel
def _add_single_valued(
    members: Integers,
    context: Integers,
    candidates: Integers,
    width: int,
    table: Floats,
    draw: PosteriorDraw | None,
    scores: Floats,
) -> None:
    """Add the features' terms to each candidate's score, in the fast case where every factor has one level.

    It goes a feature at a time, so that the mixing vectorises and the reads of the table overlap.
    """
    rows, mask = len(scores), np.uint32(len(table) - 1)
    columns, mixed = np.empty((width, rows), np.uint32), np.empty(rows, np.uint32)
    for row in range(rows):
        for place in range(width):
            columns[place, row] = candidates[row * width + place]
    for feature in range(len(members)):
        for index in range(members[feature, 0]):
            place = members[feature, index + 1]
            if place >= len(context):
                column = columns[place - len(context)]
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
