"""`adcore serve`, with its own Prefect server, its runner and a real browser."""

import json
import re
import sys
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import boto3
import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from adcore import Scorer
from adcore.store.records import log_day
from benchmarks.faults import scale_odds
from tests.support.project import WORLD, Project, adcore, frame
from tests.support.servers import eventually, free_port, prefect_api, program, running

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("serve")]

SLOW = 180
USER, PASSWORD = "operator", "a password"
TODAY = (datetime.now(UTC).date() - WORLD.date(0)).days


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append((self.path, self.rfile.read(int(self.headers.get("content-length", 0))).decode()))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def on_s3(s3_server):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", s3_server)
        boto3.Session().client("s3").create_bucket(Bucket="served")
        yield "s3://served/models"


@pytest.fixture(scope="module")
def served(tmp_path_factory, on_s3):
    folder, port = tmp_path_factory.mktemp("served"), free_port()
    # Half a day away, so that only the runs that these tests ask for take place.
    schedule = {
        "at": f"{(datetime.now(UTC).hour + 12) % 24}:00",
        "notify": "custom-webhook/alerts",
        "wait": "0s",
    }
    past = Project(folder / "past").write_days(7).configure(schedule=schedule)
    past.write(4, frame(4).assign(click=0))
    fresh = Project(folder / "fresh").write_days(range(TODAY - 2, TODAY + 1))
    fresh.configure(name="fresh", schedule=schedule | {"ping": "webhook/beat"})
    live = Project(folder / "live").write_days(7).configure(name="live", schedule=schedule | {"wait": "6h"})
    assert live.night(5).status == "published"
    sale = Project(folder / "sale").write_days(3).configure(name="sale", store=on_s3, schedule=schedule)
    sale.write(3, scale_odds(frame(3), "click", "true_probability", 5)).night(2)
    configs = [project.path for project in (past, live, sale, fresh)]
    command = [sys.executable, "-m", "adcore", "serve", *configs, "--port", str(port)]
    environment = {
        "PREFECT_HOME": str(folder / "home"),
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        "PREFECT_SERVER_API_AUTH_STRING": f"{USER}:{PASSWORD}",
        "TMPDIR": str(folder),
    }
    (folder / "runner_storage").touch()  # as unusable as another user's folder of that name
    address = f"http://127.0.0.1:{port}"
    with (
        HTTPServer(("127.0.0.1", 0), Inbox) as inbox,
        running(command, environment, f"{address}/api/health"),
        prefect_api(f"{address}/api") as api,
    ):
        api.auth = USER, PASSWORD
        eventually(lambda: api.get("/deployments/name/adcore-resume/fresh-resume").is_success, SLOW)
        inbox.received, hooks = [], f"http://127.0.0.1:{inbox.server_port}"
        Thread(target=inbox.serve_forever, daemon=True).start()
        alerts = {"name": "alerts", "url": f"{hooks}/alert", "json_data": {"text": "{{subject}}: {{body}}"}}
        for kind, name, data in [("custom-webhook", "alerts", alerts), ("webhook", "beat", {"url": f"{hooks}/ping"})]:
            kind_id = api.get(f"/block_types/slug/{kind}").json()["id"]
            [schema] = api.post(
                "/block_schemas/filter", json={"block_schemas": {"block_type_id": {"any_": [kind_id]}}}
            ).json()
            block = {"name": name, "data": data, "block_type_id": kind_id, "block_schema_id": schema["id"]}
            api.post("/block_documents/", json=block).raise_for_status()
        deployments = {each["name"]: each for each in api.post("/deployments/filter").json()}
        [nightly] = deployments["fresh-nightly"]["schedules"]
        # Prefect's scheduler looks once a minute, and skips a time that has passed by then.
        soon = {"schedule": {"cron": f"{(datetime.now(UTC) + timedelta(seconds=150)).minute} * * * *"}}
        api.patch(f"/deployments/{nightly['deployment_id']}/schedules/{nightly['id']}", json=soon).raise_for_status()
        projects = {"past": past, "live": live, "sale": sale, "fresh": fresh}
        yield SimpleNamespace(
            address=address, api=api, folder=folder, deployments=deployments, inbox=inbox.received, **projects
        )
        inbox.shutdown()
    with pytest.raises(httpx.TransportError):  # the server has stopped with it
        httpx.get(address, trust_env=False)


def finished(served, deployment, **request):
    address = f"/deployments/{served.deployments[deployment]['id']}/create_flow_run"
    return ended(served, served.api.post(address, json=request).raise_for_status().json()["id"])


def ended(served, run_id):
    return eventually(lambda: (latest := served.api.get(f"/flow_runs/{run_id}").json())["end_time"] and latest, SLOW)


