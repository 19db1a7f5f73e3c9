"""A stored version in memory, with the tables that the scoring kernels take."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from adcore.errors import StoreError
from adcore.serving.kernels import member_indices, packed_terms, probability
from adcore.serving.nested_fields import flatten_request, name_splits
from adcore.serving.ranking import FeatureSplit, HashedCandidates, flat_rows
from adcore.serving.requests import Request, RequestReader
from adcore.serving.thompson import PosteriorStd
from adcore.store.artifact import Artifact

_VECTOR_TOLERANCE = 1e-9
"""The relative error allowed on a test vector. Lower would refuse mere rounding; higher could miss a real fault."""


class LoadedModel:
    """One version, checked against its test vectors and ready to score. It never changes, so calls need no lock."""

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
        # This also compiles the kernels while loading, and not during the first auction.
        for vector in artifact.vectors():
            scored = self.score(vector["request"]), *self.hash_candidates([vector["request"]]).rank({})
            if not np.allclose(scored, vector["probability"], _VECTOR_TOLERANCE, 0):
                raise StoreError(f"{self.manifest.version}: a test vector scores {scored}, not {vector['probability']}")
            if posterior:
                self.hash_candidates([vector["request"]]).rank({}, explore=1)

    def score(self, request: Request) -> float:
        """Return one request's probability."""
        reader = self.reader
        fields = reader.fields(request)
        data, separator = reader.join_fields(fields, (fields,))
        if separator < 0:
            data, separator = reader.encode_checked([request], (fields,))
        return probability(data, separator, reader.keys, self.members, self.table, self.intercept, *self.terms)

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
