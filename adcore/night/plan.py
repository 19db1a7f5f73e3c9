"""The plan of a run, resolved once at its start: its window, the versions to compare with, and what it may overrule."""

import datetime
from dataclasses import dataclass

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.extraction import window_dates
from adcore.errors import StoreError
from adcore.features.inputs import Inputs
from adcore.files import digest
from adcore.logs.calendar import Calendar
from adcore.night.predecessors import StoredModel, first_readable, why_no_update
from adcore.night.records import NightRecord, read_night_record
from adcore.resources import set_resource_limits
from adcore.store.backends.overlay import OverlayBackend
from adcore.store.store import Store


@dataclass(frozen=True)
class RunPlan:
    """What is fixed at the start of a night or an update: its config, log day, store and earlier versions."""

    config: Config
    date: datetime.date
    store: Store
    """The model store. A dry run's keeps its writes in memory."""
    inputs: Inputs
    window: list[datetime.date]
    """The dates of the training window."""
    live: StoredModel | None
    """The version that bidders have."""
    incumbent: StoredModel | None
    """The latest version of an earlier day that passed and wasn't rolled back."""
    is_update: bool
    """Whether the run is to update a version. The data checks then decide which, or that it must train in full."""
    overruled: NightRecord
    """What held this night when it last ran, if the run was asked to accept that."""
    notes: list[str]

    @property
    def calendar(self) -> Calendar:
        """The converter between dates and instants in the logs' time zone."""
        return Calendar(self.config.logs.timezone)

    @property
    def wider_inputs(self) -> Inputs:
        """The config's inputs, plus any others that the live version or the incumbent reads."""
        models = (stored.model for stored in (self.live, self.incumbent) if stored)
        return self.inputs.including(factor.input for model in models for factor in model.factors)

    @property
    def is_dry_run(self) -> bool:
        return isinstance(self.store.backend, OverlayBackend)

    @property
    def events_digest(self) -> str | None:
        """A digest of the paths of the label's events, or None if the label has no events."""
        return digest(sorted(paths)) if (paths := self.config.label.events) else None

    @property
    def meaning(self) -> str:
        """The sentence that says what the model's probability is of.

        Stored versions are compared by these words, so they can't change.
        """
        label = self.config.label
        outcome = f"a positive {label.column!r}" if label.column else f"an event within {label.window}"
        return (
            f"The probability of {outcome} for a request like those logged, corrected for the subsampling of negatives."
        )


def plan_run(
    config: Config,
    day: datetime.date,
    publish: bool = True,
    accept: bool = False,
    update: bool = False,
    scheduled: bool = False,
) -> RunPlan:
    """Return the plan of a run for a log day, looking up the live version and the incumbent in the store.

    It also sets this process's limits on memory and cores. An update that has nothing to build on raises `StoreError`,
    unless it is scheduled: with nobody there to ask, it then becomes a full night.
    """
    set_resource_limits(config.memory.bytes, config.cache_folder)
    store = Store.of(config)
    store = store if publish else Store(OverlayBackend(store.backend))
    live = incumbent = first_readable(store, store.trusted_before(day))
    pointer = store.last_pointer()
    if not (pointer and incumbent and pointer.version == incumbent.version):
        live = first_readable(store, [pointer.version] if pointer else [])

    notes = []
    if update and (reason := why_no_update(config, incumbent, day)):
        if not scheduled:
            raise StoreError(f"{store.location}: can't update: {reason}; use `adcore run`")
        notes, update = [f"trained in full, since {reason}"], False
    shown = read_night_record(store, day) if accept else NightRecord()
    if accept and not (shown and shown.is_held):
        why = "it wasn't held when it last ran" if shown else "nothing has been shown for it yet"
        notes.append(f"--accept overrules nothing on this run of {day}, since {why}")
    inputs, window = configured_inputs(config), window_dates(config, day)
    return RunPlan(config, day, store, inputs, window, live, incumbent, update, shown or NightRecord(), notes)
