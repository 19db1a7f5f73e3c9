"""What publishers promise readers, through kills, lost replies, races and a full disk."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise
from threading import Barrier, Event

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ConnectionClosedError
from botocore.httpsession import URLLib3Session

from adcore import Scorer
from adcore.errors import StoreError
from adcore.store.backends.base import LostRaceError, OutcomeUnknownError
from adcore.store.records import log_day
from adcore.store.store import Store
from tests.support.rows import artifact_of, publish

pytestmark = pytest.mark.slow

OLD, NEW = artifact_of(1), artifact_of(2, seed=1)


class Killed(BaseException):
    pass


def at_each_step(location, monkeypatch, owner, names, fault):
    """Publish again and again, with `fault` in place of one later call each time, until none is left."""
    for step in count():
        place, calls = f"{location}/{step}", count()
        publish(Store.open(place, "ctr"), OLD)
        with monkeypatch.context() as patch:
            for name in names:
                real = getattr(owner, name)
                patch.setattr(
                    owner,
                    name,
                    lambda *a, real=real, step=step, calls=calls, **k: fault(next(calls) - step, lambda: real(*a, **k)),
                )
            try:
                status = publish(Store.open(place, "ctr"), NEW)
            except (Killed, StoreError) as error:
                status = error
        if next(calls) <= step:
            assert step > 10
            return
        yield status
        assert Scorer.load(place, "ctr").version in (OLD.manifest.version, NEW.manifest.version)
        # The rerun's bytes differ, as a real one's would, and must not mix with the first's.
        assert publish(Store.open(place, "ctr"), artifact_of(2, seed=2, digest=1)) in ("published", "unchanged")
        assert Scorer.load(place, "ctr").version == NEW.manifest.version
        assert len(Store.open(place, "ctr").live().history) == 2


def test_a_publisher_killed_at_any_request_leaves_a_live_model_and_a_rerun_finishes(location, monkeypatch):
    def die(since, call):
        if since >= 0:
            raise Killed
        return call()

    target = (URLLib3Session, ["send"]) if location.startswith("s3") else (os, ["fsync", "replace", "unlink"])
    assert all(isinstance(status, Killed) for status in at_each_step(location, monkeypatch, *target, die))


def test_a_publisher_that_loses_any_reply_still_publishes_once(bucket, monkeypatch):
    def lose_reply(since, call):
        reply = call()
        if since == 0:
            raise ConnectionClosedError(endpoint_url="the test's server")
        return reply

    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    assert set(at_each_step(f"s3://{bucket}", monkeypatch, URLLib3Session, ["send"], lose_reply)) == {"published"}


def test_a_disk_that_fills_at_any_write_leaves_a_live_model(tmp_path, monkeypatch):
    def fill(since, call):
        if since >= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return call()

    assert all("No space left" in str(status) for status in at_each_step(tmp_path, monkeypatch, os, ["fsync"], fill))


def test_in_many_races_no_read_is_torn_and_the_pointer_never_goes_back(location):
    publish(reader := Store.open(location, "ctr"), artifact_of(0))
    publishers, start, done, seen = [Store.open(location, "ctr") for _ in range(2)], Barrier(2), Event(), []

    def poll():
        while not done.wait(0.005):
            pointer = reader.live()
            seen.append((log_day(reader.artifact(pointer.version).manifest.version), pointer.revision))

    def race(store, artifact):
        start.wait()
        return publish(store, artifact)

    with ThreadPoolExecutor(3) as pool:
        polling = pool.submit(poll)
        try:
            for number in range(1, 81 if location.startswith("s3") else 201):
                # Odd races are between two days, and even ones between two runs that make the same version.
                rivals = (artifact_of(2 * number, 0, digest=0), artifact_of(2 * number - number % 2, 1, digest=0))
                statuses = list(pool.map(race, publishers, rivals))
                assert reader.live().version == rivals[0].manifest.version
                assert statuses[0] == "published" if number % 2 else sorted(statuses) == ["published", "unchanged"]
        finally:
            done.set()
        polling.result()
    assert len(set(seen)) > 20
    assert all(before <= after for before, after in pairwise(seen))
    assert not reader.backend.list("uploads")


def test_a_lost_race_is_told_from_an_unknown_outcome(bucket, monkeypatch):
    backend = Store.open(f"s3://{bucket}", "ctr").backend
    backend.put_if("key", b"first", None)
    with pytest.raises(LostRaceError):
        backend.put_if("key", b"second", None)

    def unanswered(*arguments):
        send(*arguments)
        raise ConnectionClosedError(endpoint_url="the test's server")

    send, tag = URLLib3Session.send, backend.get("key").tag
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    monkeypatch.setattr(URLLib3Session, "send", unanswered)
    with pytest.raises(OutcomeUnknownError, match="may have happened"):
        backend.put_if("key", b"third", tag)


@pytest.mark.parametrize("ignored", ["IfNoneMatch", "IfMatch"])
def test_a_server_that_ignores_a_condition_is_refused_unless_there_is_one_writer(bucket, ignored):
    def careless(single_writer):
        store = Store.open(f"s3://{bucket}", "ctr", single_writer)
        events = store.backend._client.meta.events
        events.register("before-parameter-build.s3.PutObject", lambda params, **_: params.pop(ignored, None) and None)
        return store

    with pytest.raises(StoreError, match="single_writer = true"):
        publish(careless(False), OLD)
    assert not careless(False).versions()
    assert [publish(careless(True), artifact) for artifact in (OLD, NEW)] == ["published"] * 2


def test_a_server_that_answers_404_to_deleting_a_missing_key_is_no_trouble(bucket):
    """As GCS does."""

    def not_found(**_):
        return AWSResponse("", 404, {}, None), {
            "Error": {"Code": "NoSuchKey"},
            "ResponseMetadata": {"HTTPStatusCode": 404},
        }

    publish(store := Store.open(f"s3://{bucket}", "ctr"), OLD)
    store.backend._client.meta.events.register("before-call.s3.DeleteObject", not_found)
    assert publish(store, OLD) == "unchanged"


def test_a_bucket_with_object_lock_takes_versions(bucket):
    client, name = boto3.Session().client("s3"), f"{bucket}-locked"
    client.create_bucket(Bucket=name, ObjectLockEnabledForBucket=True)
    lock = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}}
    client.put_object_lock_configuration(Bucket=name, ObjectLockConfiguration=lock)
    store, headers = Store.open(f"s3://{name}", "ctr"), []
    store.backend._client.meta.events.register(
        "before-send.s3.PutObject", lambda request, **_: headers.append(request.headers)
    )
    assert [publish(store, artifact) for artifact in (OLD, NEW)] == ["published"] * 2
    assert all("Content-MD5" in each for each in headers)  # AWS demands it of such a bucket, though MinIO doesn't
