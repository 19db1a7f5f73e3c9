"""A run, resolved once: its window, the versions that it is set against, and what it may overrule."""

import datetime
from dataclasses import dataclass
from itertools import islice

from adcore.checks.first_records import first_sound_days
from adcore.checks.history import History
from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.extraction import window_dates
from adcore.errors import StoreError
from adcore.features.inputs import Inputs
from adcore.logs.calendar import Calendar
from adcore.machine import use_machine
from adcore.night.predecessors import StoredModel, first_readable, why_no_update
from adcore.night.shown import Shown, read_shown
from adcore.store.overlay import Overlay
from adcore.store.store import Store


@dataclass(frozen=True)
class RunPlan:
    config: Config
    date: datetime.date
    store: Store
    """For a dry run, one that keeps its writes in memory."""
    inputs: Inputs
    earlier_days: list[datetime.date]
    """Sound days from before the window, which fill it up where faults or missing logs have emptied it."""
    live: StoredModel | None
    incumbent: StoredModel | None
    """The latest version of an earlier day that passed and wasn't rolled back."""
    parent: StoredModel | None
    """For an update, the version to build on."""
    overruled: Shown
    """What held this night when it last ran, if the run was asked to accept that."""
    notes: list[str]

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.config.logs.timezone)

    @property
    def wider_inputs(self) -> Inputs:
        """The config's inputs, and any others that the versions to compare with read."""
        models = (each.model for each in (self.live, self.incumbent) if each)
        return self.inputs.including(factor.input for model in models for factor in model.factors)

    @property
    def is_dry_run(self) -> bool:
        return isinstance(self.store.backend, Overlay)

    @property
    def meaning(self) -> str:
        return meaning_of(self.config)

    @property
    def least_days(self) -> int:
        return _least_days(self.config)

    def history(self) -> History:
        return History(self.store, self.meaning, self.config.train.exclude)


def plan_run(
    config: Config,
    day: datetime.date,
    publish: bool = True,
    accept: bool = False,
    update: bool = False,
    scheduled: bool = False,
) -> RunPlan:
    """Resolve a request against the store, and fit this process to the run's memory budget and the machine's cores.

    With nobody there to ask, a scheduled update that has nothing to build on becomes a full night.
    """
    use_machine(config.memory.bytes, config.cache_folder)
    store = Store.of(config)
    store = store if publish else Store(Overlay(store.backend))
    live = incumbent = first_readable(store, store.trusted_before(day))
    pointer = store.last_pointer()
    if not (pointer and incumbent and pointer.version == incumbent.version):
        live = first_readable(store, [pointer.version] if pointer else [])

    notes, parent = [], incumbent if update else None
    if update and (reason := why_no_update(config, incumbent, day)):
        if not scheduled:
            raise StoreError(f"{store.location}: can't update: {reason}; use `adcore run`")
        notes, parent = [f"trained in full, since {reason}"], None
    shown = read_shown(store, day) if accept else Shown()
    if accept and not (shown and shown.is_held):
        why = "it wasn't held when it last ran" if shown else "nothing has been shown for it yet"
        notes.append(f"--accept overrules nothing on this run of {day}, since {why}")
    inputs, earlier_days = configured_inputs(config), _earlier_days(config, store, day)
    return RunPlan(config, day, store, inputs, earlier_days, live, incumbent, parent, shown or Shown(), notes)


def meaning_of(config: Config) -> str:
    """Word what the model's probability is of. Versions that word it alike have the same label."""
    label = config.label
    outcome = f"a positive {label.column!r}" if label.column else f"an event within {label.window}"
    return f"The probability of {outcome} for a request like those logged, corrected for the subsampling of negatives."


def _least_days(config: Config) -> int:
    """A model from fewer would lose to a stale one, and the gate would hold it."""
    return config.train.days // 2


def _earlier_days(config: Config, store: Store, day: datetime.date) -> list[datetime.date]:
    history, window = History(store, meaning_of(config), config.train.exclude), window_dates(config, day)
    recorded = (history.get(each) for each in reversed(window))
    sound = len(list(islice((each for each in recorded if each and each.profile), _least_days(config))))
    if not window or not (lacking := _least_days(config) - sound):
        return []
    earlier = list(islice((each.totals.date for each in history.before(window[0]) if each.profile), lacking))
    return sorted(earlier or first_sound_days(store, window[0], lacking))
