"""Adding up the weights of hashed requests."""

from collections.abc import Sequence

import numpy as np
from numpy import uint64

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.features.factors import Factor
from adcore.features.hashing import mix
from adcore.features.levels import Feature
from adcore.limits import MAX_CONJUNCTION_MEMBERS
from adcore.model.model import sigmoid
from adcore.serving.requests import hash_requests


def members_of(features: Sequence[Feature], factors: Sequence[Factor]) -> Integers:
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
    hashes, starts = hash_requests(data, separator, 1, keys)
    return sigmoid(intercept + _sum(members, hashes, starts[:-1], starts[1:], table))


@kernel
def candidate_scores(hashes: Integers, starts: Integers, members: Integers, table: Floats, scores: Floats) -> None:
    """Add the features that each candidate decides alone."""
    width = (len(starts) - 1) // max(len(scores), 1)
    for row in range(len(scores)):
        cells = starts[row * width : (row + 1) * width + 1]
        scores[row] += _sum(members, hashes, cells[:-1], cells[1:], table)


@kernel
def ranked(
    data: bytes,
    separator: int,
    keys: Integers,
    own_members: Integers,
    joint_members: Integers,
    candidate_hashes: Integers,
    candidate_starts: Integers,
    scores: Floats,
    table: Floats,
) -> Floats:
    """Each candidate's probability in one context. The candidates' factors are placed after the context's."""
    context, starts = hash_requests(data, separator, 1, keys)
    shared = _sum(own_members, context, starts[:-1], starts[1:], table)
    own, width = len(keys), (len(candidate_starts) - 1) // max(len(scores), 1)
    result = scores + shared
    if len(context) == own and len(candidate_hashes) == len(candidate_starts) - 1:
        _add_single_valued(joint_members, context, candidate_hashes, width, table, result)
    else:
        hashes = np.empty(len(context) + len(candidate_hashes), np.uint32)
        firsts, ends = np.empty(own + width, np.int64), np.empty(own + width, np.int64)
        for at in range(len(hashes)):
            hashes[at] = context[at] if at < len(context) else candidate_hashes[at - len(context)]
        for row in range(len(scores)):
            for place in range(own + width):
                cell = row * width + place - own
                firsts[place] = starts[place] if place < own else len(context) + candidate_starts[cell]
                ends[place] = starts[place + 1] if place < own else len(context) + candidate_starts[cell + 1]
            result[row] += _sum(joint_members, hashes, firsts, ends, table)
    for row in range(len(result)):
        result[row] = sigmoid(result[row])
    return result


@kernel
def _add_single_valued(
    members: Integers, context: Integers, candidates: Integers, width: int, table: Floats, scores: Floats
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
            scores[row] += table[mixed[row] & mask]


@inlined
def _sum(members: Integers, hashes: Integers, firsts: Integers, ends: Integers, table: Floats) -> float:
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
            total += table[level & mask]
    return total
