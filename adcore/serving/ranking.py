"""Scoring many candidates (ads) in one context: the part of a request that they all share.

A feature belongs to the context, to the candidates, or jointly to both. Only joint features are summed for every
candidate in every auction, and with them any low-rank terms.
"""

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
    add_joint_features,
    candidate_scores,
    context_posterior_sum,
    member_indices,
    rank_scores,
)
from adcore.serving.nested_fields import ABSENT, flatten_request, nested_fields
from adcore.serving.requests import Request, RequestReader, hash_requests
from adcore.serving.thompson import PosteriorStd, draw_seed, normal_quantiles

_NO_NORMALS = np.empty(0, np.float32)


class FeatureSplit:
    """A model's inputs and features, divided between the candidates, which have the `given` inputs, and the context."""

    def __init__(self, model: Model, posterior_std: PosteriorStd | None, given: frozenset[str]) -> None:
        def reader(of_candidates: bool) -> RequestReader:
            factors = [factor for factor in model.factors if (factor.input.name in given) == of_candidates]
            return RequestReader(
                model.inputs, factors, [name for name in model.inputs.names if (name in given) == of_candidates]
            )

        self.model, self.posterior_std = model, posterior_std
        self.context, self.candidate = reader(False), reader(True)
        candidate_factors = {factor.name for factor in self.candidate.factors}
        candidate_only = [feature for feature in model.features if candidate_factors.issuperset(feature)]
        context_only = [feature for feature in model.features if candidate_factors.isdisjoint(feature)]
        joint = [feature for feature in model.features if feature not in {*candidate_only, *context_only}]
        self.candidate_members = member_indices(candidate_only, self.candidate.factors)
        self.context_members = member_indices(context_only, self.context.factors)
        self.joint_members = member_indices(joint, [*self.context.factors, *self.candidate.factors])
        self.varying_members = member_indices(
            [*candidate_only, *joint], [*self.context.factors, *self.candidate.factors]
        )
        self.unseen = posterior_std and (
            posterior_std.unseen(context_only),
            posterior_std.unseen([*candidate_only, *joint]),
        )

    def hash_context(self, context: Request) -> tuple[Integers, Integers]:
        """Return the hashes of the context's factors, and where each factor's hashes start."""
        return hash_requests(*self.context.encoded([context]), 1, self.context.keys)

    def vectors(self, reader: RequestReader, hashes: Integers, starts: Integers) -> dict[tuple[int, int], Floats]:
        """Return the vectors of hashed requests, by low-rank term and side, for the factors that `reader` reads."""
        if not self.model.low_rank:
            return {}
        places = {factor.name: place for place, factor in enumerate(reader.factors)}
        return {
            (number, side): term.vectors(side, hashes[starts[places[name] : -1 : len(places)]])
            for number, term in enumerate(self.model.low_rank)
            for side, name in enumerate(term.pair)
            if name in places
        }

    def posterior_draws(self, normals: Floats, seed: int) -> tuple[Floats, PosteriorDraw, PosteriorDraw]:
        """Return the table of posterior standard deviations, and a draw each for the context's features and the others.

        It raises ValueError if the model was loaded without its posterior.
        """
        if not (self.posterior_std and self.unseen):
            raise ValueError("this needs the posterior: load or follow the model with posterior=True")
        return (
            self.posterior_std.table,
            PosteriorDraw(self.unseen[0], normals, seed),
            PosteriorDraw(self.unseen[1], normals, seed),
        )

    def variance(self, context: Request) -> float:
        """Return the posterior variance of the log odds that the context's own features contribute."""
        table, context_draw, _ = self.posterior_draws(_NO_NORMALS, 0)
        return context_posterior_sum(*self.hash_context(context), self.context_members, table, context_draw)

    def prepare(self, candidates: Sequence[Request], left_out: Request) -> "HashedCandidates":
        """Hash the candidates, and add up the intercept and the features that each candidate decides alone."""
        weights = self.model.weights
        hashes, starts = hash_requests(*self.candidate.encoded(candidates), len(candidates), self.candidate.keys)
        scores = np.full(len(candidates), weights.intercept)
        candidate_scores(hashes, starts, self.candidate_members, weights.table, scores)
        return HashedCandidates(self, hashes, starts, scores, self.vectors(self.candidate, hashes, starts), left_out)


