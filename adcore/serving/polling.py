"""Calling a method at intervals on a background thread, also in a forked child."""

import os
from collections.abc import Callable
from threading import Event, Thread
from weakref import WeakMethod, WeakSet


class Poller:
    """A thread that calls a bound method at intervals, until it is stopped or the method's object is collected."""

    def __init__(self, method: Callable[[], None], interval: float) -> None:
        self._method, self._interval = WeakMethod(method), interval
        self._start()
        _running.add(self)

    def stop(self) -> None:
        """End the polling, without waiting for a call that is under way."""
        _running.discard(self)
        self._stopped.set()

    def _start(self) -> None:
        """Start the polling thread."""
        self._stopped = Event()
        Thread(target=self._poll, name="adcore-follow", daemon=True).start()

    def _poll(self) -> None:
        """Call the method after each interval, until stopped or the method's object is gone."""
        while not self._stopped.wait(self._interval) and (method := self._method()):
            method()
            del method  # it would keep its object alive during the wait


def _restart_after_fork() -> None:
    """Start each poller's thread again, since a child has none of its parent's."""
    for poller in _running:
        poller._start()


_running: WeakSet[Poller] = WeakSet()
os.register_at_fork(after_in_child=_restart_after_fork)