def test_each_model_has_its_deployments_and_schedule(served):
    kinds = ("nightly", "update", "hourly", "backfill", "accept", "rollback", "resume")
    assert served.deployments.keys() == {
        f"{name}-{kind}" for name in ("ctr", "live", "sale", "fresh") for kind in kinds
    }
    [nightly] = served.deployments["ctr-nightly"]["schedules"]
    assert nightly["schedule"]["cron"] == f"0 {served.past.config.schedule.at[:-3]} * * *"


@pytest.fixture(scope="module")
def page(served):
    """A browser that has the password, and is logged in to Prefect's UI."""
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium"), args=quiet) as browser,
    ):
        page = browser.new_page(http_credentials={"username": USER, "password": PASSWORD})
        page.set_default_timeout(SLOW * 1000)
        page.route(
            "**/*", lambda route: route.continue_() if route.request.url.startswith(served.address) else route.abort()
        )
        page.goto(f"{served.address}/v2/login")
        page.locator("input[type=password]").fill(f"{USER}:{PASSWORD}")
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "login" not in url)
        yield page


def submit(page):
    """Submit a deployment's form, and go to its run."""

    def click():
        page.get_by_role("button", name="Submit").click(timeout=2000)
        return page.get_by_text("scheduled to start").wait_for(timeout=10_000) is None

    page.get_by_role("button", name="Submit").wait_for()
    page.wait_for_timeout(1500)  # the form takes in its fields a moment after they change
    eventually(click)
    page.get_by_text("View run").click()
    page.wait_for_url("**/flow-run/**")
    return re.search(r"flow-run/([\w-]+)", page.url)[1]


def assert_fits_a_phone(page):
    wide = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.set_viewport_size(wide)


def test_an_operator_goes_from_a_held_run_to_its_report_accepts_it_and_rolls_back(served, page):
    before, held = served.sale.scorer().version, finished(served, "sale-nightly", parameters={"date": "2026-03-05"})
    assert held["state_name"] == "Held"
    assert "run sale-nightly with date 2026-03-05 and accept switched on" in held["state"]["message"]
    of_run = {"logs": {"flow_run_id": {"any_": [held["id"]]}}}
    logged = [each["message"] for each in served.api.post("/logs/filter", json=of_run).json()]
    assert any(line.startswith("extracted 2026-03-05") for line in logged)

    page.goto(f"{served.address}/v2/runs/flow-run/{held['id']}")
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("adcore-sale-night").click()
    page.get_by_role("link", name="Read the report").click()
    expect(page.get_by_role("heading").first).to_have_text("sale, night of 2026-03-05: held")
    assert_fits_a_phone(page)
    page.go_back()
    page.get_by_role("link", name="Accept it").click()
    assert ended(served, submit(page))["state_name"] == "Published"
    accepted = served.sale.scorer().version

    page.goto(f"{served.address}/adcore/")
    page.get_by_role("link", name=re.compile("^sale")).click()
    assert_fits_a_phone(page)
    page.get_by_role("link", name="report", exact=True).first.click()
    expect(page.get_by_text("Accepted: ").first).to_be_visible()
    assert_fits_a_phone(page)
    page.go_back()
    page.get_by_role("row").filter(has_text=before).get_by_role("link", name="go back").click()
    run = ended(served, submit(page))
    assert run["name"] == f"sale rollback to {before}"
    assert f"{before} is live, and pinned until a resume. Marked as rolled back: {accepted}" in run["state"]["message"]

    page.goto(f"{served.address}/adcore/sale/")
    expect(page.get_by_role("heading").first).to_contain_text(f"a rollback has pinned {before}")
    page.get_by_role("link", name="Accept incident").first.click()
    assert ended(served, submit(page))["state_name"] == "Accepted"


def test_the_pages_need_the_password_and_the_ui_needs_no_write_to_its_package(served):
    def get(path, **options):
        return httpx.get(f"{served.address}/adcore/{path}", trust_env=False, timeout=SLOW, **options)

    assert {get(path).status_code for path in ("", "metrics", "live/", "live/reports/2026-03-06.html")} == {401}
    assert get("live/", auth=(USER, "another")).status_code == 401
    assert 'adcore_live_age_seconds{model="live"}' in get("metrics", auth=(USER, PASSWORD)).text
    missing = ("nobody/", "live/reports/2020-01-01.html", "live/forms/none")
    assert {get(path, auth=(USER, PASSWORD)).status_code for path in missing} == {404}
    assert (served.folder / "home/ui/v2/index.html").exists()


