"""The store's record of what each night showed people when it last ran: its incidents, and what held it.

Only what has been shown can be accepted. The records also say what has been announced, so that people are told once.
A day's hourly updates share one more such record.
"""

import getpass
from collections.abc import Iterator, Sequence
from datetime import date

from adcore.checks.incidents import Accept, Incident
from adcore.checks.rulings import read_rulings, record_accepts
from adcore.checks.scope import FOREVER
from adcore.config.schema import Config
from adcore.errors import StoreError, did_you_mean
from adcore.logs.calendar import Calendar
from adcore.night.outcome import IncidentSummary
from adcore.store.findings import Finding
from adcore.store.records import FORMAT_VERSION, WHOLE_DAY, LogTime, Record
from adcore.store.store import Store

AFTER_AN_ACCEPT = "The next night or update takes its rows back in. To have that now, run the latest night again."

_RECENT_NIGHTS = 60
"""How many nights are searched for held days and incidents. More take more reads; fewer hide older incidents."""
_NIGHTS_REMEMBERED = 4
"""How many nights' announcements aren't repeated. More take more reads; fewer repeat a notification after a gap."""


class NightRecord(Record):
    """What a night showed when it last ran: its incidents, what held it, and what has been announced."""

    format_version: int = FORMAT_VERSION
    minute: int = WHOLE_DAY
    """The minute of the run's log time."""
    is_update: bool = False
    incidents: list[Incident] = []
    """All the incidents in the night's window."""
    holding: list[str] = []
    """The ids of the incidents that held the night."""
    findings: list[Finding] = []
    """The other findings that held the night, such as the gate's."""
    notices: list[str] = []
    """Keys for what else people must know of: a change that has ended, or a segment that is far out."""
    announced: list[str] = []
    """The incidents and notices that people have been told of."""
    announced_until: dict[str, int] = {}
    """For hourly updates, the instant up to which each announced incident is known to have lasted."""

    @property
    def is_held(self) -> bool:
        return bool(self.holding or self.findings)

    @property
    def blocking(self) -> list[Incident]:
        """The incidents that held the night."""
        return [incident for incident in self.incidents if incident.id in self.holding]

    @property
    def can_be_accepted(self) -> bool:
        """Whether the night was held, and only by what an accept can mend, as it can't a day without logs."""
        findings = [*self.findings, *(incident.finding for incident in self.blocking)]
        return self.is_held and all(finding.can_be_accepted and finding.check != "missing" for finding in findings)

    def accepts(self) -> list[Accept]:
        """Return a new accept, by the current user, for each incident that held the night."""
        return [Accept(incident=incident, by=current_user()) for incident in self.blocking]

    def includes(self, finding: Finding) -> bool:
        """Return whether the finding can be accepted, and resembles one that held the night."""
        return finding.can_be_accepted and any(map(finding.resembles, self.findings))


def read_night_record(store: Store, time: LogTime) -> NightRecord | None:
    """Return the stored record of a night or of a day's hourly updates, or None if there is none."""
    return store.read(NightRecord, _record_key(time))


def write_night_record(store: Store, time: LogTime, shown: NightRecord) -> None:
    """Save a night's record, keeping the list of what its earlier runs announced. A later hour's record stays."""
    if (earlier := read_night_record(store, time)) and earlier.minute > time.minute:
        return
    if (
        shown := shown.model_copy(
            update=earlier.model_dump(include={"announced", "announced_until"}) if earlier else {}
        )
    ) != earlier:
        store.backend.put(_record_key(time), shown.encoded())


def already_announced(store: Store, day: date, incidents: Sequence[Incident]) -> set[str]:
    """Return the incident ids and notice keys that this night and those just before it have announced.

    An incident on open rows gets another id when its first day closes, but is no news. So the ids of those `incidents`
    that continue an announced incident are included.
    """
    nights = [shown for _, shown in night_records(store, _NIGHTS_REMEMBERED, day)]
    announced = [incident for night in nights for incident in night.incidents if incident.id in night.announced]
    same = (
        new
        for new in incidents
        for old in announced
        if new.finding.kind == old.finding.kind and old.since <= new.since < old.finding.stop
    )
    return {key for night in nights for key in night.announced} | {incident.id for incident in same if incident.is_open}


