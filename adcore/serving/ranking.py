"""One request against many ads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from adcore.compiled import Floats, Integers
from adcore.errors import InputError
from adcore.model.model import Model, probabilities
from adcore.serving.batches import column_names
from adcore.serving.kernels import (
    PosteriorDraw,
    add_joint,
    candidate_scores,
    context_uncertainty,
    member_indices,
    rank_scores,
)
from adcore.serving.nested_fields import ABSENT, flatten_request, nested_fields
from adcore.serving.requests import Request, RequestReader, hash_requests
from adcore.serving.thompson import PosteriorStd, draw_seed, normal_quantiles

_NO_DRAWS = np.empty(0, np.float32)


class FeatureSplit:
    """A model's inputs and features, divided between a context and candidates that give some of the inputs."""

    def __init__(self, model: Model, spreads: PosteriorStd | None, given: frozenset[str]) -> None:
        def reader(of_candidates: bool) -> RequestReader:
            factors = [factor for factor in model.factors if (factor.input.name in given) == of_candidates]
            return RequestReader(
                model.inputs, factors, [n for n in model.inputs.names if (n in given) == of_candidates]
            )

        self.model, self.spreads = model, spreads
        self.context, self.candidate = reader(False), reader(True)
        theirs = {factor.name for factor in self.candidate.factors}
        alone = [feature for feature in model.features if theirs.issuperset(feature)]
        own = [feature for feature in model.features if theirs.isdisjoint(feature)]
        joint = [feature for feature in model.features if feature not in {*alone, *own}]
        self.candidate_members = member_indices(alone, self.candidate.factors)
        self.context_members = member_indices(own, self.context.factors)
        self.joint_members = member_indices(joint, [*self.context.factors, *self.candidate.factors])
        self.varying_members = member_indices([*alone, *joint], [*self.context.factors, *self.candidate.factors])
        self.unseen = spreads and (spreads.unseen(own), spreads.unseen([*alone, *joint]))

    def hashed(self, context: Request) -> tuple[Integers, Integers]:
        return hash_requests(*self.context.encoded([context]), 1, self.context.keys)

    def doubts(self, normals: Floats, seed: int) -> tuple[Floats, PosteriorDraw, PosteriorDraw]:
        """The table of standard deviations, and what goes with it for the context's features and for the others."""
        if not (self.spreads and self.unseen):
            raise ValueError("this needs the posterior: load or follow the model with posterior=True")
        return (
            self.spreads.table,
            PosteriorDraw(self.unseen[0], normals, seed),
            PosteriorDraw(self.unseen[1], normals, seed),
        )

    def variance(self, context: Request) -> float:
        table, own, _ = self.doubts(_NO_DRAWS, 0)
        return context_uncertainty(*self.hashed(context), self.context_members, table, own)

    def prepare(self, candidates: Sequence[Request], left_out: Request) -> "HashedCandidates":
        weights = self.model.weights
        hashes, starts = hash_requests(*self.candidate.encoded(candidates), len(candidates), self.candidate.keys)
        scores = np.full(len(candidates), weights.intercept)
        candidate_scores(hashes, starts, self.candidate_members, weights.table, scores)
        return HashedCandidates(self, hashes, starts, scores, left_out)


class HashedCandidates(NamedTuple):
    feature_split: FeatureSplit
    hashes: Integers
    starts: Integers
    scores: Floats
    left_out: Request
    """The inputs that the candidates' objects lack. They have no value, unless the context gives one."""

    def rank(self, context: Request, explore: float = 0, seed: int | None = None) -> Floats:
        division = self.feature_split
        hashed = division.hashed(
            {**self.left_out, **flatten_request(context, self.left_out)} if self.left_out else context
        )
        members, table = (division.context_members, division.joint_members), division.model.weights.table
        scores = rank_scores(*hashed, *members, self.hashes, self.starts, self.scores, table)
        if explore:
            scores += explore * self._draws(hashed, draw_seed(seed))
        return probabilities(scores)

    def _draws(self, context: tuple[Integers, Integers], seed: int) -> Floats:
        division = self.feature_split
        table, own, varying = division.doubts(normal_quantiles(), seed)
        sums = np.full(len(self.scores), context_uncertainty(*context, division.context_members, table, own))
        add_joint(*context, division.varying_members, self.hashes, self.starts, table, varying, sums)
        return sums


class Candidates:
    """Ads that are hashed once, and again only when the model changes. Made by `Scorer.prepare`."""

    def __init__(self, candidates: Any) -> None:
        self.rows = [dict(row) for row in as_rows(candidates)]
        self.hashed: HashedCandidates | None = None

    def __len__(self) -> int:
        return len(self.rows)


def as_rows(candidates: Any) -> Sequence[Request]:
    if isinstance(candidates, Sequence):
        return candidates
    columns = {name: candidates[name] for name in column_names(candidates)}
    try:
        rows = list(zip(*map(_scalars, columns.values()), strict=True))
    except ValueError:
        raise InputError("the candidates' columns differ in length") from None
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _scalars(column: Any) -> Any:
    """Python floats would lose the width of a float32, and with it the digits of its text."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        items = getattr(column.type, "value_type", column.type)
        if not pa.types.is_floating(items):
            return column.to_pylist()
        return (column.cast(items) if pa.types.is_dictionary(column.type) else column).to_numpy(zero_copy_only=False)
    return np.asarray(column) if str(getattr(column, "dtype", "")) == "float32" else column


def flat_rows(rows: Sequence[Request], names: Sequence[str], context: Request) -> tuple[list[Request], dict[str, None]]:
    """Return candidates with keys for their nested inputs, and the inputs that all their objects lack."""
    nested = [nested_fields(row, names) for row in rows]
    given = {name for each in nested for name, value in each.items() if value is not ABSENT}.union(*rows)
    context = flatten_request(context, given.intersection(names))
    flat: list[Request] = [
        {**row, **{name: context.get(name) if v is ABSENT else v for name, v in each.items() if name in given}}
        for row, each in zip(rows, nested, strict=True)
    ]
    return flat, {name: None for each in nested for name in each if name not in given}