def test_an_operator_backfills_in_the_browser(served, page):
    page.goto(f"{served.address}/v2/deployments/deployment/{served.deployments['ctr-backfill']['id']}/run")
    page.get_by_text("The first log day.").wait_for()
    for field, day in (("start", 3), ("end", 5)):
        page.get_by_role("button", name=field, exact=True).click()
        page.get_by_placeholder("yyyy-MM-dd").fill(str(WORLD.date(day)))
        page.keyboard.press("Enter")
        page.get_by_role("button", name=field, exact=True, include_hidden=True).get_by_text("2026").wait_for()
        page.keyboard.press("Escape")
        page.get_by_role("dialog").wait_for(state="hidden")

    submit(page)
    eventually(lambda: served.api.get("/artifacts/adcore-ctr-backfill/latest").is_success, SLOW)
    page.reload()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("adcore-ctr-backfill").click()
    for day, status in ((3, "published"), (4, "held"), (5, "published")):
        expect(page.get_by_role("row").filter(has_text=str(WORLD.date(day))).first).to_contain_text(
            status, timeout=SLOW * 1000
        )
    nights = served.api.post("/artifacts/filter", json={"artifacts": {"key": {"any_": ["adcore-ctr-night"]}}})
    [summary] = [each for each in nights.json() if each["description"] == f"The night of {WORLD.date(5)}"]
    page.goto(f"{served.address}/v2/artifacts/artifact/{summary['id']}")
    page.get_by_role("img", name="plot").first.wait_for()
    assert list(map(log_day, served.past.store.versions())) == [WORLD.date(3), WORLD.date(5)]
    eventually(lambda: any("has held nights" in body for _, body in served.inbox))


def test_a_run_that_starts_late_trains_the_day_of_its_scheduled_time(served):
    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": f"{WORLD.date(5)}T04:00:00Z"}}
    run = finished(served, "ctr-nightly", state=state)
    assert (run["name"], run["state_name"]) == (f"ctr {WORLD.date(4)}", "Held")
    assert any("ctr: 2026-03-06: held" in body and "labels stop" in body for _, body in served.inbox)


def test_a_scheduled_update_folds_in_its_day(served):
    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": f"{WORLD.date(7)}T04:00:00Z"}}
    run = finished(served, "live-update", state=state)
    assert (run["name"], run["state_name"]) == (f"live {WORLD.date(6)}", "Published")
    assert log_day(served.live.scorer().manifest.parent) == WORLD.date(5)


def test_a_scheduled_hourly_update_takes_the_complete_hours_and_a_bidder_follows(served):
    served.live.write(7, frame(7)[frame(7).ts < f"{WORLD.date(7)} 09:40"])
    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": f"{WORLD.date(7)}T10:10:00Z"}}
    with Scorer.follow(served.live.config.store_location, "live", interval=0.1) as bidder:
        run = finished(served, "live-hourly", state=state)
        assert (run["name"], run["state_name"]) == (f"live {WORLD.date(7)} 10:10", "Published")
        eventually(lambda: bidder.score_batch(frame(7)[:5]).all() and bidder.version.startswith("2026-03-09-0900"))


def test_an_accept_without_a_date_is_refused_at_once_with_the_held_days(served):
    served.past.night(4)
    run = finished(served, "ctr-nightly", parameters={"accept": True, "date": None})
    assert run["state_type"] == "FAILED"
    assert f"accept needs a date, as YYYY-MM-DD; the held days are {WORLD.date(4)}" in run["state"]["message"]


def test_a_failure_looks_different_and_notifies(served):
    run = finished(served, "live-rollback", parameters={"to": "nonsense"})
    assert run["state_type"] == "FAILED"
    eventually(lambda: any("'nonsense' is no version" in body for _, body in served.inbox))


def test_a_scheduled_run_fires_by_itself_publishes_and_pings(served):
    pointer = served.fresh.folder / "models/fresh/latest.json"
    eventually(lambda: pointer.exists() and ("/ping", "") in served.inbox, 2 * SLOW)
    assert log_day(json.loads(pointer.read_text())["version"]) in (WORLD.date(TODAY - 1), WORLD.date(TODAY))


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://elsewhere.example"}, {"Origin": "null"}, {"Host": "elsewhere.example"}]
)
def test_other_origins_cannot_drive_it(served, headers):
    assert served.api.post("/deployments/filter", headers={"Origin": served.address}).is_success
    assert served.api.post("/deployments/filter", headers=headers).status_code == 403


def test_any_address_but_loopback_needs_a_password(project):
    result = adcore("serve", project.path, "--host", "0.0.0.0", "--port", free_port())
    assert (result.returncode, "needs a password" in result.stderr) == (2, True)