def relapses(store: Store, time: LogTime, incidents: Sequence[Incident]) -> set[str]:
    """Return the ids of the incidents that have come back, after sound hours, since a day's updates announced them."""
    until = (read_night_record(store, time) or NightRecord()).announced_until
    return {incident.id for incident in incidents if incident.finding.start > until.get(incident.id, FOREVER)}


def record_announced(store: Store, time: LogTime) -> None:
    """Mark all of a night's incidents and notices as announced. Until then, each run announces them again.

    Hourly updates keep what they announced earlier in the day too, since a finding may come and go as rows arrive.
    """
    shown = read_night_record(store, time) or NightRecord()
    keys, until = [*(incident.id for incident in shown.incidents), *shown.notices], {}
    if time.is_hourly:
        keys = list(dict.fromkeys([*shown.announced, *keys]))
        until = shown.announced_until | {incident.id: incident.finding.stop for incident in shown.incidents}
    if (marked := shown.model_copy(update={"announced": keys, "announced_until": until})) != shown:
        store.backend.put(_record_key(time), marked.encoded())


def held_days(store: Store) -> list[date]:
    """Return the recent nights that were held when they last ran, oldest first."""
    return sorted(
        time.day for time, shown in night_records(store, _RECENT_NIGHTS) if shown.is_held and not time.is_hourly
    )


def accept_incident(config: Config, incident_id: str) -> IncidentSummary:
    """Record an accept of an incident, as the latest night showed it, and return the incident's summary.

    Doing so again changes nothing. An unknown id raises `StoreError`.
    """
    store, calendar = Store.of(config), Calendar(config.logs.timezone)
    nights = [shown for _, shown in night_records(store, _RECENT_NIGHTS)]
    rulings, shown = (
        read_rulings(store, calendar),
        [recorded for night in reversed(nights) for recorded in night.incidents],
    )
    known = {
        candidate.id: candidate
        for candidate in (*(accept.incident for accept in rulings.accepts), *shown, *rulings.rollbacks)
    }
    if not (incident := known.get(incident_id.strip())):
        latest = ", ".join(recorded.id for recorded in nights[0].incidents) if nights else ""
        hint = did_you_mean(incident_id, known) or f"; the latest night has {latest or 'none'}"
        raise StoreError(f"{store.location}: no incident {incident_id!r}{hint}")
    record_accepts(store, read_rulings(store, calendar, [Accept(incident=incident, by=current_user())]).unsaved)
    return IncidentSummary.of(incident, calendar)


def rollback_incidents(config: Config) -> list[IncidentSummary]:
    """Return the incident of each unaccepted rollback that leaves out rows after the live version's."""
    store, calendar = Store.of(config), Calendar(config.logs.timezone)
    live, rulings = store.manifest(store.live().version), read_rulings(store, calendar)
    later = (incident for incident in rulings.rollbacks if live and incident.since >= live.cutoff)
    return [IncidentSummary.of(incident, calendar) for incident in later if not rulings.accept_of(incident.finding)]


def current_user() -> str:
    """Return the login name of this process's user, or "unknown"."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return "unknown"


def night_records(store: Store, days: int, until: date = date.max) -> Iterator[tuple[LogTime, NightRecord]]:
    """Yield the records of the latest `days` nights up to `until`, and of as many days' updates, newest first."""
    nights, hours = ([day for day in store.dates_in(folder) if day <= until][-days:] for folder in ("nights", "hours"))
    for time in sorted([*map(LogTime, nights), *(LogTime(day, 0) for day in hours)], reverse=True):
        if shown := read_night_record(store, time):
            yield time, shown


def _record_key(time: LogTime) -> str:
    """Return the store's key for the record of a night, or of a day's hourly updates."""
    return f"{'hours' if time.is_hourly else 'nights'}/{time.day}.json"
