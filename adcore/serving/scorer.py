"""`Scorer` and `FollowingScorer`: the classes through which a bidder gets probabilities from a published model."""

import logging
import math
import os
from collections.abc import Iterable
from datetime import timedelta
from os import PathLike
from typing import Any, Self

import numpy as np

from adcore.compiled import Floats
from adcore.errors import StoreError
from adcore.features.levels import conjoin, feature_name
from adcore.model.model import Model
from adcore.serving.batches import score_table
from adcore.serving.input_sample import InputShares
from adcore.serving.loaded_model import LoadedModel
from adcore.serving.polling import Poller
from adcore.serving.ranking import Candidates
from adcore.serving.requests import Request, checked_request
from adcore.serving.tables import as_rows
from adcore.store.artifact import Artifact
from adcore.store.records import Manifest, now
from adcore.store.store import Store

logger = logging.getLogger(__name__)

INTERCEPT = "(intercept)"


class Scorer:
    """Scores requests with a published model. Safe to share between threads, and to use after a fork."""

    def __init__(self, artifact: Artifact, posterior: bool = False) -> None:
        self._loaded = LoadedModel(artifact, posterior)

    @staticmethod
    def load(store: str | PathLike[str], name: str, version: str | None = None, *, posterior: bool = False) -> "Scorer":
        """Load a model's live version, or the version named, from a folder or s3://bucket/prefix.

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
        """Return a scorer that keeps to the live version, by checking the store every `interval` seconds.

        `inputs` are the inputs that the caller sends, by default those of the first version. A version that needs
        others is not taken.
        """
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
        """The names of the inputs that a request must have."""
        return self._loaded.model.inputs.names

    @property
    def age(self) -> timedelta:
        """The time since the last rows that the model learned from."""
        return now() - self._loaded.manifest.trained_until

    def score(self, request: Request) -> float:
        """Return one request's probability.

        None is a missing value. An absent input is an error, and extra keys are ignored. An input such as `device.os`
        may come under that key, or nested.
        """
        loaded = self._loaded
        return loaded.score(request, loaded.sample)

    def score_batch(self, table: Any) -> Floats:
        """Return a probability for each row of an Arrow table, a pandas or Polars frame, or a dict of columns."""
        loaded = self._loaded
        return score_table(loaded.model, table, loaded.sample)

    def prepare(self, candidates: Any) -> Candidates:
        """Hash candidates once, for many calls to `rank`. They must all give the same inputs."""
        prepared = Candidates(candidates)
        prepared.hashed = self._loaded.hash_candidates(prepared.rows)
        return prepared

    def rank(self, context: Request, candidates: Any, *, explore: float = 0, seed: int | None = None) -> Floats:
        """Return each candidate's probability, in the order given: that of `score(context | candidate)`.

        Candidates are a list of dicts, a table, or the result of `prepare`.

        With `explore` above 0 this is Thompson sampling: each weight is drawn once from its posterior, whose
        standard deviation is scaled by `explore`. A seed repeats a draw, so give each auction its own, or none.
        """
        if not 0 <= explore < math.inf:
            raise ValueError(f"explore is a scale of 0 or more, not {explore}")
        loaded, context = self._loaded, checked_request(context)
        if not isinstance(candidates, Candidates):
            return loaded.hash_candidates(as_rows(candidates), context).rank(context, explore, seed, loaded.sample)
        hashed = candidates.hashed
        if hashed is None or hashed.feature_split.model is not loaded.model:
            hashed = candidates.hashed = loaded.hash_candidates(candidates.rows)
        return hashed.rank(context, explore, seed, loaded.sample)

    def uncertainty(self, request: Request) -> float:
        """Return the posterior standard deviation of a request's log odds, relative to the overall rate."""
        return math.sqrt(self._loaded.feature_split(frozenset()).variance(request))

    def explain(self, request: Request) -> dict[str, float]:
        """Return a request's log odds broken down by name, into the intercept, each feature and each low-rank term."""
        loaded = self._loaded
        model, factors = loaded.model, loaded.factor_levels(request)
        weights = (loaded.table[model.weights.slots_of(conjoin(factors, f)).values] for f in model.features)
        contributions = {
            feature_name(f): float(w.sum(dtype=float)) for f, w in zip(model.features, weights, strict=True)
        }
        for term in model.low_rank:
            term.add(factors, effect := np.zeros(1))
            contributions[term.name] = float(effect[0])
        return {INTERCEPT: loaded.intercept} | contributions

    def input_shares(self) -> dict[str, InputShares]:
        """Return how often each input is missing or unknown to the model, in the latest requests and in training.

        The requests are a sample of those that this version has had through `score`, `rank` and `score_batch`.
        """
        loaded = self._loaded
        return loaded.sample.shares(loaded.model, loaded.manifest.metrics.input_shares)


class FollowingScorer(Scorer):
    """A scorer that keeps to the store's live version.

    A new version is loaded and checked on a background thread, then swapped in by one assignment.
    """

    def __init__(
        self, store: str | PathLike[str], name: str, interval: float, inputs: Iterable[str] | None, posterior: bool
    ) -> None:
        self._store_and_name, self._posterior = (store, name), posterior
        self._store, self._process_id = Store.open(store, name), os.getpid()
        super().__init__(self._store.artifact(posterior=posterior), posterior)
        self._sent_inputs = self._loaded.inputs if inputs is None else frozenset(inputs)
        self._refuse_new_inputs(self.version, self.inputs)
        self.problem: str | None = None
        """Why the last refresh failed, or None if it succeeded."""
        self._poller = Poller(self.refresh, interval)

    def refresh(self) -> None:
        """Check the store at once, and switch to the live version if it has changed.

        Whatever goes wrong, the last good model stays, and `problem` says why.
        """
        try:
            if self._process_id != os.getpid():  # a forked child mustn't share its parent's connections
                self._store, self._process_id = Store.open(*self._store_and_name), os.getpid()
            store = self._store
            if (version := store.live().version) != self.version:
                if manifest := store.manifest(version):  # spares fetching weights that won't be used
                    self._refuse_new_inputs(version, [column.name for column in manifest.inputs])
                self._loaded = LoadedModel(store.artifact(version, self._posterior), self._posterior)
                logger.info("now scoring with %s", version)
            self.problem = None
        except Exception as error:
            if str(error) != self.problem:
                logger.warning("still scoring with %s: %s", self.version, error)
            self.problem = str(error)

    def close(self) -> None:
        """Stop following. The scorer still works."""
        self._poller.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refuse_new_inputs(self, version: str, needed: Iterable[str]) -> None:
        """Raise StoreError if a version needs inputs that the caller doesn't send."""
        if new := sorted(set(needed) - self._sent_inputs):
            raise StoreError(f"{version} needs the new inputs {new}; send them, and name them in follow(inputs=...)")
