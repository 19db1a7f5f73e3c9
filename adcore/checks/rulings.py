"""Rulings, which are people's decisions about the data: accepts, and rollbacks.

A rollback declares an incident on the rows that it takes back, and withdraws the accepts that led to them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from adcore.checks.incidents import Accept, DataFinding, Incident
from adcore.checks.scope import Scope
from adcore.logs.calendar import Calendar
from adcore.store.pointer import training_scopes
from adcore.store.records import FORMAT_VERSION, Record, TrainingScope
from adcore.store.store import Store
from adcore.store.uploading import update_record

_ACCEPTS_KEY = "accepts.json"


class _Accepts(Record):
    """The content of `accepts.json`: every accept that was given, withdrawn or not."""

    remedy = "restore the file, or delete it and accept again the incidents that the next night shows"

    format_version: int = FORMAT_VERSION
    accepts: list[Accept] = []


class _Rollback(NamedTuple):
    """A rollback, with what the version that was live and the version rolled back to had each learned."""

    id: str
    at: datetime
    live: TrainingScope
    target: TrainingScope

    def incident(self, calendar: Calendar) -> Incident:
        """Return the incident that the rollback declares: the rows that only the live version had learned."""
        finding = DataFinding(
            check="rollback",
            evidence=f"rolled back: {self.live.version} had learned rows that {self.target.version} hadn't",
            impact="Accepting would let models learn those rows again",
            start=self.target.cutoff,
            stop=self.live.cutoff,
        )
        day = calendar.day_of(finding.start)
        return Incident.from_first_finding(day, finding).model_copy(update={"id": f"{day}-{self.id[:6]}"})

    def withdraws(self, accept: Accept) -> bool:
        """Return whether the rollback cancels an earlier accept, because only the live version acted on it."""
        shown, live, target = accept.incident, self.live, self.target
        followed = shown.id in live.accepted and shown.id not in target.accepted
        taken_back_in = shown.id in target.left_out and shown.id not in live.left_out
        learned = Scope(target.cutoff, live.cutoff).overlap(shown.since, shown.finding.stop)
        return accept.at < self.at and (followed or taken_back_in or bool(learned))

    def is_undone_by(self, later: "_Rollback", calendar: Calendar) -> bool:
        """Return whether a later rollback goes forward again, to a version that learned all that this one took back."""
        target = later.target
        has_the_rows = target.cutoff >= self.live.cutoff and self.incident(calendar).id not in target.left_out
        return has_the_rows and set(self.live.accepted) <= set(target.accepted)


@dataclass(frozen=True)
class Rulings:
    """The accepts and rollbacks that are in force for a run."""

    accepts: Sequence[Accept]
    """The accepts that no rollback has withdrawn."""
    rollbacks: Sequence[Incident]
    """The incidents that rollbacks have declared."""
    unsaved: Sequence[Accept]
    """The accepts that aren't in the store yet."""

    @cached_property
    def accepted(self) -> set[str]:
        """The ids of the accepts' incidents."""
        return {accept.incident.id for accept in self.accepts}

    def accept_of(self, finding: DataFinding) -> Accept | None:
        """Return the first accept that covers the finding, or None."""
        return next((accept for accept in self.accepts if accept.covers(finding)), None)


def read_rulings(store: Store, calendar: Calendar, extra_accepts: Iterable[Accept] = ()) -> Rulings:
    """Return the store's rulings that are in force, together with extra accepts that it may not have yet."""
    stored, rollbacks = (store.read(_Accepts, _ACCEPTS_KEY) or _Accepts()).accepts, _read_rollbacks(store, calendar)

    def is_in_force(accept: Accept) -> bool:
        return not any(rollback.withdraws(accept) for rollback in rollbacks)

    in_force = {accept.incident: accept for accept in filter(is_in_force, stored)}
    unsaved = {
        accept.incident: accept for accept in filter(is_in_force, extra_accepts) if accept.incident not in in_force
    }
    incidents = [rollback.incident(calendar) for rollback in rollbacks if rollback.live.cutoff > rollback.target.cutoff]
    return Rulings([*in_force.values(), *unsaved.values()], incidents, [*unsaved.values()])


def last_ruled_at(store: Store) -> datetime | None:
    """Return the time of the store's latest accept or rollback, or None if it has had neither."""
    pointer, accepts = store.last_pointer(), (store.read(_Accepts, _ACCEPTS_KEY) or _Accepts()).accepts
    rollbacks = (move.at for move in (pointer.history if pointer else []) if move.action == "rollback")
    return max((*rollbacks, *(accept.at for accept in accepts)), default=None)


def record_accepts(store: Store, accepts: Sequence[Accept]) -> None:
    """Append accepts to the store's list, skipping any that it has, so that a retry does no harm."""

    def with_new_accepts(stored: _Accepts | None) -> _Accepts | None:
        earlier = stored.accepts if stored else []
        new = [accept for accept in accepts if accept not in earlier]
        return _Accepts(accepts=earlier + new) if new else None

    if accepts:
        update_record(store, _Accepts, _ACCEPTS_KEY, with_new_accepts)


def _read_rollbacks(store: Store, calendar: Calendar) -> list[_Rollback]:
    """Return the rollbacks that no later rollback has undone.

    They are read from the pointer's history, so none can happen without its incident.
    """
    pointer, rollbacks = store.last_pointer(), list[_Rollback]()
    for before, move in pairwise(pointer.history if pointer else []):
        # Release 0.1.0 didn't record what the two versions had learned.
        if move.action == "rollback" and (both := move.between or training_scopes(store, before.version, move.version)):
            latest = _Rollback(move.id, move.at, *both)
            rollbacks = [*(rollback for rollback in rollbacks if not rollback.is_undone_by(latest, calendar)), latest]
    return rollbacks
