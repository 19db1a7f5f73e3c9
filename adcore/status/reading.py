"""Reading a model's status from its store."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from adcore.checks.rulings import read_rulings
from adcore.config.schema import Config
from adcore.errors import AdcoreError, StoreError
from adcore.logs.calendar import Calendar
from adcore.night.outcome import IncidentSummary, hold_reasons
from adcore.night.performance import recent_performance
from adcore.night.records import NightRecord, night_records, rollback_incidents
from adcore.night.schedule import instant_at
from adcore.status.concerns import concerns_of
from adcore.status.status import Concern, Run, Status
from adcore.store.listing import VersionSummary, list_versions
from adcore.store.records import LogTime, now
from adcore.store.store import Store, report_key

_DAYS_SHOWN = 14
"""The latest days whose runs, versions and results are shown. More take more reads."""
_HOURLY_SHOWN = 12
"""The latest hourly versions that are shown. More would bury the nights."""

_verified: dict[str, dict[str, datetime]] = {}
"""By store, the live version's files and their times when last found sound. A scrape then needn't read the weights."""


def read_status(config: Config) -> Status:
    """Return a model's status. A store that can't be read gives a status too, which says so."""
    try:
        status = _read_store(config)
    except AdcoreError as error:
        return unreadable(config.name, "store", error)
    return status.model_copy(update={"concerns": list(concerns_of(config, status))})


def unreadable(name: str, what: str, error: Exception) -> Status:
    """Return the status of a model whose config or store can't be read."""
    concern = Concern(kind="unreadable", text=f"its {what} can't be read", detail=str(error))
    return Status(name=name, at=now(), error=str(error), concerns=[concern])


def _read_store(config: Config) -> Status:
    """Return a status without concerns: the live version, recent versions and runs, incidents and results."""

    store, calendar, damage = Store.of(config), Calendar(config.logs.timezone), list[str]()
    live, names = (pointer := store.pointer()) and pointer.version, store.versions()
    records = {LogTime(time.day, record.minute): record for time, record in night_records(store, _DAYS_SHOWN)}
    nightly, hourly = ([name for name in names if LogTime.of(name).is_hourly == kind] for kind in (False, True))
    shown = {*nightly[-2 * _DAYS_SHOWN :], *hourly[-_HOURLY_SHOWN:], live}
    listing = list_versions(store, [name for name in names if name in shown or LogTime.of(name) in records])
    accepted, latest = read_rulings(store, calendar).accepted, records[max(records)] if records else NightRecord()
    unaccepted = {each.id: IncidentSummary.of(each, calendar) for each in latest.incidents if each.id not in accepted}
    current = {key: each for key, each in unaccepted.items() if each.is_open or key in latest.holding}
    if live:
        with _noting_damage(damage):
            _verify(store, live)
            current |= {each.id: each for each in rollback_incidents(config)}
    performance = []
    with _noting_damage(damage):
        performance = recent_performance(store, _DAYS_SHOWN)
    return Status(
        name=config.name,
        store=config.store_location,
        at=now().astimezone(ZoneInfo(config.logs.timezone)),
        live=listing.live,
        trained_until=next((each.trained_until for each in listing.versions if each.version == live), None),
        age_seconds=listing.age_seconds,
        pinned=listing.pinned,
        incidents=list(current.values()),
        closed_incidents=[each for key, each in unaccepted.items() if key not in current],
        runs=list(_runs(store, calendar, records, listing.versions, accepted)),
        versions=listing.versions[::-1],
        performance=performance,
        damage=damage,
    )


@contextmanager
def _noting_damage(damage: list[str]) -> Iterator[None]:
    """Note a damaged file and go on, since the list of versions is most needed when the live one is damaged."""
    try:
        yield
    except StoreError as error:
        damage.append(str(error))


def _verify(store: Store, version: str) -> None:
    """Raise `StoreError` unless a version's files pass the checks that a bidder makes."""
    if (files := store.backend.list(f"versions/{version}")) != _verified.get(store.location):
        store.artifact(version, posterior=True)
        _verified[store.location] = files


def _runs(
    store: Store,
    calendar: Calendar,
    records: dict[LogTime, NightRecord],
    versions: list[VersionSummary],
    accepted: Collection[str],
) -> Iterator[Run]:
    """Yield the recent runs, newest first. Release 0.1.0 kept no record of a night, so its versions stand in."""
    reports = store.backend.list("reports")
    nights = sorted({time for summary in versions if not (time := LogTime.of(summary.version)).is_hourly})
    for time in sorted({*records, *nights[-_DAYS_SHOWN:]}, reverse=True):
        record = records.get(time, NightRecord())
        made = [each for each in reversed(versions) if LogTime.of(each.version) == time]
        if record.is_held:  # perhaps before it had made a version
            version = next((each for each in made if each.state == "held"), None)
        else:  # a rerun may have gone back to an earlier version of its day
            version = max(made, key=lambda each: each.state.startswith("live"), default=None)
        names = [f"{time.day}-hourly"] if time.is_hourly else [version and version.version, record.is_held and time.day]
        keys = (key for name in names if name and (key := report_key(str(name))) in reports)
        yield Run(
            date=time.day,
            until=calendar.local(instant_at(calendar, time)) if time.is_hourly else None,
            is_update=record.is_update,
            state="held" if record.is_held else version.state if version else "pruned",
            version=version.version if version else None,
            reasons=hold_reasons(record.blocking, record.findings, calendar),
            can_be_accepted=record.can_be_accepted,
            is_accepted=record.is_held and not record.findings and all(each in accepted for each in record.holding),
            report=max(keys, key=reports.__getitem__, default=None),
        )
