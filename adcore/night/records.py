"""What each night showed when it last ran. Only what has been shown can be accepted."""

import getpass
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice

from adcore.checks.incidents import Accept, Incident
from adcore.checks.rulings import read_rulings, record_accepts
from adcore.config.schema import Config
from adcore.errors import StoreError, did_you_mean
from adcore.logs.calendar import Calendar
from adcore.night.outcome import IncidentSummary
from adcore.store.findings import Finding
from adcore.store.records import FORMAT_VERSION, Record
from adcore.store.store import Store

_RECENT_NIGHTS, _NIGHTS_REMEMBERED = 60, 4


class NightRecord(Record):
    format_version: int = FORMAT_VERSION
    incidents: list[Incident] = []
    """All those in its window."""
    holding: list[str] = []
    """The ids of those that held it."""
    findings: list[Finding] = []
    """Whatever else held it."""
    notices: list[str] = []
    """Keys for what else people must know of: a change that has ended, or a segment that is far out."""
    announced: list[str] = []
    """The incidents and notices that people have been told of."""

    @property
    def is_held(self) -> bool:
        return bool(self.holding or self.findings)

    def accepts(self) -> list[Accept]:
        return [Accept(incident=each, by=current_user()) for each in self.incidents if each.id in self.holding]

    def includes(self, finding: Finding) -> bool:
        return finding.can_be_accepted and any(map(finding.resembles, self.findings))


def read_night_record(store: Store, day: date) -> NightRecord | None:
    return store.read(NightRecord, _key(day))


def write_night_record(store: Store, day: date, shown: NightRecord) -> None:
    """Save what a night shows, keeping what its earlier runs announced."""
    earlier = read_night_record(store, day)
    if (shown := shown.model_copy(update={"announced": earlier.announced if earlier else []})) != earlier:
        store.backend.put(_key(day), shown.encoded())


def already_announced(store: Store, day: date, incidents: Sequence[Incident]) -> set[str]:
    """Return what this night and those just before it have told people of.

    An incident on open rows gets another id when its first day closes, but it is no news.
    """
    nights = [shown for _, shown in islice(_nights(store, day), _NIGHTS_REMEMBERED)]
    told = [each for night in nights for each in night.incidents if each.id in night.announced]
    same = (
        new
        for new in incidents
        for old in told
        if new.finding.kind == old.finding.kind and old.since <= new.since < old.finding.stop
    )
    return {each for night in nights for each in night.announced} | {each.id for each in same if each.is_open}


def record_announced(store: Store, day: date) -> None:
    """Note that people have been told of all that the night shows. Until then, each run tells them again."""
    shown = read_night_record(store, day) or NightRecord()
    if shown.announced != (told := [*(each.id for each in shown.incidents), *shown.notices]):
        store.backend.put(_key(day), shown.model_copy(update={"announced": told}).encoded())


def held_days(store: Store) -> list[date]:
    """Return the recent nights that were held when they last ran, oldest first."""
    return sorted(day for day, shown in islice(_nights(store), _RECENT_NIGHTS) if shown.is_held)


def accept_incident(config: Config, incident_id: str) -> IncidentSummary:
    """Accept an incident as the latest night showed it. Doing so again changes nothing."""
    store, calendar = Store.of(config), Calendar(config.logs.timezone)
    nights = [shown for _, shown in islice(_nights(store), _RECENT_NIGHTS)]
    rulings, shown = read_rulings(store, calendar), [each for night in reversed(nights) for each in night.incidents]
    known = {each.id: each for each in (*(each.incident for each in rulings.accepts), *shown, *rulings.rollbacks)}
    if not (incident := known.get(incident_id.strip())):
        latest = ", ".join(each.id for each in nights[0].incidents) if nights else ""
        hint = did_you_mean(incident_id, known) or f"; the latest night has {latest or 'none'}"
        raise StoreError(f"{store.location}: no incident {incident_id!r}{hint}")
    record_accepts(store, read_rulings(store, calendar, [Accept(incident=incident, by=current_user())]).unsaved)
    return IncidentSummary.of(incident, calendar)


def rollback_warnings(config: Config) -> dict[str, str]:
    """Return, by incident, what rollbacks keep later models from learning after the live one's rows."""
    store, calendar = Store.of(config), Calendar(config.logs.timezone)
    live, rulings = store.manifest(store.live().version), read_rulings(store, calendar)
    later = (each for each in rulings.rollbacks if live and each.since >= live.cutoff)
    return {
        each.id: IncidentSummary.of(each, calendar).warning for each in later if not rulings.accept_of(each.finding)
    }


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return "unknown"


def _nights(store: Store, until: date = date.max) -> Iterator[tuple[date, NightRecord]]:
    """Yield the nights up to this one, newest first."""
    for day in reversed([day for day in store.dates_in("nights") if day <= until]):
        if shown := read_night_record(store, day):
            yield day, shown


def _key(day: date) -> str:
    return f"nights/{day}.json"
