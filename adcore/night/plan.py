"""The plan of a run, resolved once at its start: its window, the versions to compare with, and what it may overrule."""

import datetime
from dataclasses import dataclass

from adcore.checks.history import History
from adcore.checks.rulings import last_ruled_at
from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.extraction import window_dates
from adcore.errors import StoreError
from adcore.features.inputs import Inputs
from adcore.files import digest
from adcore.logs.calendar import DAY, Calendar
from adcore.night.predecessors import StoredModel, first_readable, why_no_update
from adcore.night.records import NightRecord, read_night_record
from adcore.night.schedule import instant_at
from adcore.resources import set_resource_limits
from adcore.store.backends.overlay import OverlayBackend
from adcore.store.records import LogTime
from adcore.store.store import Store


@dataclass(frozen=True)
class RunPlan:
    """What is fixed at the start of a night or an update: its config, log day, store and earlier versions."""

    config: Config
    time: LogTime
    store: Store
    """The model store. A dry run's keeps its writes in memory."""
    inputs: Inputs
    window: list[datetime.date]
    """The dates of the training window."""
    first_day: datetime.date | None
    """The first day to extract, for an hourly update that can rely on the stored records of the days before."""
    live: StoredModel | None
    """The version that bidders have."""
    incumbent: StoredModel | None
    """The latest version of an earlier day that passed and wasn't rolled back."""
    earlier_run: StoredModel | None
    """The live version or its base, if that has this run's log time."""
    is_update: bool
    """Whether the run is to update a version. The data checks then decide which, or that it must train in full."""
    overruled: NightRecord
    """What held this night when it last ran, if the run was asked to accept that."""
    base: str | None
    """The night's version that an hourly update must stem from, if it is to catch that night up."""
    notes: list[str]
    may_evict: bool = True
    """Whether the run may drop the cached days from before its window."""
    has_upgraded_bidders: bool = False
    """Whether bidders are taken to read any format, as in a backtest, where nobody could accept a newer one."""

    @property
    def date(self) -> datetime.date:
        return self.time.day

    @property
    def is_hourly(self) -> bool:
        return self.time.is_hourly

    @property
    def until(self) -> int | None:
        """The instant up to which an hourly update reads the logs. Any other run has None."""
        return instant_at(self.calendar, self.time) if self.time.is_hourly else None

    @property
    def calendar(self) -> Calendar:
        """The converter between dates and instants in the logs' time zone."""
        return Calendar(self.config.logs.timezone)

    @property
    def wider_inputs(self) -> Inputs:
        """The config's inputs, plus any others that the live version or the incumbent reads."""
        models = (stored.model for stored in (self.live, self.incumbent) if stored)
        return self.inputs.including(factor.input for model in models for factor in model.factors)

    def load(self, version: str) -> StoredModel | None:
        """Return a stored version, reading it unless it is the live one or the incumbent; or None if it is damaged."""
        loaded = (stored for stored in (self.live, self.incumbent) if stored and stored.version == version)
        return next(loaded, None) or first_readable(self.store, [version])

    @property
    def is_dry_run(self) -> bool:
        return isinstance(self.store.backend, OverlayBackend)

    @property
    def events_digest(self) -> str | None:
        """A digest of the paths of the label's events, or None if the label has no events."""
        return digest(sorted(paths)) if (paths := self.config.label.events) else None

    @property
    def meaning(self) -> str:
        """The sentence that says what the model's probability is of."""
        return self.config.label.meaning


def plan_run(
    config: Config,
    until: datetime.date | LogTime,
    publish: bool = True,
    accept: bool = False,
    update: bool = False,
    scheduled: bool = False,
    base: str | None = None,
) -> RunPlan:
    """Return the plan of a run up to a day's end or a log time, with the live version and the incumbent.

    It also sets this process's limits on memory and cores. An update that has nothing to build on raises `StoreError`,
    unless it is scheduled: with nobody there to ask, it then becomes a full night.
    """
    time = until if isinstance(until, LogTime) else LogTime(until)
    day = time.day
    set_resource_limits(config.memory.bytes, config.cache_folder)
    store = Store.of(config)
    store = store if publish else Store(OverlayBackend(store.backend))
    live = incumbent = first_readable(store, [base] if base else store.trusted_before(day))
    pointer = store.last_pointer()
    if not (pointer and incumbent and pointer.version == incumbent.version):
        live = first_readable(store, [pointer.version] if pointer else [])

    same_time = (
        [name for name in (pointer.version, store.base_of(pointer.version)) if LogTime.of(name) == time]
        if pointer
        else []
    )
    earlier_run = live if live and live.version in same_time else first_readable(store, same_time)

    notes = []
    update = update or time.is_hourly
    has_line = time.is_hourly and not why_no_update(config, live, day)
    if update and not has_line and (reason := why_no_update(config, incumbent, day)):
        if not scheduled:
            raise StoreError(f"{store.location}: can't update: {reason}; run a full night")
        notes, update = [f"trained in full, since {reason}"], False
    shown = read_night_record(store, time) if accept else NightRecord()
    if accept and not (shown and shown.is_held):
        why = "it wasn't held when it last ran" if shown else "nothing has been shown for it yet"
        notes.append(f"the accept overrules nothing on this run of {day}, since {why}")
    window = window_dates(config, day, instant_at(Calendar(config.logs.timezone), time))
    first_day = _first_day_to_extract(config, store, window, incumbent, live) if time.is_hourly and not accept else None
    inputs, overruled = configured_inputs(config), shown or NightRecord()
    return RunPlan(
        config, time, store, inputs, window, first_day, live, incumbent, earlier_run, update, overruled, base, notes
    )


def _first_day_to_extract(
    config: Config, store: Store, window: list[datetime.date], incumbent: StoredModel | None, live: StoredModel | None
) -> datetime.date | None:
    """Return the first day whose rows an hourly update needs, or None if it needs the whole window.

    It needs the day before its newest, any that are new to the incumbent, and any that haven't been checked. After a
    ruling every day has to be checked again.
    """
    recorded, ruled_at = History(store, config).dates(), last_ruled_at(store)
    if not (window and recorded and incumbent and live) or (ruled_at and ruled_at > live.manifest.created_at):
        return None
    unchecked = (day for day in window if day > recorded[0] and day not in recorded)
    return min(window[-1] - DAY, Calendar(config.logs.timezone).day_of(incumbent.manifest.cutoff), *unchecked)
