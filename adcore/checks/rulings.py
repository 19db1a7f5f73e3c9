"""What people have decided about the data: the incidents that they accepted, and those that a rollback declared."""

from collections.abc import Iterable
from itertools import pairwise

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


def read_accepts(store: Store) -> list[Accept]:
    return (store.read(_Accepts, _ACCEPTS) or _Accepts()).accepts


def record_accepts(store: Store, accepts: Iterable[Accept]) -> None:
    """Add those that aren't there yet, so that doing it twice does no harm."""

    def with_the_new(stored: _Accepts | None) -> _Accepts | None:
        earlier = stored.accepts if stored else []
        new = [each for incident, each in by_incident.items() if all(incident != old.incident for old in earlier)]
        return _Accepts(accepts=earlier + new) if new else None

    if by_incident := {each.incident: each for each in accepts}:
        amend(store, _Accepts, _ACCEPTS, with_the_new)


def rollback_incidents(store: Store, calendar: Calendar) -> list[Incident]:
    """Return, for each rollback that stands, the rows that the live version had learned and its target hadn't.

    They are read off the pointer's history, so a rollback can't happen without its incident.
    """
    pointer, incidents = store.last_pointer(), list[Incident]()
    for before, move in pairwise(pointer.history if pointer else []):
        if move.action != "rollback" or not (target := store.manifest(move.version)):
            continue
        # Going forward to a version that has learned the rows undoes an earlier rollback.
        incidents = [i for i in incidents if i.finding.stop > target.cutoff or i.id in target.training.left_out]
        if (live := store.manifest(before.version)) and live.cutoff > target.cutoff:
            span = " to ".join(f"{calendar.local(each.cutoff):%Y-%m-%d %H:%M}" for each in (target, live))
            finding = DataFinding(
                check="rollback",
                evidence=f"rolled back: {live.version} had learned the rows from {span}, and {target.version} hadn't",
                impact="Accepting would let models learn those rows again",
                start=target.cutoff,
                stop=live.cutoff,
            )
            incident = Incident.opened(calendar.day_of(target.cutoff), finding)
            incidents.append(incident.model_copy(update={"id": f"{incident.id[:-6]}{move.id[:6]}"}))
    return incidents
