"""Stored digests never change. Every vector here was computed by release 0.1.0."""

import datetime as dt
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from adcore.config.digests import inputs_record, model_settings
from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.cache_keys import day_content, day_key, shard_settings
from adcore.days.day import Day, Origin
from adcore.days.event_matches import EventMatches
from adcore.features.inputs import Input, Inputs
from adcore.files import digest
from adcore.logs.cache_keys import download_key, schema_record, staging_key
from adcore.logs.calendar import MICROSECOND
from adcore.logs.finding import LogFile
from adcore.logs.schema import LogSchema
from adcore.rows.workers import worker_folder_name

BASE = {"name": "ctr", "store": "models", "folder": "."}
PLAIN = Config(
    **BASE, logs={"path": "logs", "time": "ts"}, label={"column": "click"}, features={"categorical": ["site"]}
)
FULL = Config(
    **BASE,
    logs={
        "path": "logs", "time": "ts", "time_format": "%Y%m%d%H", "timezone": "Asia/Tokyo", "columns": ["ts", "id"],
        "missing": ["NA", "-"], "key": "id", "negative_rate": "rate", "separator": "\t", "quote": "'",
        "encoding": "latin-1", "sql": "FROM logs WHERE \"größe\" <> 'x'",
    },
    label={"events": "events", "window": "36h", "key": "request", "time": "at", "use_open_rows": True},
    features={
        "categorical": ["site", "größe"], "numeric": ["price"], "lists": {"tags": ",", "apps": "|"},
        "time": ["hour_of_day", "day_of_week"], "conjunctions": [["tags", "site"]],
    },
    selection={"max_conjunctions": 7, "keep": ["site"], "forbidden": [["site", "price"]]},
    train={"negative_rate": 0.25, "bits": 20, "l2": 3},
)  # fmt: skip
SOURCE = LogFile("s3://logs/2026-03-02/a.csv", '"etag"', 10, "s3://logs/2026-03-02/*", dt.date(2026, 3, 2))
LOOKUPS = {"tiers": LogFile("/srv/tiers.csv", "5 6 7", 5, "tiers.csv"), "apps": SOURCE}
ROLES = LogSchema.of_logs(FULL, configured_inputs(FULL))
ORIGINS = [Origin.of(SOURCE, 19, own=True), Origin.of(LOOKUPS["tiers"], 0, own=False)]
DAY = Day(
    date=SOURCE.day, start=10, stop=20, labelled_at=30, gaps=[(1, 2)], origins=ORIGINS, absent=[],
    hourly_rows=[3, 4], duplicates=5, delays={9: 1, 10: 2},
)  # fmt: skip


@pytest.mark.parametrize(
    ("config", "model", "shard"),
    [
        (PLAIN, "ca74279c72e621c3", "aefac4e816b7349e"),
        (FULL, "e88f79806d3bec0d", "944f7b04f1bbcc85"),
    ],
    ids=["defaults", "every setting"],
)
def test_the_digests_of_settings_are_as_released(config, model, shard):
    logs = LogSchema.of_logs(config, configured_inputs(config))
    events = LogSchema.of_events(config) if config.label.events else None
    assert model_settings(config) == model
    assert shard_settings(logs, events, config.label.window // MICROSECOND, config.train.negative_rate) == shard


def test_the_digests_of_files_and_days_are_as_released(tmp_path):
    (shard := tmp_path / "shard").write_bytes(b"rows")
    assert download_key(SOURCE) == "18c779c381048e18"
    assert worker_folder_name(Path("/srv/cache/ctr")) == "ctr-4e9b3ab9a96f1db1"
    assert day_key(DAY) == "8d8c9b0568123d2e"
    assert day_content(DAY, shard) == "d2f71374b48b1b6c"


@pytest.mark.parametrize(
    ("value", "record"),
    [
        (ROLES, schema_record),
        (ROLES.dialect, lambda dialect: schema_record(replace(ROLES, dialect=dialect))),
        (ROLES.inputs, inputs_record),
        (Input("tags", "list", ","), lambda column: inputs_record(Inputs((column,)))),
        (SOURCE, lambda lookup: staging_key(ROLES, {"tiers": lookup}, SOURCE)),
        (ORIGINS[0], lambda origin: day_key(DAY.model_copy(update={"origins": [origin]}))),
    ],
    ids=["LogSchema", "Dialect", "Inputs", "Input", "LogFile", "Origin"],
)
def test_every_field_is_in_its_record(value, record):
    """If this fails for a new field, append the field to the record when it differs from its default."""
    nested = {"inputs": Inputs(()), "dialect": replace(ROLES.dialect, quote=""), "columns": ()}
    if isinstance(value, Origin):
        changed = {name: value.model_copy(update={name: "other"}) for name in Origin.model_fields}
    else:
        changed = {each.name: replace(value, **{each.name: nested.get(each.name, "other")}) for each in fields(value)}
    assert [name for name, other in changed.items() if record(other) == record(value)] == []


@pytest.mark.parametrize(
    "value",
    [SOURCE, ORIGINS[0], EventMatches(1, 2, 3), Path("a"), SOURCE.day, b"a", {1}, np.float64(1), np.nan, {(1, 2): 3}],
    ids=lambda value: type(value).__name__,
)
def test_digest_refuses_all_but_plain_json(value):
    with pytest.raises(TypeError, match="plain JSON"):
        digest("a", [{"b": value}])
