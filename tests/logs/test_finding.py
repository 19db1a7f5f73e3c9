"""Finding files: none is passed over without a word, and a table's folder is refused."""

import os
from datetime import date
from functools import cache

import boto3
import pytest

from adcore.errors import LogError
from adcore.logs.columns import partition_values
from adcore.logs.finding import FileFinder


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")


finder_in = cache(FileFinder)  # an S3 client is slow to make


def find(folder, pattern):
    return [source.location for source in finder_in(folder).find([pattern], [date(2026, 3, 2)])]


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    """A root, and a function that makes files under it."""
    if request.param == "folder":
        return str(tmp_path), lambda *names: touch(tmp_path, *names)
    bucket, client = request.getfixturevalue("bucket"), boto3.Session().client("s3")
    return f"s3://{bucket}", lambda *names: [client.put_object(Bucket=bucket, Key=name, Body=b"x") for name in names]


def test_patterns_match_alike_on_disk_and_on_s3(tmp_path, place):
    root, make = place
    make(
        "l/a.csv", "l/d/b.csv", "l/d/e/c.txt", "l/_tmp/x.csv", "l/.x.csv", "l/metadata/m.csv", "other/_delta_log/0.json"
    )
    everything = ["a.csv", "d/b.csv", "d/e/c.txt", "metadata/m.csv"]
    for pattern, expected in {
        "l": everything,
        "l/**": everything,
        "l/*": everything,
        "l/*.csv": ["a.csv"],
        "l/**/[ab].csv": ["a.csv", "d/b.csv"],
        "l/*/e": ["d/e/c.txt"],
        "l/_tmp": ["_tmp/x.csv"],
        "l/none/*": [],
    }.items():
        assert find(tmp_path, f"{root}/{pattern}") == [f"{root}/l/{name}" for name in expected], pattern


def test_a_table_is_refused_wherever_the_pattern_points(tmp_path, place):
    root, make = place
    markers = {
        "Delta": "_delta_log/0.json",
        "Iceberg": "metadata/v1.metadata.json",
        "Hudi": ".hoodie/hoodie.properties",
    }
    for kind, marker in markers.items():
        make(f"{kind}/t/{marker}", f"{kind}/t/data/date=2026-03-02/a.parquet")
        for pattern in ("", "/t", "/t/**/*.parquet", "/t/data/date={date}/*"):
            with pytest.raises(LogError, match=f"^{root}/{kind}/t: .*{kind} format"):
                find(tmp_path, f"{root}/{kind}{pattern}")


def test_links_are_followed_once_and_never_back(tmp_path):
    touch(tmp_path, "logs/a.csv", "disk/b.csv", "blobs/c.csv", "unrelated.csv")
    links = {
        "more": "../disk",
        "again": "../disk",
        "loop": ".",
        "up": "..",
        "site=x": "../blobs",
        "b.csv": "more/b.csv",
    }
    for name, target in links.items():
        (tmp_path / "logs" / name).symlink_to(target)
    (tmp_path / "disk/back").symlink_to("../logs")
    for pattern in ("logs", "logs/**/*.csv"):
        found = find(tmp_path, pattern)
        assert found == [str(tmp_path / name) for name in ("disk/b.csv", "logs/a.csv", "logs/site=x/c.csv")]
    assert partition_values(found[-1]) == {"site": "x"}


def test_a_broken_link_is_an_error(tmp_path):
    touch(tmp_path, "logs/a.csv")
    (tmp_path / "logs/east").symlink_to("unmounted")
    with pytest.raises(LogError, match="logs/east: it links to unmounted, which doesn't exist"):
        find(tmp_path, "logs")


@pytest.mark.parametrize("pattern", ["logs", "logs/*/*.csv", "logs/**/*.csv", "logs/west"])
def test_an_unreadable_folder_is_an_error(tmp_path, monkeypatch, pattern):
    touch(tmp_path, "logs/east/a.csv", "logs/west/b.csv")
    listdir = os.listdir

    def refusing(path):  # root can read any folder, whatever its mode
        if str(path).endswith("west"):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refusing)
    with pytest.raises(LogError, match="logs/west: Permission denied"):
        find(tmp_path, pattern)