class HashedCandidates(NamedTuple):
    """Candidates hashed for one model, with the part of their scores that is the same in any context."""

    feature_split: FeatureSplit
    hashes: Integers
    starts: Integers
    scores: Floats
    vectors: dict[tuple[int, int], Floats]
    """The candidates' vectors, by low-rank term and side."""
    left_out: Request
    """The inputs that the candidates' objects lack. They have no value, unless the context gives one."""

    def rank(self, context: Request, explore: float = 0, seed: int | None = None) -> Floats:
        """Return each candidate's probability in a context, in the order given. `explore` scales Thompson sampling."""
        split = self.feature_split
        hashed = split.hash_context(
            {**self.left_out, **flatten_request(context, self.left_out)} if self.left_out else context
        )
        members, table = (split.context_members, split.joint_members), split.model.weights.table
        scores = rank_scores(*hashed, *members, self.hashes, self.starts, self.scores, table)
        if terms := len(split.model.low_rank):
            vectors = self.vectors | split.vectors(split.context, *hashed)
            for term in range(terms):
                scores += np.vecdot(vectors[term, 0], vectors[term, 1])
        if explore:
            scores += explore * self._draw_deviations(hashed, draw_seed(seed))
        return probabilities(scores)

    def _draw_deviations(self, context: tuple[Integers, Integers], seed: int) -> Floats:
        """Return how far one draw of the weights from the posterior moves each candidate's log odds."""
        split = self.feature_split
        table, context_draw, varying_draw = split.posterior_draws(normal_quantiles(), seed)
        sums = np.full(len(self.scores), context_posterior_sum(*context, split.context_members, table, context_draw))
        add_joint_features(*context, split.varying_members, self.hashes, self.starts, table, varying_draw, sums)
        return sums


class Candidates:
    """Ads that are hashed once, and again only when the model changes. Made by `Scorer.prepare`."""

    def __init__(self, candidates: Any) -> None:
        self.rows = [dict(row) for row in as_rows(candidates)]
        self.hashed: HashedCandidates | None = None

    def __len__(self) -> int:
        return len(self.rows)


def as_rows(candidates: Any) -> Sequence[Request]:
    """Return candidates as a sequence of dicts, whether they came as that or as a table."""
    if isinstance(candidates, Sequence):
        return candidates
    columns = {name: candidates[name] for name in column_names(candidates)}
    try:
        rows = list(zip(*map(_scalars, columns.values()), strict=True))
    except ValueError:
        raise InputError("the candidates' columns differ in length") from None
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _scalars(column: Any) -> Any:
    """Return a column's values as an iterable of scalars, in which a float32 stays a float32.

    A Python float would lose the width, and with it the digits of the value's text.
    """
    if isinstance(column, pa.Array | pa.ChunkedArray):
        items = getattr(column.type, "value_type", column.type)
        if not pa.types.is_floating(items):
            return column.to_pylist()
        return (column.cast(items) if pa.types.is_dictionary(column.type) else column).to_numpy(zero_copy_only=False)
    return np.asarray(column) if str(getattr(column, "dtype", "")) == "float32" else column


def flat_rows(rows: Sequence[Request], names: Sequence[str], context: Request) -> tuple[list[Request], dict[str, None]]:
    """Return the candidates with flat keys for their nested inputs, and the inputs that all their objects lack."""
    nested = [nested_fields(row, names) for row in rows]
    given = {name for fields in nested for name, value in fields.items() if value is not ABSENT}.union(*rows)
    context = flatten_request(context, given.intersection(names))
    flat: list[Request] = [
        {
            **row,
            **{
                name: context.get(name) if value is ABSENT else value for name, value in fields.items() if name in given
            },
        }
        for row, fields in zip(rows, nested, strict=True)
    ]
    return flat, {name: None for fields in nested for name in fields if name not in given}
