import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
from sklearn.metrics import log_loss

from adcore.hosting.pages import Pages
from adcore.night.performance import Calibration
from adcore.night.records import accept_incident
from adcore.status.page import status_page
from adcore.status.reading import read_status
from benchmarks import faults
from tests.support.project import WORLD, Project, frame
from tests.support.servers import program

ALERTS = Path(__file__).parents[2] / "deploy/alerts.yaml"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained")).write_days(4)
    project.night(2), project.night(3, report=True)
    return project


@pytest.fixture
def project(trained, tmp_path, monkeypatch):
    set_clock(monkeypatch, "2026-03-06T09:00")
    return trained.copy(tmp_path)


def set_clock(monkeypatch, time):
    for module in ("status.reading", "store.listing"):
        monkeypatch.setattr(f"adcore.{module}.now", lambda: datetime.fromisoformat(time).replace(tzinfo=UTC))


def concerns(project):
    return [concern.kind for concern in read_status(project.config).concerns]


def test_it_shows_what_is_live_and_how_the_live_version_did_on_the_next_day(project):
    before, (first, live), rows = project.stored_files(), project.store.versions(), frame(3)
    status, predicted = read_status(project.config), project.scorer(first).score_batch(rows)
    assert (status.headline, status.live, round(status.age_seconds / 3600)) == ("ctr: nothing needs doing.", live, 9)
    assert [(run.state, run.report) for run in status.runs] == [("live", f"reports/{live}.html"), ("passed", None)]
    [day] = status.performance
    assert (day.versions, day.log_loss) == ([first], pytest.approx(log_loss(rows.click, predicted)))
    inside = rows[day.worst_segments[0].column] == day.worst_segments[0].level
    assert day.worst_segments[0].predicted_over_observed == pytest.approx(
        predicted[inside].sum() / rows.click[inside].sum()
    )
    assert project.command("status").stdout.startswith("ctr: nothing needs doing.\n")
    assert project.stored_files() == before


def test_a_rollback_by_day_shows_at_once_with_its_pin_and_its_incident(project):
    first, second = project.store.versions()
    assert second in project.command("rollback", "--to", "2026-03-09").stderr
    assert project.json("rollback", "--to", " 2026-03-04 ")["marked"] == [second]
    status = read_status(project.config)
    assert (status.live, concerns(project)) == (first, ["pinned", "incident"])
    assert [each.state for each in status.versions] == ["rolled back", "live, pinned"]
    project.command("resume"), project.command("accept", status.incidents[0].id)
    assert concerns(project) == []


def test_a_held_night_needs_attention_until_a_later_one_passes(project):
    project.write(4, frame(4).assign(click=0)).write_days([5]).update(4, report=True)
    [concern] = read_status(project.config).concerns
    assert (concern.kind, concern.report) == ("night_held", "reports/2026-03-06.html")
    assert concern.actions[-1][1:] == ("update", {"date": "2026-03-06", "accept": True})
    project.night(5)
    assert concerns(project) == []


def test_an_incident_that_holds_nothing_needs_attention_until_it_is_accepted(project):
    hostile = "<script>"
    for day in range(5):
        rows = faults.stop_clicks(frame(day), "click", faults.Segment("position", "pos-3")) if day == 4 else frame(day)
        project.write(day, rows.assign(position=rows.position.replace("pos-3", hostile)))
    [incident] = project.night(4).incidents
    page = status_page(status := read_status(project.config), "/v2")
    assert (status.incidents, concerns(project)) == ([incident], ["incident"])
    assert (hostile in page, "&lt;script&gt;" in page) == (False, True)
    accept_incident(project.config, incident.id)
    assert concerns(project) == []


def test_predictions_that_are_far_off_for_two_days_need_attention(project):
    def store(day, ratio):
        overall = Calibration(positives=1000, predicted_over_observed=ratio, interval=(ratio - 0.1, ratio + 0.1))
        record = measured.model_copy(update={"date": WORLD.date(day), "overall": overall})
        project.store.backend.put(f"performance/{record.date}.json", record.encoded())
        return concerns(project)

    [measured] = read_status(project.config).performance
    assert [store(3, 1.5), store(2, 0.5), store(2, 1.3), store(2, 1.4)] == [[], [], [], ["miscalibrated"]]


