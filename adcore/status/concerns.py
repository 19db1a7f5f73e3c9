"""Working out from a model's status what needs a person."""

from collections.abc import Iterator
from datetime import timedelta

from adcore.config.schema import Config
from adcore.logs.calendar import DAY, Calendar
from adcore.status import actions
from adcore.status.status import Concern, Run, Status
from adcore.store.records import LogTime

_TIME_TO_FINISH = timedelta(hours=2)
"""How long a night may take after its wait for logs. Longer reports a dead scheduler late; shorter, a slow night."""
_MAX_UPDATES_MISSED = 3
"""The hourly updates that may be missing. More report a stall late; fewer report logs that are a little late."""
_MAX_MISCALIBRATION = 1.25
"""The factor by which the live versions may clearly be off overall. Lower reports sound days; higher, few faults."""
_DAYS_MISCALIBRATED = 2
"""The days in a row that must be off. One is mended by the very night that measures it; more report a fault late."""


def concerns_of(config: Config, status: Status) -> Iterator[Concern]:
    """Yield all that needs a person, the most urgent first."""
    night = next((run for run in status.runs if not run.until), None)
    latest_update = [run for run in status.runs[:1] if run.until]
    held = [run for run in (*latest_update, night) if run and run.state == "held"]
    yield from _of_live_version(status, night)
    yield from _overdue(config, status, night)
    yield from map(_of_hold, held)
    for incident in status.incidents:
        if not any(incident.id in reason for run in held for reason in run.reasons):
            accepts = [actions.accept_incident_action(incident.id)] * incident.is_worth_accepting
            text = f"incident {incident.id} leaves rows out"
            yield Concern(kind="incident", text=text, detail=f"{incident.warning}.", actions=accepts)
    yield from _miscalibration(status)


def _of_live_version(status: Status, night: Run | None) -> Iterator[Concern]:
    """Yield concerns for damage, and for a live version that is missing, pinned, or older than one that passed."""
    if status.damage:
        yield Concern(kind="damaged", text="a file in its store is damaged or gone", detail=" ".join(status.damage))
    rerun = [actions.rerun_action(night.date, is_update=night.is_update)] if night else []
    if not status.live:
        detail = "Bidders have nothing to load until a night passes."
        yield Concern(kind="nothing_live", text="no version is live", detail=detail, actions=rerun)
    elif status.pinned:
        text, detail = f"a rollback has pinned {status.live}", "No run goes live until the pin is lifted."
        yield Concern(kind="pinned", text=text, detail=detail, actions=[actions.RESUME])
    elif night and night.state in ("passed", "accepted") and LogTime(night.date) > LogTime.of(status.live):
        detail = "It ran while the store was pinned, or failed at its last step. Running it again makes it live."
        yield Concern(kind="not_live", text=f"{night.title} passed but isn't live", detail=detail, actions=rerun)


def _overdue(config: Config, status: Status, night: Run | None) -> Iterator[Concern]:
    """Yield a concern if a run that the schedule calls for hasn't come to an end."""
    if not status.runs:
        return
    schedule, calendar, latest = config.schedule, Calendar(config.logs.timezone), status.runs[0]
    hours, minutes = schedule.hour_and_minute
    due = (status.at - timedelta(hours=hours, minutes=minutes) - schedule.wait - _TIME_TO_FINISH).date() - DAY
    read_until = latest.until or calendar.local(calendar.end(latest.date))
    if not night or night.date < due:
        text, detail = f"the night of {due} is overdue", "It has failed, or never started. Prefect's runs say which."
        yield Concern(kind="night_overdue", text=text, detail=detail, actions=[actions.rerun_action(due)])
    elif (every := schedule.update_every) and status.at - read_until > _MAX_UPDATES_MISSED * max(
        every, timedelta(hours=1)
    ):
        detail = "The logs are late, or the updates fail. Prefect's runs say which."
        yield Concern(kind="updates_overdue", text=f"no update has read past {read_until:%F %R}", detail=detail)


def _of_hold(run: Run) -> Concern:
    """Return the concern for a run that was held."""
    accepts = (False, True) if run.can_be_accepted and not run.is_accepted else (False,)
    return Concern(
        kind="update_held" if run.until else "night_held",
        text=f"{run.title} was held",
        detail="What held it has been accepted, so run it again." if run.is_accepted else " ".join(run.reasons),
        report=run.report,
        actions=[actions.rerun_action(run.date, run.until, run.is_update, accept) for accept in accepts],
    )


def _miscalibration(status: Status) -> Iterator[Concern]:
    """Yield a concern if the latest days' predictions were all clearly too high, or all clearly too low."""
    days = status.performance[:_DAYS_MISCALIBRATED]
    intervals = [day.overall.interval for day in days if day.overall.interval]
    too_high = sum(low > _MAX_MISCALIBRATION for low, _ in intervals)
    too_low = sum(high < 1 / _MAX_MISCALIBRATION for _, high in intervals)
    if _DAYS_MISCALIBRATED in (too_high, too_low):
        ratios = " and ".join(f"{day.overall.predicted_over_observed:.2f}" for day in reversed(days))
        detail = (
            f"On the {len(days)} days up to {days[0].date} they were {ratios} times the positives, so the rate or the "
            "traffic moves faster than nights follow. Hourly updates or a lower train.discount follow it sooner."
        )
        yield Concern(
            kind="miscalibrated", text=f"predictions keep being too {'high' if too_high else 'low'}", detail=detail
        )
