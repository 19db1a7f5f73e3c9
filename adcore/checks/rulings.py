"""What people have decided about the data: the incidents that they accepted, and those that a rollback declared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from adcore.checks.incidents import Accept, DataFinding, Incident
from adcore.checks.scope import Scope
from adcore.logs.calendar import Calendar
from adcore.store.pointer import learned_by
from adcore.store.records import FORMAT_VERSION, Record, TrainingScope
from adcore.store.store import Store
from adcore.store.uploading import update_record

_ACCEPTS = "accepts.json"


class _Accepts(Record):
    remedy = "restore the file, or delete it and accept again the incidents that the next night shows"

    format_version: int = FORMAT_VERSION
    accepts: list[Accept] = []


class _Rollback(NamedTuple):
    id: str
    at: datetime
    live: TrainingScope
    target: TrainingScope

    def incident(self, calendar: Calendar) -> Incident:
        """Return the rows that the live version had learned and the target hadn't."""
        finding = DataFinding(
            check="rollback",
            evidence=f"rolled back: {self.live.version} had learned rows that {self.target.version} hadn't",
            impact="Accepting would let models learn those rows again",
            start=self.target.cutoff,
            stop=self.live.cutoff,
        )
        day = calendar.day_of(finding.start)
        return Incident.opened(day, finding).model_copy(update={"id": f"{day}-{self.id[:6]}"})

    def withdraws(self, accept: Accept) -> bool:
        """Whether the accept was given before it, and is one that the live version acted on and the target didn't."""
        shown, live, target = accept.incident, self.live, self.target
        followed = shown.id in live.accepted and shown.id not in target.accepted
        taken_back_in = shown.id in target.left_out and shown.id not in live.left_out
        learned = Scope(target.cutoff, live.cutoff).overlap(shown.since, shown.finding.stop)
        return accept.at < self.at and (followed or taken_back_in or bool(learned))

    def is_undone_by(self, later: "_Rollback", calendar: Calendar) -> bool:
        """Whether a later one goes forward again, to a version that has learned all that this one took back."""
        target = later.target
        has_the_rows = target.cutoff >= self.live.cutoff and self.incident(calendar).id not in target.left_out
        return has_the_rows and set(self.live.accepted) <= set(target.accepted)


@dataclass(frozen=True)
class Rulings:
    accepts: Sequence[Accept]
    """Those that no rollback has withdrawn."""
    rollbacks: Sequence[Incident]
    unsaved: Sequence[Accept]
    """Those among the accepts that the store lacks."""

    @cached_property
    def accepted(self) -> set[str]:
        """The ids of the accepts' incidents."""
        return {each.incident.id for each in self.accepts}

    def accept_of(self, finding: DataFinding) -> Accept | None:
        return next((each for each in self.accepts if each.covers(finding)), None)


def read_rulings(store: Store, calendar: Calendar, further: Iterable[Accept] = ()) -> Rulings:
    """Return the store's rulings, with further accepts that it may not have yet."""
    stored, rollbacks = (store.read(_Accepts, _ACCEPTS) or _Accepts()).accepts, _rollbacks(store, calendar)

    def stands(accept: Accept) -> bool:
        return not any(each.withdraws(accept) for each in rollbacks)

    standing = {each.incident: each for each in filter(stands, stored)}
    unsaved = {each.incident: each for each in filter(stands, further) if each.incident not in standing}
    incidents = [each.incident(calendar) for each in rollbacks if each.live.cutoff > each.target.cutoff]
    return Rulings([*standing.values(), *unsaved.values()], incidents, [*unsaved.values()])


def record_accepts(store: Store, accepts: Sequence[Accept]) -> None:
    """Add those that aren't there yet, so that a retry does no harm."""

    def with_the_new(stored: _Accepts | None) -> _Accepts | None:
        earlier = stored.accepts if stored else []
        new = [each for each in accepts if each not in earlier]
        return _Accepts(accepts=earlier + new) if new else None

    if accepts:
        update_record(store, _Accepts, _ACCEPTS, with_the_new)


def _rollbacks(store: Store, calendar: Calendar) -> list[_Rollback]:
    """Return the rollbacks that stand. They are in the pointer's history, so none can happen without its incident."""
    pointer, rollbacks = store.last_pointer(), list[_Rollback]()
    for before, move in pairwise(pointer.history if pointer else []):
        # Release 0.1.0 didn't record what the two versions had learned.
        if move.action == "rollback" and (both := move.between or learned_by(store, before.version, move.version)):
            latest = _Rollback(move.id, move.at, *both)
            rollbacks = [*(each for each in rollbacks if not each.is_undone_by(latest, calendar)), latest]
    return rollbacks
