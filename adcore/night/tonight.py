"""One night's request."""

import getpass
import logging
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.errors import StoreError
from adcore.features.inputs import Inputs
from adcore.logs.calendar import Calendar
from adcore.night.incumbent import Incumbent, find_incumbent, why_no_update
from adcore.store.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tonight:
    config: Config
    date: date
    publish: bool = True
    accept: bool = False
    update: bool = False
    """Whether to fold the new rows into the incumbent, instead of training afresh."""

    @cached_property
    def store(self) -> Store:
        return Store.of(self.config)

    @cached_property
    def inputs(self) -> Inputs:
        return configured_inputs(self.config)

    @cached_property
    def incumbent(self) -> Incumbent | None:
        return find_incumbent(self.store, self.date)

    @property
    def why_no_update(self) -> str | None:
        return why_no_update(self.config, self.incumbent, self.date)

    @cached_property
    def parent(self) -> Incumbent:
        """The version that an update builds on."""
        if self.why_no_update or not self.incumbent:
            raise StoreError(f"{self.store.location}: can't update: {self.why_no_update}; use `adcore run`")
        return self.incumbent

    def fitted(self, days: list[Day]) -> list[Day]:
        """Those that it learns from: for an update, just the ones with rows after its parent's."""
        return [day for day in days if not self.update or day.stop > self.parent.trained_until]

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.config.logs.timezone)


def scheduled(tonight: Tonight) -> Tonight:
    """With nobody there to ask, an update that has nothing to build on becomes a full night."""
    if tonight.update and (reason := tonight.why_no_update):
        logger.info("training in full, since %s", reason)
        return replace(tonight, update=False)
    return tonight


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return "unknown"
