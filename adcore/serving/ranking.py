"""Scoring many candidates (ads) in one context: the part of a request that they all share.

A feature belongs to the context, to the candidates, or jointly to both. Only joint features are summed for every
candidate in every auction, and with them any low-rank terms.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adcore.compiled import Floats, Integers
from adcore.features.levels import Levels
from adcore.model.model import Model, probabilities
from adcore.serving.input_sample import InputSample, one_level_each
from adcore.serving.kernels import (
    CandidateLevels,
    PosteriorDraw,
    add_joint_features,
    context_posterior_sum,
    hash_and_sum,
    hash_and_sum_one,
    member_indices,
)
from adcore.serving.nested_fields import ABSENT, flatten_request, nested_fields
from adcore.serving.requests import Request, RequestReader
from adcore.serving.tables import as_rows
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

    def hash_context(self, context: Request) -> tuple[Integers, Integers, float]:
        """Return the hashes of the context's factors, where each factor's start, and the sum of its own features."""
        reader, table = self.context, self.model.weights.table
        return hash_and_sum_one(*reader.encoded([context]), reader, self.context_members, table)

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
        return context_posterior_sum(*self.hash_context(context)[:2], self.context_members, table, context_draw)

    def prepare(self, candidates: Sequence[Request], left_out: Request) -> "HashedCandidates":
        """Hash the candidates, and add up the intercept and the features that each candidate decides alone."""
        weights, reader = self.model.weights, self.candidate
        hashes, starts, sums = hash_and_sum(
            *reader.encoded(candidates), len(candidates), reader, self.candidate_members, weights.table
        )
        levels = CandidateLevels.of(hashes, starts, len(candidates), len(reader.factors))
        return HashedCandidates(self, levels, sums + weights.intercept, self.vectors(reader, hashes, starts), left_out)


class HashedCandidates(NamedTuple):
    """Candidates hashed for one model, with the part of their scores that is the same in any context."""

    feature_split: FeatureSplit
    levels: CandidateLevels
    scores: Floats
    vectors: dict[tuple[int, int], Floats]
    """The candidates' vectors, by low-rank term and side."""
    left_out: Request
    """The inputs that the candidates' objects lack. They have no value, unless the context gives one."""

    def rank(
        self, context: Request, explore: float = 0, seed: int | None = None, sample: InputSample | None = None
    ) -> Floats:
        """Return each candidate's probability in a context, in the order given. `explore` scales Thompson sampling.

        `sample` may take the context and one of the candidates, as one request.
        """
        split = self.feature_split
        hashes, starts, context_sum = split.hash_context(
            {**self.left_out, **flatten_request(context, self.left_out)} if self.left_out else context
        )
        hashed, scores, table = (hashes, starts), self.scores + context_sum, split.model.weights.table
        add_joint_features(*hashed, split.joint_members, self.levels, table, None, scores)
        if sample and len(scores) and sample.wants_request():
            levels = one_level_each(Levels(*hashed)), *self.levels_of([sample.any_of(len(scores))])
            sample.add(split.context.names + split.candidate.names, [np.concatenate(levels)])
        if terms := len(split.model.low_rank):
            vectors = self.vectors | split.vectors(split.context, *hashed)
            for term in range(terms):
                scores += np.vecdot(vectors[term, 0], vectors[term, 1])
        if explore:
            scores += explore * self._draw_deviations(hashed, draw_seed(seed))
        return probabilities(scores)

    def levels_of(self, rows: Sequence[int] | Integers) -> Integers:
        """Return a row for each of these candidates, with one hashed level of each of its factors."""
        width = len(self.feature_split.candidate.factors)
        return one_level_each(Levels(*self.levels[:2]), np.add.outer(np.multiply(rows, width), np.arange(width)))

    def _draw_deviations(self, context: tuple[Integers, Integers], seed: int) -> Floats:
        """Return how far one draw of the weights from the posterior moves each candidate's log odds."""
        split = self.feature_split
        table, context_draw, varying_draw = split.posterior_draws(normal_quantiles(), seed)
        sums = np.full(len(self.scores), context_posterior_sum(*context, split.context_members, table, context_draw))
        add_joint_features(*context, split.varying_members, self.levels, table, varying_draw, sums)
        return sums


class Candidates:
    """Ads that are hashed once, and again only when the model changes. Made by `Scorer.prepare`."""

    def __init__(self, candidates: Any) -> None:
        self.rows = [dict(row) for row in as_rows(candidates)]
        self.hashed: HashedCandidates | None = None

    def __len__(self) -> int:
        return len(self.rows)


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
