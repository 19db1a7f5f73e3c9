"""Which day a run trains, and how long it waits for it."""

import asyncio
from datetime import UTC, date, datetime, timedelta
from threading import Timer

import pytest
from prefect.server.schemas.schedules import CronSchedule

from adcore.flows.deployments import deployments_of
from adcore.flows.scheduling import await_logs
from adcore.night.schedule import log_day_for
from adcore.store.records import now
from adcore.tasks import notifications
from tests.support.project import WORLD, frame, without_prefect


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin", "Pacific/Auckland"])
@pytest.mark.parametrize("cron", ["0 0 * * *", "30 1 * * *", "30 2 * * *", "0 4 * * *"])
def test_a_year_of_scheduled_runs_trains_every_day_through_both_clock_changes(project, zone, cron):
    config = project.configure(logs={"timezone": zone}).config
    times = asyncio.run(CronSchedule(cron=cron, timezone=zone).get_dates(380, datetime(2025, 12, 25, tzinfo=UTC)))
    days = {log_day_for(config, time.astimezone(UTC)) for time in times}
    assert days >= {date(2026, 1, 1) + timedelta(day) for day in range(365)}


def test_a_schedule_can_update_daily_and_retrain_weekly(project):
    def mornings(deployment):
        crons = [CronSchedule(cron=each.schedule.cron) for each in deployment.schedules or ()]
        return [f"{at:%a %H}" for cron in crons for at in asyncio.run(cron.get_dates(7, start, start + timedelta(7)))]

    start, config = datetime(2026, 3, 2, tzinfo=UTC), project.configure(schedule={"retrain": ["sun", "wed"]}).config
    runs = {each.name: mornings(each) for each in deployments_of(project.path, config)}
    assert runs["ctr-nightly"] == ["Wed 04", "Sun 04"]
    assert runs["ctr-update"] == ["Mon 04", "Tue 04", "Thu 04", "Fri 04", "Sat 04"]


def test_the_log_day_is_in_the_logs_zone(project):
    scheduled = datetime(2026, 3, 8, 4, tzinfo=UTC)
    assert log_day_for(project.config, scheduled) == date(2026, 3, 7)
    assert log_day_for(project.configure(logs={"timezone": "America/New_York"}).config, scheduled) == date(2026, 3, 6)


@pytest.mark.slow
def test_late_logs_are_awaited_until_they_are_whole_or_the_deadline_passes(project, request):
    (plain := without_prefect()).start()
    request.addfinalizer(plain.stop)
    night = project.write_days(4).configure(schedule={"wait": "10s"}).config, WORLD.date(4)
    await_logs(*night, deadline := now() + timedelta(seconds=1))
    assert now() >= deadline
    assert project.night(4).status == "held"

    project.write(4, frame(4)[frame(4).ts.dt.hour < 20])
    frame(4)[frame(4).ts.dt.hour >= 20].to_parquet(rest := project.folder / "rest")
    Timer(2, rest.rename, [project.file(4, "part-1.parquet")]).start()
    await_logs(*night, deadline := now() + timedelta(seconds=120))
    assert now() < deadline
    outcome = project.night(4)
    assert (outcome.status, outcome.incidents) == ("published", [])


@pytest.mark.slow
def test_an_incident_that_holds_nothing_notifies_once_and_the_nights_still_ping(project, monkeypatch):
    def without_clicks_on_one_position(rows):
        return rows.assign(click=rows.click * (rows.position != "pos-3"))

    said = []
    monkeypatch.setattr(notifications, "notify", lambda _, subject, body: said.append(body))
    monkeypatch.setattr(notifications, "ping", lambda _: said.append("ping"))
    project.write_days(4).write_days([4, 5], change=without_clicks_on_one_position)
    for day in (4, 5, 5):
        notifications.announce(project.config, project.night(day))
    assert "labels stop where position = 'pos-3'" in said[0]
    assert said[1:] == ["ping"] * 3


@pytest.mark.parametrize(
    ("start", "end", "message"), [("2026-03-05", "2026-03-04", "reversed"), ("2098-01-01", "2098-01-02", "future")]
)
def test_a_backfill_refuses_a_reversed_or_future_range(project, start, end, message):
    result = project.command("backfill", "--start", start, "--end", end)
    assert (result.exit_code, message in result.stderr) == (2, True)
