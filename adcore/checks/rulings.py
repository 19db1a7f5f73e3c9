"""What people have decided about the data: the incidents that they accepted, and those that a rollback declared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from adcore.checks.incidents import Accept, DataFinding, Incident
from adcore.logs.calendar import Calendar
from adcore.store.records import FORMAT_VERSION, Record
from adcore.store.store import Store
from adcore.store.uploading import amend

_ACCEPTS = "accepts.json"


class _Accepts(Record):
    remedy = "restore the file, or delete it and accept again the incidents that the next night shows"

    format_version: int = FORMAT_VERSION
    accepts: list[Accept] = []


class _Rollback(NamedTuple):
    incident: Incident
    at: datetime
    changes: set[str]
    """The accepted incidents that the live version followed and the target didn't."""

    def undoes(self, accept: Accept) -> bool:
        shown = accept.incident
        learned = shown.id in self.changes or self.incident.finding.scope.overlap(shown.since, shown.finding.stop)
        return accept.at < self.at and bool(learned)


@dataclass(frozen=True)
class Rulings:
    accepts: Sequence[Accept]
    """Those that no rollback has undone."""
    rollbacks: Sequence[Incident]
    unsaved: Sequence[Accept]
    """Those among the accepts that the store lacks."""

    def accept_of(self, finding: DataFinding) -> Accept | None:
        return next((each for each in self.accepts if each.covers(finding)), None)


def read_rulings(store: Store, calendar: Calendar, further: Iterable[Accept] = ()) -> Rulings:
    """Return the store's rulings, with further accepts that it may not have yet."""
    stored, rollbacks = (store.read(_Accepts, _ACCEPTS) or _Accepts()).accepts, _rollbacks(store, calendar)
    further = list(further)
    accepted = {each.incident.id for each in (*stored, *further)}

    def stands(accept: Accept) -> bool:
        return not any(each.undoes(accept) for each in rollbacks if each.incident.id not in accepted)

    standing = {each.incident: each for each in filter(stands, stored)}
    unsaved = {each.incident: each for each in filter(stands, further) if each.incident not in standing}
    return Rulings([*standing.values(), *unsaved.values()], [each.incident for each in rollbacks], [*unsaved.values()])


def record_accepts(store: Store, accepts: Sequence[Accept]) -> None:
    """Add those that aren't there yet, so that a retry does no harm."""

    def with_the_new(stored: _Accepts | None) -> _Accepts | None:
        earlier = stored.accepts if stored else []
        new = [each for each in accepts if each not in earlier]
        return _Accepts(accepts=earlier + new) if new else None

    if accepts:
        amend(store, _Accepts, _ACCEPTS, with_the_new)


def _rollbacks(store: Store, calendar: Calendar) -> list[_Rollback]:
    """Return, for each rollback that stands, the rows that the live version had learned and its target hadn't.

    They are read off the pointer's history, so a rollback can't happen without its incident.
    """
    pointer, rollbacks = store.last_pointer(), list[_Rollback]()
    for before, move in pairwise(pointer.history if pointer else []):
        if move.action != "rollback" or not (target := store.manifest(move.version)):
            continue
        # Going forward again, to a version that has learned the rows, undoes an earlier rollback.
        rollbacks = [
            each
            for each in rollbacks
            if each.incident.finding.stop > target.cutoff or each.incident.id in target.training.left_out
        ]
        if (live := store.manifest(before.version)) and live.cutoff > target.cutoff:
            finding = DataFinding(
                check="rollback",
                evidence=f"rolled back: {live.version} had learned rows that {target.version} hadn't",
                impact="Accepting would let models learn those rows again",
                start=target.cutoff,
                stop=live.cutoff,
            )
            incident = Incident.opened(day := calendar.day_of(target.cutoff), finding)
            changes = set(live.training.accepted or ()) - set(target.training.accepted or ())
            rollbacks.append(_Rollback(incident.model_copy(update={"id": f"{day}-{move.id[:6]}"}), move.at, changes))
    return rollbacks
