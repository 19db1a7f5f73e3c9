"""What a bidder calls."""

import math
from collections.abc import Iterable
from datetime import timedelta
from functools import lru_cache, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from adcore.compiled import Floats
from adcore.errors import StoreError
from adcore.features.levels import feature_name
from adcore.model.model import Model
from adcore.serving.batches import encode_columns, score_table
from adcore.serving.exploring import Spreads
from adcore.serving.nesting import flattened, splits
from adcore.serving.ranking import Candidates, Division, Hashed, as_rows, flat_rows
from adcore.serving.requests import Request, RequestReader
from adcore.serving.sums import members_of, probability
from adcore.store.artifact import Artifact
from adcore.store.records import Manifest, now
from adcore.store.store import Store

if TYPE_CHECKING:
    from adcore.serving.following import FollowingScorer

INTERCEPT = "(intercept)"
_VECTOR_TOLERANCE = 1e-9


class Loaded:
    """One version, ready to score. Nothing in it changes, so a call that holds it needs no lock."""

    def __init__(self, artifact: Artifact, posterior: bool) -> None:
        self.manifest, self.model = artifact.manifest, artifact.model()
        self.inputs = frozenset(self.model.inputs.names)
        self.dotted = [name for name in self.model.inputs.names if "." in name]
        self.objects = frozenset(outer for name in self.dotted for outer, _ in splits(name))
        self.reader = RequestReader(self.model.inputs, self.model.factors, self.model.inputs.names)
        self.members = members_of(self.model.features, self.reader.factors)
        self.table, self.intercept = self.model.weights.table, self.model.weights.intercept
        spreads = Spreads(artifact.posterior()) if posterior else None
        self.division = lru_cache(64)(partial(Division, self.model, spreads))
        # This also compiles the kernels now, and not during the first auction.
        for vector in artifact.vectors():
            scored = self.score(vector["request"]), *self.hashed([vector["request"]]).rank({})
            if not np.allclose(scored, vector["probability"], _VECTOR_TOLERANCE, 0):
                raise StoreError(f"{self.manifest.version}: a test vector scores {scored}, not {vector['probability']}")
            if posterior:
                self.hashed([vector["request"]]).rank({}, explore=1)

    def score(self, request: Request) -> float:
        reader = self.reader
        fields = reader.fields(request)
        data, separator = reader.joined(fields, (fields,))
        if separator < 0:
            data, separator = reader.carefully([request], (fields,))
        return probability(data, separator, reader.keys, self.members, self.table, self.intercept)

    def hashed(self, rows: Any, context: Request | None = None) -> Hashed:
        left_out: Request = {}
        keys = set().union(*rows)
        if not self.objects.isdisjoint(keys):
            rows, left_out = flat_rows(rows, self.dotted, context or {})
            keys = set().union(*rows)
        given = self.inputs.intersection(keys)
        if context is not None:
            context = flattened(context, given) if self.dotted else context
            if defaults := {name: context[name] for name in given if name in context}:
                rows = [{**defaults, **row} for row in rows]
        return self.division(given if rows else self.inputs).prepare(rows, left_out)


class Scorer:
    """Probabilities from a published model. Safe to share between threads, and to use after a fork."""

    def __init__(self, artifact: Artifact, posterior: bool = False) -> None:
        self._loaded = Loaded(artifact, posterior)

    @staticmethod
    def load(store: str | PathLike[str], name: str, version: str | None = None, *, posterior: bool = False) -> "Scorer":
        """The live version, or the one named, from a folder or s3://bucket/prefix.

        `posterior` also loads what `uncertainty` and exploring need.
        """
        return Scorer(Store.open(store, name).artifact(version, posterior), posterior)

    @staticmethod
    def follow(
        store: str | PathLike[str],
        name: str,
        interval: float = 60,
        inputs: Iterable[str] | None = None,
        *,
        posterior: bool = False,
    ) -> "FollowingScorer":
        """The live version, looked up again every `interval` seconds.

        `inputs` are those that the caller sends, by default those of the first version. One that needs
        others is not taken.
        """
        from adcore.serving.following import FollowingScorer

        return FollowingScorer(store, name, interval, inputs, posterior)

    @property
    def version(self) -> str:
        return self._loaded.manifest.version

    @property
    def manifest(self) -> Manifest:
        return self._loaded.manifest

    @property
    def model(self) -> Model:
        return self._loaded.model

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._loaded.model.inputs.names

    @property
    def age(self) -> timedelta:
        """The time since the last rows that the model learned from."""
        return now() - self._loaded.manifest.trained_until

    def score(self, request: Request) -> float:
        """None is a missing value. An absent input is an error, and extra keys are ignored.

        An input such as `device.os` may come under that key, or nested.
        """
        return self._loaded.score(request)

    def score_batch(self, table: Any) -> Floats:
        """One probability a row, for an Arrow table, a pandas frame or a dict of columns."""
        return score_table(self._loaded.model, table)

    def prepare(self, candidates: Any) -> Candidates:
        """Hash candidates once, for many calls to `rank`. They must all give the same inputs."""
        prepared = Candidates(candidates)
        prepared.hashed = self._loaded.hashed(prepared.rows)
        return prepared

    def rank(self, context: Request, candidates: Any, *, explore: float = 0, seed: int | None = None) -> Floats:
        """Each candidate's probability, in the order given: that of `score(context | candidate)`.

        Candidates are a list of dicts, a table, or the result of `prepare`.

        With `explore` above 0 this is Thompson sampling: each weight is drawn once from its posterior, whose
        standard deviation is scaled by `explore`. A seed repeats a draw, so give each auction its own, or none.
        """
        if not 0 <= explore < math.inf:
            raise ValueError(f"explore is a scale of 0 or more, not {explore}")
        loaded = self._loaded
        if not isinstance(candidates, Candidates):
            return loaded.hashed(as_rows(candidates), context).rank(context, explore, seed)
        hashed = candidates.hashed
        if hashed is None or hashed.division.model is not loaded.model:
            hashed = candidates.hashed = loaded.hashed(candidates.rows)
        return hashed.rank(context, explore, seed)

    def uncertainty(self, request: Request) -> float:
        """The standard deviation of the log odds of `score`, relative to the overall rate."""
        return math.sqrt(self._loaded.division(frozenset()).variance(request))

    def explain(self, request: Request) -> dict[str, float]:
        """The log odds of `score`, as the intercept and each feature's part."""
        loaded = self._loaded
        loaded.score(request)  # for its errors
        model, request = loaded.model, flattened(request, loaded.dotted)
        encoded = encode_columns(model.inputs, {name: [request[name]] for name in model.inputs.names})
        weights = (loaded.table[model.weights.slots_of(levels).values] for levels in model.levels(encoded))
        parts = {feature_name(f): float(w.sum(dtype=float)) for f, w in zip(model.features, weights, strict=True)}
        return {INTERCEPT: loaded.intercept} | parts
