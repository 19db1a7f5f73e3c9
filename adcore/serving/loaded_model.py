"""A stored version in memory, with the tables that the scoring kernels take."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from adcore.compiled import Integers
from adcore.errors import StoreError
from adcore.features.levels import Levels
from adcore.model.model import sigmoid
from adcore.serving.input_sample import InputSample, one_level_each
from adcore.serving.kernels import hash_and_sum_one, low_rank_sum, member_indices, packed_terms
from adcore.serving.nested_fields import flatten_request, name_splits
from adcore.serving.ranking import FeatureSplit, HashedCandidates, flat_rows
from adcore.serving.requests import Request, RequestReader
from adcore.serving.thompson import PosteriorStd
from adcore.store.artifact import Artifact

_VECTOR_TOLERANCE = 1e-9
"""The relative error allowed on a test vector. Lower would refuse mere rounding; higher could miss a real fault."""


class LoadedModel:
    """One version, checked against its test vectors and ready to score. Calls need no lock."""

    def __init__(self, artifact: Artifact, posterior: bool) -> None:
        self.manifest, self.model = artifact.manifest, artifact.model()
        self.inputs = frozenset(self.model.inputs.names)
        self.dotted = [name for name in self.model.inputs.names if "." in name]
        self.objects = frozenset(outer for name in self.dotted for outer, _ in name_splits(name))
        self.reader = RequestReader(self.model.inputs, self.model.factors, self.model.inputs.names)
        self.members = member_indices(self.model.features, self.reader.factors)
        self.table, self.intercept = self.model.weights.table, self.model.weights.intercept
        self.terms = packed_terms(self.model.low_rank, self.reader.factors)
        posterior_std = PosteriorStd(artifact.posterior()) if posterior else None
        self.feature_split = lru_cache(64)(partial(FeatureSplit, self.model, posterior_std))
        self.sample = InputSample()
        # This also compiles the kernels while loading, and not during the first auction.
        for vector in artifact.vectors():
            scored = self.score(vector["request"]), *self.hash_candidates([vector["request"]]).rank({})
            if not np.allclose(scored, vector["probability"], _VECTOR_TOLERANCE, 0):
                raise StoreError(f"{self.manifest.version}: a test vector scores {scored}, not {vector['probability']}")
            if posterior:
                self.hash_candidates([vector["request"]]).rank({}, explore=1)
        self.hash_candidates([]).rank({}, explore=int(posterior))  # the kernel for no lists, if every vector has one

    def score(self, request: Request, sample: InputSample | None = None) -> float:
        """Return one request's probability. `sample` may take the request."""
        hashes, starts, total = self._hash(request)
        if self.terms:
            total += low_rank_sum(hashes, starts, len(self.table), *self.terms)
        if sample and sample.wants_request():
            sample.add(self.reader.names, [one_level_each(Levels(hashes, starts))])
        return sigmoid(self.intercept + total)

    def factor_levels(self, request: Request) -> dict[str, Levels]:
        """Return one request's hashed levels, by factor."""
        hashes, starts, _ = self._hash(request)
        return {
            name: Levels(hashes[start:end].copy(), None if end - start == 1 else np.array([0, end - start]))
            for name, start, end in zip(self.reader.names, starts[:-1], starts[1:], strict=True)
        }

    def _hash(self, request: Request) -> tuple[Integers, Integers, float]:
        """Return one request's hashes, where each factor's start, and the sum of its features' weights."""
        reader = self.reader
        fields = reader.fields(request)
        data, separator = reader.join_fields(fields, (fields,))
        if separator < 0:
            data, separator = reader.encode_checked([request], (fields,))
        return hash_and_sum_one(data, separator, reader, self.members, self.table)

    def hash_candidates(self, rows: Any, context: Request | None = None) -> HashedCandidates:
        """Hash candidates for ranking, and score the features that they decide alone.

        An input that only some candidates give is filled in from `context` for the others.
        """
        left_out: Request = {}
        keys = set().union(*rows)
        if not self.objects.isdisjoint(keys):
            rows, left_out = flat_rows(rows, self.dotted, context or {})
            keys = set().union(*rows)
        given = self.inputs.intersection(keys)
        if context is not None:
            context = flatten_request(context, given) if self.dotted else context
            if defaults := {name: context[name] for name in given if name in context}:
                rows = [{**defaults, **row} for row in rows]
        return self.feature_split(given if rows else self.inputs).prepare(rows, left_out)
