"""Which day a run trains, and how long it waits for it."""

import asyncio
from datetime import UTC, date, datetime, timedelta
from threading import Timer
from types import SimpleNamespace

import pytest
from filelock import FileLock
from prefect.server.schemas.schedules import CronSchedule, IntervalSchedule

from adcore.errors import ConfigError
from adcore.flows import nightly
from adcore.flows.deployments import deployments_of
from adcore.flows.scheduling import await_logs
from adcore.logs.cache import cache_lock
from adcore.night.readiness import due_update
from adcore.night.schedule import log_day_for
from adcore.runs.steps import StepRunner
from adcore.store.records import LogTime, now
from adcore.tasks import notifications
from tests.support.project import WORLD, Project, frame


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
def test_late_logs_are_awaited_until_they_are_whole_or_the_deadline_passes(project, monkeypatch):
    monkeypatch.setattr("adcore.flows.scheduling.run_task", StepRunner())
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


def test_hourly_updates_are_scheduled_only_if_the_config_asks(project):
    def schedules():
        return {each.name: each.schedules for each in deployments_of(project.path, project.config)}["ctr-hourly"]

    assert not schedules()
    project.configure(schedule={"update_every": "2h"}, logs={"timezone": "Asia/Kolkata"})
    schedule = IntervalSchedule(**dict(schedules()[0].schedule))
    times = asyncio.run(schedule.get_dates(2, datetime(2026, 3, 2, tzinfo=UTC)))
    assert [f"{time:%H:%M%z}" for time in times] == ["06:10+0530", "08:10+0530"]
    with pytest.raises(ConfigError, match=r'update_every.*from "1m" to "12h"'):
        project.configure(schedule={"update_every": "1d"}).config  # noqa: B018


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained")).write_days(3)
    project.night(2)
    return project


@pytest.mark.slow
@pytest.mark.parametrize(
    ("delivered", "clock", "hour"),
    [
        ("ts < '2026-03-05 10:00'", "10:10", 10),
        ("ts < '2026-03-05 10:05'", "10:10", 10),
        ("ts < '2026-03-05 09:40'", "10:10", 9),
        ("ts < '2026-03-05 09:00' or (ts < '2026-03-05 10:00' and index % 4 == 0)", "10:10", 9),
        ("ts < '2026-03-05 08:00' or index == 7", "10:10", 8),
        ("ts < '2026-03-05 23:00'", "10:59", 10),
        ("ts < '2026-03-05 02:00'", "12:10", 6),
    ],
    ids=["whole", "and more", "growing", "one file of four", "a stray row", "not over", "waited out"],
)
def test_a_scheduled_hourly_update_takes_the_hours_that_are_complete(trained, delivered, clock, hour):
    trained.write(3, frame(3).query(delivered))
    due = due_update(trained.config, datetime.fromisoformat(f"2026-03-05T{clock}Z"))
    assert due == LogTime(WORLD.date(3), 60 * hour)


@pytest.mark.slow
def test_a_scheduled_hourly_update_never_trains_in_full_or_queues(trained, project):
    at = datetime(2026, 3, 5, 0, 10, tzinfo=UTC)
    assert "no complete hour that is new" in due_update(trained.config, at)
    assert "wait for the next night, since no version" in due_update(project.config, at)
    with cache_lock(project.config):
        pass
    with FileLock(project.config.cache_folder / "lock"):
        assert nightly.hourly.fn(str(project.path)).name == "Skipped"


def test_failing_hourly_updates_notify_once_until_one_has_worked(project, monkeypatch):
    said = []
    monkeypatch.setattr(notifications, "notify_failure", lambda *_: said.append("failed"))
    project.config.cache_folder.mkdir(parents=True)
    for has_failed in (True, True, False, True):
        if has_failed:
            notifications.notify_first_failure(None, SimpleNamespace(parameters={"config": project.path}), None)
        else:
            notifications.forget_failure(project.config)
    assert len(said) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--until", "2098-01-01T00:00"], "in the future"),
        (["--until", "13:00"], "not a time such as"),
        (["--until", "2026-03-05T13:00", "--date", "2026-03-05"], "can't go with --date"),
    ],
)
def test_an_update_refuses_a_wrong_time(project, options, message):
    result = project.command("update", *options)
    assert (result.exit_code, message in result.stderr) == (2, True)
