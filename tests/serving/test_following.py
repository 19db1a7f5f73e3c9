import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import pytest
from botocore.exceptions import EndpointConnectionError
from botocore.httpsession import URLLib3Session

from adcore import Scorer
from adcore.errors import StoreError
from adcore.features.inputs import Input
from adcore.serving.mirror import fetch
from adcore.store.pointer import rollback
from adcore.store.store import Store
from tests.support.project import invoke
from tests.support.rows import MIXED, REQUEST, artifact_of, publish
from tests.support.servers import eventually, keys_for

FIRST, SECOND, THIRD = (artifact_of(day, seed=day) for day in range(3))
NEVER = 3600


@pytest.fixture
def store(location):
    publish(store := Store.open(location, "ctr"), FIRST)
    return store


def test_it_swaps_under_running_calls_and_follows_a_rollback(store, location):
    done, seen = Event(), set()

    def bid():
        while not done.wait(0.001):
            seen.update([round(live.score(REQUEST), 12), round(live.rank(REQUEST, prepared)[0], 12)])

    with Scorer.follow(location, "ctr", interval=0.05) as live, ThreadPoolExecutor(1) as pool:
        prepared = live.prepare([{"ad": REQUEST["ad"]}])
        bidding = pool.submit(bid)
        try:
            eventually(lambda: seen)
            publish(store, SECOND)
            eventually(lambda: len(seen) == 2)
            assert live.rank(REQUEST, prepared)[0] == pytest.approx(Scorer(SECOND).score(REQUEST))
            rollback(store)
            eventually(lambda: live.version == FIRST.manifest.version)
        finally:
            done.set()
        bidding.result()
    assert seen == {round(Scorer(artifact).score(REQUEST), 12) for artifact in (FIRST, SECOND)}


def test_it_keeps_the_last_good_model_and_says_why(store, location, caplog):
    with Scorer.follow(location, "ctr", NEVER) as live:
        publish(store, SECOND)
        store.backend.put(f"versions/{SECOND.manifest.version}/weights.safetensors", b"torn")
        live.refresh()
        assert "corrupt" in live.problem
        publish(store, artifact_of(2, inputs=replace(MIXED, columns=(*MIXED.columns, Input("city", "category")))))
        live.refresh()
        assert "needs the new inputs ['city']" in caplog.text
        assert live.version == FIRST.manifest.version
        assert live.age.days > 30
        publish(store, THIRD)
        live.refresh()
        assert (live.version, live.problem) == (THIRD.manifest.version, None)


def test_it_needs_only_reads_and_outlasts_an_outage(bucket, monkeypatch):
    def send(session, request):
        asked.add((request.method, "?" in request.url))
        if down:
            raise EndpointConnectionError(endpoint_url="the test's server")
        return real(session, request)

    publish(Store.open(f"s3://{bucket}", "ctr"), FIRST)
    real, asked, down = URLLib3Session.send, set(), False
    monkeypatch.setattr(URLLib3Session, "send", send)
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    with Scorer.follow(f"s3://{bucket}", "ctr", NEVER) as live:
        down = True
        live.refresh()
        assert "Could not connect" in live.problem
        assert live.score(REQUEST) == Scorer(FIRST).score(REQUEST)
    assert asked == {("GET", False)}


def test_rewritten_keys_are_picked_up(bucket, tmp_path, monkeypatch):
    publish(store := Store.open(f"s3://{bucket}/models", "ctr"), FIRST)
    file, keys = tmp_path / "credentials", {name: keys_for("bidder", name) for name in (bucket, "elsewhere")}

    def write_keys(name):
        file.write_text("[default]\n" + "".join(f"{key.lower()} = {value}\n" for key, value in keys[name].items()))

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    write_keys("elsewhere")
    followed = Store.open(store.location.removesuffix("/ctr"), "ctr")
    with pytest.raises(StoreError, match="published here yet, or these keys may not read"):
        fetch(followed, "ctr", tmp_path / "copy")
    write_keys(bucket)
    assert fetch(followed, "ctr", tmp_path / "copy") == FIRST.manifest.version


def test_a_bidder_is_told_that_nothing_is_published(bucket, monkeypatch):
    for name, value in keys_for("bidder", bucket).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(StoreError, match="no model has been published here"):
        Scorer.follow(f"s3://{bucket}/models", "ctr")
    with pytest.raises(StoreError, match=r"no version|doesn't exist"):
        Scorer.load(f"s3://{bucket}/models", "ctr", FIRST.manifest.version)


def test_a_forked_child_goes_on_following(store, location):
    def child():
        eventually(lambda: live.version == SECOND.manifest.version, 30)
        os._exit(0)

    with Scorer.follow(location, "ctr", interval=0.05) as live:
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        publish(store, SECOND)
        process.join(60)
    assert process.exitcode == 0


def test_fetch_follow_switches_a_verified_copy(project, tmp_path):
    publish(project.store, FIRST)
    current = tmp_path / "copy/current"
    command = [sys.executable, "-m", "adcore", "fetch", project.path, "--follow", current.parent, "--interval", "0.05"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert FIRST.manifest.version in process.stderr.readline()
            publish(project.store, replace(SECOND, files=dict(SECOND.files) | {"vectors.json": b"[]"}))
            assert "corrupt" in process.stderr.readline()
            assert current.resolve().name == FIRST.manifest.version
            publish(project.store, THIRD)
            assert THIRD.manifest.version in process.stderr.readline()
        finally:
            process.terminate()
    assert (current / "weights.safetensors").read_bytes() == THIRD.files["weights.safetensors"]
    assert Scorer.load(current.parent, "ctr").version == THIRD.manifest.version


def test_fetch_needs_no_config_and_never_writes_into_a_real_store(store, location, project):
    assert invoke("fetch", location, project.folder / "copy", "--name", "ctr").exit_code == 0
    publish(project.store, SECOND)
    before = project.stored_files()
    assert "nights publish here" in invoke("fetch", location, project.folder / "models", "--name", "ctr").stderr
    assert project.stored_files() == before
