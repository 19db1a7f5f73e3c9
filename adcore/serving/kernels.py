"""Adding up the weights of hashed requests.

Given `PosteriorDraw`, the same sums run over a table of standard deviations instead, and add up a draw or a variance.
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
from adcore.model.model import sigmoid
from adcore.serving.requests import hash_requests


class PosteriorDraw(NamedTuple):
    unseen: Floats
    """For each feature, the standard deviation of a level that has no slot."""
    normals: Floats
    """Quantiles of the normal distribution. With none, variances are added."""
    seed: int


def member_indices(features: Sequence[Feature], factors: Sequence[Factor]) -> Integers:
    """A row for each feature: its number of members, then their places among these factors."""
    places = {factor.name: place for place, factor in enumerate(factors)}
    members = np.zeros((len(features), 1 + MAX_CONJUNCTION_MEMBERS), np.int64)
    for row, feature in zip(members, features, strict=True):
        row[: 1 + len(feature)] = len(feature), *(places[name] for name in feature)
    return members


@kernel
def probability(
    data: bytes, separator: int, keys: Integers, members: Integers, table: Floats, intercept: float
) -> float:
    hashes, starts = hash_requests(data, separator, np.int64(1), keys)  # type: ignore[arg-type]  # a literal would compile it again
    return sigmoid(intercept + _sum(members, hashes, starts[:-1], starts[1:], table, None))


@kernel
def candidate_scores(hashes: Integers, starts: Integers, members: Integers, table: Floats, scores: Floats) -> None:
    """Add the features that each candidate decides alone."""
    width = (len(starts) - 1) // max(len(scores), 1)
    for row in range(len(scores)):
        cells = starts[row * width : (row + 1) * width + 1]
        scores[row] += _sum(members, hashes, cells[:-1], cells[1:], table, None)


@kernel
def rank_scores(
    context: Integers,
    starts: Integers,
    own_members: Integers,
    joint_members: Integers,
    candidate_hashes: Integers,
    candidate_starts: Integers,
    scores: Floats,
    table: Floats,
) -> Floats:
    """Each candidate's log odds in one context."""
    result = scores + _sum(own_members, context, starts[:-1], starts[1:], table, None)
    add_joint(context, starts, joint_members, candidate_hashes, candidate_starts, table, None, result)
    return result


@kernel
def add_joint(
    context: Integers,
    starts: Integers,
    members: Integers,
    candidate_hashes: Integers,
    candidate_starts: Integers,
    table: Floats,
    doubt: PosteriorDraw | None,
    result: Floats,
) -> None:
    """The candidates' factors are placed after the context's."""
    own, width = len(starts) - 1, (len(candidate_starts) - 1) // max(len(result), 1)
    if len(context) == own and len(candidate_hashes) == len(candidate_starts) - 1:
        _add_single_valued(members, context, candidate_hashes, width, table, doubt, result)
        return
    hashes = np.empty(len(context) + len(candidate_hashes), np.uint32)
    firsts, ends = np.empty(own + width, np.int64), np.empty(own + width, np.int64)
    for at in range(len(hashes)):
        hashes[at] = context[at] if at < len(context) else candidate_hashes[at - len(context)]
    for row in range(len(result)):
        for place in range(own + width):
            cell = row * width + place - own
            firsts[place] = starts[place] if place < own else len(context) + candidate_starts[cell]
            ends[place] = starts[place + 1] if place < own else len(context) + candidate_starts[cell + 1]
        result[row] += _sum(members, hashes, firsts, ends, table, doubt)


@kernel
def context_uncertainty(
    context: Integers, starts: Integers, members: Integers, table: Floats, doubt: PosteriorDraw
) -> float:
    return _sum(members, context, starts[:-1], starts[1:], table, doubt)


@kernel
def _add_single_valued(
    members: Integers,
    context: Integers,
    candidates: Integers,
    width: int,
    table: Floats,
    doubt: PosteriorDraw | None,
    scores: Floats,
) -> None:
    """A feature at a time, so that the mixing vectorises and the reads of the table overlap."""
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
            scores[row] += _term(table, mixed[row] & mask, feature, doubt)


@inlined
def _sum(
    members: Integers, hashes: Integers, firsts: Integers, ends: Integers, table: Floats, doubt: PosteriorDraw | None
) -> float:
    """The weights of every level of every feature, where factor f has hashes[firsts[f]:ends[f]]."""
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
            total += _term(table, level & mask, feature, doubt)
    return total


@inlined
def _term(table: Floats, slot: Any, feature: int, doubt: PosteriorDraw | None) -> Any:
    """A draw depends on the seed and the slot alone, so every candidate that has the slot gets the same one."""
    if doubt is None:
        return table[slot]
    spread = table[slot] if table[slot] else doubt.unseen[feature]
    if not len(doubt.normals):
        return spread * spread
    seed = uint64(doubt.seed)
    ticket = mix(mix(np.uint32(seed), np.uint32(slot)), np.uint32(seed >> uint64(32)))
    return spread * doubt.normals[ticket & np.uint32(len(doubt.normals) - 1)]
