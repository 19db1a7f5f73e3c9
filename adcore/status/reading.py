"""Reading a model's status from its store, and working out what needs doing."""

import datetime
from collections.abc import Iterator
from itertools import islice
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, computed_field

from adcore.checks.rulings import read_rulings
from adcore.config.schema import Config
from adcore.errors import AdcoreError
from adcore.logs.calendar import DAY, Calendar
from adcore.night.outcome import IncidentSummary, hold_reasons
from adcore.night.performance import DayPerformance, recent_performance
from adcore.night.records import NightRecord, night_records, rollback_incidents
from adcore.night.schedule import instant_at
from adcore.status import actions
from adcore.status.actions import Action
from adcore.store.listing import VersionSummary, list_versions
from adcore.store.records import LogTime, now
from adcore.store.store import Store, report_key

_DAYS_SHOWN = 14
"""The latest days whose runs, versions and results are shown. More take more reads."""
_HOURLY_SHOWN = 12
"""The latest hourly versions that are shown. More would bury the nights."""
_TIME_TO_FINISH = datetime.timedelta(hours=2)
"""How long a night may take after its wait for logs. Longer reports a dead scheduler late; shorter, a slow night."""
_MAX_UPDATES_MISSED = 3
"""The hourly updates that may be missing. More report a stall late; fewer report logs that are a little late."""
_MAX_MISCALIBRATION = 1.25
"""The factor by which the live versions may clearly be off overall. Lower reports sound days; higher, few faults."""

ConcernKind = Literal[
    "unreadable",
    "nothing_live",
    "night_overdue",
    "updates_overdue",
    "pinned",
    "night_held",
    "update_held",
    "incident",
    "miscalibrated",
]


class Run(BaseModel):
    """A night, a day's update, or a day's latest hourly update, as it last ended."""

    date: datetime.date
    until: datetime.datetime | None
    """The time up to which an hourly update read the logs."""
    state: str
    """The state of its version, unless it was held."""
    version: str | None
    reasons: list[str]
    can_be_accepted: bool
    report: str | None
    """The report's key in the store."""

    @property
    def when(self) -> str:
        return f"{self.until:%Y-%m-%d %H:%M}" if self.until else str(self.date)


class Concern(BaseModel):
    """Something that needs a person."""

    kind: ConcernKind
    text: str
    detail: str = ""
    report: str | None = None
    actions: list[Action] = Field(default=[], exclude=True)


class Status(BaseModel):
    """What a model's store says at one moment."""

    name: str
    store: str
    at: datetime.datetime
    error: str | None = None
    """Why the store can't be read. The fields below are then empty."""
    live: str | None = None
    trained_until: datetime.datetime | None = None
    age_seconds: float | None = None
    """The time since the last rows that the live version learned from."""
    pinned: bool = False
    incidents: list[IncidentSummary] = []
    """The incidents that are open or hold a run, and those of rollbacks, unless someone has accepted them."""
    runs: list[Run] = []
    versions: list[VersionSummary] = []
    performance: list[DayPerformance] = []
    """These three lists have the newest first."""
    concerns: list[Concern] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> str:
        """One line that says whether anything needs doing."""
        if not self.concerns:
            return f"{self.name}: nothing needs doing."
        return f"{self.name} needs attention: {'; '.join(concern.text for concern in self.concerns)}."


def read_status(config: Config) -> Status:
    """Return a model's status. A store that can't be read gives a status too, which says so."""
    status = Status(name=config.name, store=config.store_location, at=now().astimezone(ZoneInfo(config.logs.timezone)))
    try:
        status = _with_contents(status, config)
    except AdcoreError as error:
        concern = Concern(kind="unreadable", text="its store can't be read", detail=str(error))
        return status.model_copy(update={"error": str(error), "concerns": [concern]})
    return status.model_copy(update={"concerns": [*_lateness(config, status), *_faults(status)]})


def _with_contents(status: Status, config: Config) -> Status:
    """Return the status with what the store has: its live version, recent versions and runs, incidents and results."""
    store, calendar = Store.of(config), Calendar(config.logs.timezone)
    pointer, names = store.pointer(), store.versions()
    nightly, hourly = ([name for name in names if LogTime.of(name).is_hourly == kind] for kind in (False, True))
    shown = {*nightly[-2 * _DAYS_SHOWN :], *hourly[-_HOURLY_SHOWN:], pointer and pointer.version}
    records = {LogTime(time.day, shown.minute): shown for time, shown in night_records(store, _DAYS_SHOWN)}
    listing = list_versions(store, [name for name in names if name in shown or LogTime.of(name) in records])
    live = next((summary for summary in listing.versions if summary.version == listing.live), None)
    contents = {
        "live": listing.live,
        "trained_until": live and live.trained_until,
        "age_seconds": listing.age_seconds,
        "pinned": listing.pinned,
        "incidents": _incidents(config, store, records),
        "runs": list(_runs(store, calendar, records, listing.versions)),
        "versions": listing.versions[::-1],
        "performance": recent_performance(store, _DAYS_SHOWN),
    }
    return status.model_copy(update=contents)


