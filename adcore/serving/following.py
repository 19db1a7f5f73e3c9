"""A scorer that keeps up with the store."""

import logging
import os
from collections.abc import Iterable
from os import PathLike
from threading import Event, Thread
from typing import Self
from weakref import WeakSet, ref

from adcore.errors import StoreError
from adcore.serving.scorer import Loaded, Scorer
from adcore.store.store import Store

logger = logging.getLogger(__name__)


class FollowingScorer(Scorer):
    """A new version is loaded and checked on a thread of its own, then swapped in by one assignment."""

    def __init__(
        self, store: str | PathLike[str], name: str, interval: float, inputs: Iterable[str] | None, posterior: bool
    ) -> None:
        self._place, self._interval, self._posterior = (store, name), interval, posterior
        self._store: Store | None = Store.open(store, name)
        super().__init__(self._store.artifact(posterior=posterior), posterior)
        self._sent = self._loaded.inputs if inputs is None else frozenset(inputs)
        self._refuse_new_inputs(self.version, self.inputs)
        self.problem: str | None = None
        """Why the last look at the store left this scorer behind, if it did."""
        self._start()
        _following.add(self)

    def refresh(self) -> None:
        """Look now. Whatever goes wrong, the last good model stays."""
        try:
            self._store = store = self._store or Store.open(*self._place)
            if (version := store.live().version) != self.version:
                if manifest := store.manifest(version):  # spares fetching weights that won't be used
                    self._refuse_new_inputs(version, [column.name for column in manifest.inputs])
                self._loaded = Loaded(store.artifact(version, self._posterior), self._posterior)
                logger.info("now scoring with %s", version)
            self.problem = None
        except Exception as error:
            if str(error) != self.problem:
                logger.warning("still scoring with %s: %s", self.version, error)
            self.problem = str(error)

    def close(self) -> None:
        """Stop following. The scorer still works."""
        _following.discard(self)
        self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refuse_new_inputs(self, version: str, needed: Iterable[str]) -> None:
        if new := sorted(set(needed) - self._sent):
            raise StoreError(f"{version} needs the new inputs {new}; send them, and name them in follow(inputs=...)")

    def _start(self) -> None:
        self._closed = Event()
        Thread(target=_poll, args=(ref(self), self._closed, self._interval), name="adcore-follow", daemon=True).start()


def _poll(follower: "ref[FollowingScorer]", closed: Event, interval: float) -> None:
    """The reference is weak, so that a scorer that nobody holds any more takes its thread with it."""
    while not closed.wait(interval) and (scorer := follower()):
        scorer.refresh()
        del scorer


def _restart_after_fork() -> None:
    """A child has none of its parent's threads, and mustn't share its connections."""
    for scorer in _following:
        scorer._store = None
        scorer._start()


_following: WeakSet[FollowingScorer] = WeakSet()
os.register_at_fork(after_in_child=_restart_after_fork)
