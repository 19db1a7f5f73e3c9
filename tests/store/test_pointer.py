"""Rollback, resume and prune."""

import os
from datetime import date
from unittest.mock import ANY, patch

import pytest

from adcore.errors import StoreError
from adcore.store.pointer import promote, resume, rollback
from adcore.store.pruning import prunable, prune
from adcore.store.records import LogTime
from adcore.store.store import Store
from adcore.store.uploading import upload
from tests.support.rows import artifact_of, publish


def version(day, seed=0):
    return f"{date.fromordinal(date(2026, 1, 1).toordinal() + day)}-{seed:016x}"


@pytest.fixture
def store(location):
    store = Store.open(location, "ctr")
    for day, verdict in enumerate(["passed", "passed", "held", "accepted"]):
        publish(store, artifact_of(day), verdict)
    return store


def test_the_pointer_takes_a_corrected_day_but_no_earlier_one(store):
    assert publish(store, artifact_of(3)) == "unchanged"
    assert publish(store, artifact_of(1, seed=1)) == "stored"
    assert publish(store, artifact_of(3, seed=1)) == "published"
    assert rollback(store).version == version(3)


def test_a_rollback_skips_held_versions_and_pins_until_resumed(store):
    assert rollback(store).version == version(1)
    assert publish(store, artifact_of(4)) == "stored"
    assert list(store.trusted_before(date(2026, 1, 5))) == [version(1), version(0)]
    assert [resume(store), resume(store)] == [True, False]
    assert publish(store, artifact_of(3)) == "stored"
    assert publish(store, artifact_of(4)) == "published"


def test_a_deleted_pointer_comes_back_with_its_pin_and_what_was_rolled_back(store):
    rollback(store)
    store.backend.delete("latest.json")
    assert publish(store, artifact_of(3)) == "stored"
    assert (store.live().version, store.live().pinned) == (version(1), True)
    resume(store)
    store.backend.delete("latest.json")
    assert [publish(store, artifact_of(day)) for day in (3, 4)] == ["stored", "published"]


def test_rollbacks_go_further_back_and_can_be_undone(store):
    assert [rollback(store).version for _ in range(2)] == [version(1), version(0)]
    with pytest.raises(StoreError, match="no earlier version"):
        rollback(store)
    assert rollback(store, version(3)).rolled_back == [version(1), version(2)]


def test_a_held_corrupt_or_unknown_version_never_goes_live(store):
    store.backend.put(f"versions/{version(0)}/weights.safetensors", b"")
    targets = {version(2): "was held", version(0): "corrupt", version(9): "no version", "../x": "is no version"}
    for target, message in targets.items():
        with pytest.raises(StoreError, match=message):
            rollback(store, target)
    with pytest.raises(StoreError, match="has not passed"):
        promote(store, version(2))
    assert store.live().version == version(3)


def test_prune_keeps_the_live_version_its_rollback_target_a_month_and_uploads(store):
    rollback(store, version(1))
    for day in (10, 11, 40):
        publish(store, artifact_of(day))
    upload(store, artifact_of(4))
    assert list(prunable(store)) == [version(2), version(3), version(10)]
    assert prune(store, [version(3), version(10), version(11)]) == [version(3), version(10)]
    assert store.versions() == [version(day) for day in (0, 1, 2, 4, 11, 40)]


def test_prune_shows_what_it_would_delete_and_asks(project):
    for day in (0, 1, 2, 50):
        publish(project.store, artifact_of(day))
    project.store.backend.put("uploads/probe-abandoned", b"")
    os.utime(project.folder / "models/ctr/uploads/probe-abandoned", (0, 0))
    for answer in ("n\n", ""):
        assert version(0) in project.command("prune", input=answer).stderr
        assert len(project.store.versions()) == 4
    assert "deleted probe-abandoned" in project.command("prune", input="y\n").stdout
    assert project.store.versions() == [version(2), version(50)]


def test_the_commands_report_the_state_of_each_version(project):
    for day, verdict in enumerate(["passed", "held", "passed"]):
        publish(project.store, artifact_of(day), verdict)
    marked = [version(2), version(1)]
    assert project.json("rollback") == {"version": version(0), "pinned": True, "marked": marked, "incidents": [ANY]}
    assert [each["state"] for each in project.json("versions")["versions"]] == ["live, pinned", "held", "rolled back"]
    assert project.json("resume")["was_pinned"]
    assert [project.command("versions", "--max-age", age).exit_code for age in ("36h", "99999d", "soon")] == [1, 0, 2]


def test_an_unknown_scheme_is_not_taken_for_a_folder():
    with pytest.raises(StoreError, match="a store is a folder or s3://"):
        Store.open("ftp://bucket/models", "ctr")


def hourly(day, hour):
    return artifact_of(day, digest=int(f"{hour:02}0000000000000a", 16))


def test_a_days_hourly_versions_come_in_order_and_before_its_night(store):
    assert [publish(store, hourly(4, hour)) for hour in (9, 24, 10)] == ["published", "published", "stored"]
    assert [publish(store, artifact) for artifact in (artifact_of(4), hourly(4, 23))] == ["published", "stored"]
    assert [LogTime.of(name).minute for name in store.versions(date(2026, 1, 5))] == [540, 600, 1380, 1440, 9999]
    assert next(store.trusted_before(date(2026, 1, 6))) == version(4)


def test_prune_keeps_hourly_versions_for_two_days_and_the_last_of_a_day_without_a_night(store):
    hours = {(day, hour): hourly(day, hour) for day in (3, 4, 9, 10) for hour in (8, 9)}
    for artifact in hours.values():
        publish(store, artifact)
    assert list(prunable(store)) == [hours[key].manifest.version for key in ((3, 8), (3, 9), (4, 8))]


def test_the_pointer_remembers_a_rollback_however_many_versions_follow(store):
    rollback(store)
    resume(store)
    with patch("adcore.store.pointer._MAX_HISTORY", 2):
        for hour in range(1, 6):
            publish(store, hourly(4, hour))
    assert [move.action for move in store.live().history] == ["publish", "rollback", "publish", "publish"]