def _runs(
    store: Store, calendar: Calendar, records: dict[LogTime, NightRecord], versions: list[VersionSummary]
) -> Iterator[Run]:
    """Yield the recent runs, newest first. Release 0.1.0 kept no record of a night, so its versions stand in."""
    reports = store.backend.list("reports")
    nights = sorted({time for summary in versions if not (time := LogTime.of(summary.version)).is_hourly})
    for time in sorted({*records, *nights[-_DAYS_SHOWN:]}, reverse=True):
        record, made = records.get(time), [each for each in versions if LogTime.of(each.version) == time]
        # A rerun may have gone back to an earlier version of its day, so a live one wins.
        newest = max(reversed(made), key=lambda each: each.state.startswith("live"), default=None)
        is_held = record.is_held if record else bool(newest and newest.state == "held")
        if is_held:
            newest = next((each for each in reversed(made) if each.state == "held"), None)
        own = [f"{time.day}-hourly"] if time.is_hourly else [each.version for each in made] + [str(time.day)] * is_held
        own = [newest.version] if newest and not (is_held or time.is_hourly) else own
        yield Run(
            date=time.day,
            until=calendar.local(instant_at(calendar, time)) if time.is_hourly else None,
            state="held" if is_held else newest.state if newest else "pruned",
            version=newest.version if newest else None,
            reasons=hold_reasons(record.blocking, record.findings, calendar) if record else [],
            can_be_accepted=bool(record and record.can_be_accepted),
            report=max((key for key in map(report_key, own) if key in reports), key=reports.__getitem__, default=None),
        )


def _incidents(config: Config, store: Store, records: dict[LogTime, NightRecord]) -> list[IncidentSummary]:
    """Return the unaccepted incidents that the latest run found open or was held by, and those of rollbacks."""
    calendar = Calendar(config.logs.timezone)
    latest, accepted = records[max(records)] if records else NightRecord(), read_rulings(store, calendar).accepted
    current = (each for each in latest.incidents if each.is_open or each.id in latest.holding)
    summaries = [IncidentSummary.of(incident, calendar) for incident in current if incident.id not in accepted]
    return list(
        {each.id: each for each in (*summaries, *(rollback_incidents(config) if store.pointer() else ()))}.values()
    )


def _lateness(config: Config, status: Status) -> Iterator[Concern]:
    """Yield a concern if nothing is live, or if the runs that the schedule calls for haven't come to an end."""
    if not status.live:
        yield Concern(kind="nothing_live", text="no version is live")
    hours, minutes = map(int, config.schedule.at.split(":"))
    allowance = datetime.timedelta(hours=hours, minutes=minutes) + config.schedule.wait + _TIME_TO_FINISH
    due = (status.at - allowance).date() - DAY
    if status.runs and not any(run.date >= due for run in status.runs if not run.until):
        detail = "It has failed, or never started. Prefect's list of runs says which."
        text = f"the night of {due} is overdue"
        yield Concern(kind="night_overdue", text=text, detail=detail, actions=[actions.rerun_action(due)])
    elif (every := config.schedule.update_every) and (latest := next(iter(status.runs), None)):
        calendar = Calendar(config.logs.timezone)
        read_until = latest.until or calendar.local(calendar.end(latest.date))
        if status.at - read_until > _MAX_UPDATES_MISSED * max(every, datetime.timedelta(hours=1)):
            detail = "The logs are late, or the updates fail. Prefect's list of runs says which."
            yield Concern(kind="updates_overdue", text=f"no update has read past {read_until:%F %R}", detail=detail)


def _faults(status: Status) -> Iterator[Concern]:
    """Yield a concern for a pin, a latest run that was held, each incident, and a live model that is far off."""
    if status.pinned:
        detail = "No run goes live until the pin is lifted."
        yield Concern(
            kind="pinned", text=f"a rollback has pinned {status.live}", detail=detail, actions=[actions.RESUME]
        )
    night = next((run for run in status.runs if not run.until), None)
    held = [run for run in (*(each for each in status.runs[:1] if each.until), night) if run and run.state == "held"]
    for run in held:
        accept = actions.accept_run_action(run.date, run.until.isoformat() if run.until else None)
        yield Concern(
            kind="update_held" if run.until else "night_held",
            text=f"the update up to {run.when} was held" if run.until else f"the night of {run.when} was held",
            detail=" ".join(run.reasons),
            report=run.report,
            actions=[*([] if run.until else [actions.rerun_action(run.date)]), *[accept] * run.can_be_accepted],
        )
    for incident in status.incidents:
        if not any(incident.id in reason for run in held for reason in run.reasons):
            accepts = [actions.accept_incident_action(incident.id)] * incident.is_worth_accepting
            text = f"incident {incident.id} leaves rows out"
            yield Concern(kind="incident", text=text, detail=f"{incident.warning}.", actions=accepts)
    for day in islice(status.performance, 1):
        low, high = day.overall.interval or (1, 1)
        if low > _MAX_MISCALIBRATION or high < 1 / _MAX_MISCALIBRATION:
            text = f"predictions on {day.date} were {day.overall.predicted_over_observed:.2f} times the positives"
            yield Concern(kind="miscalibrated", text=text)