def test_a_night_that_passed_under_a_pin_needs_running_again(project):
    project.command("rollback"), project.write_days([4]).night(4), project.command("resume")
    assert "not_live" in concerns(project)
    project.night(4)
    status = read_status(project.config)
    assert (status.concerns, [each.check for each in status.closed_incidents]) == ([], ["rollback"])


@pytest.mark.parametrize("name", ["manifest.json", "weights.safetensors", "../../performance/2026-03-05.json"])
def test_damage_needs_attention_and_leaves_the_versions_listed(project, name):
    assert concerns(project) == []
    (project.folder / "models/ctr/versions" / project.scorer().version / name).write_text("{")
    assert (concerns(project), len(read_status(project.config).versions)) == (["damaged"], 2)


def test_one_wrong_config_leaves_the_other_models_metrics(project, tmp_path):
    pages = Pages({"ctr": project.path, "other": tmp_path / "none.toml"}, "", "", "")
    metrics = pages.metrics(None).body.decode()
    assert 'adcore_concerns{kind="unreadable",model="other"} 1.0' in metrics
    assert 'adcore_live_age_seconds{model="ctr"}' in metrics


def test_runs_that_the_schedule_calls_for_become_overdue(project, monkeypatch):
    set_clock(monkeypatch, "2026-03-07T11:59")
    assert concerns(project) == []
    assert concerns(project.configure(schedule={"update_every": "1h"})) == ["updates_overdue"]
    set_clock(monkeypatch, "2026-03-07T12:01")
    assert "the night of 2026-03-06 is overdue" in read_status(project.config).headline

    set_clock(monkeypatch, "2026-03-06T09:00")
    update = project.write_days([4]).hourly(4, 8)
    assert (concerns(project), read_status(project.config).runs[0].version) == ([], update.version)


def test_an_empty_a_damaged_and_a_released_store_each_have_a_status(project, tmp_path):
    assert concerns(Project(tmp_path / "empty")) == ["nothing_live"]
    released = Project(tmp_path / "released").configure(
        store=str(Path(__file__).parents[1] / "stored/release-0.1.0/models")
    )
    assert [run.state for run in read_status(released.config).runs] == ["live", "accepted", "passed", "passed"]
    (project.folder / "models/ctr/latest.json").write_text("{")
    result = project.command("status", "--prometheus", tmp_path / "ctr.prom")
    assert (result.exit_code, "its store can't be read" in result.stdout) == (1, True)
    assert 'adcore_concerns{kind="unreadable",model="ctr"} 1.0' in (tmp_path / "ctr.prom").read_text()


def test_promtool_accepts_the_metrics_and_the_rules_and_a_pin_raises_its_alert(project, tmp_path):
    def promtool(*arguments, **options):
        subprocess.run([program("promtool"), *arguments], check=True, **options)

    project.command("rollback"), project.command("status", "--prometheus", path := tmp_path / "ctr.prom")
    promtool("check", "metrics", input=path.read_bytes())
    promtool("check", "rules", ALERTS)

    samples = (line.rpartition(" ") for line in path.read_text().splitlines() if not line.startswith("#"))
    series = [{"series": name, "values": f"{value}+0x800"} for name, _, value in samples if "concerns" in name]
    firing = {"expr": 'count(ALERTS{alertstate="firing"}) by (alertname)', "eval_time": "13h"}
    firing["exp_samples"] = [
        {"labels": f'{{alertname="Adcore{name}"}}', "value": 1} for name in ("StillPinned", "NeedsARuling")
    ]
    group = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    test = {"rule_files": [str(ALERTS)], "tests": [group]}
    (tmp_path / "test.json").write_text(json.dumps(test))
    promtool("test", "rules", tmp_path / "test.json")
