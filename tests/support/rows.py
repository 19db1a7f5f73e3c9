"""Shards and models made straight from tables."""

from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import pyarrow as pa

from adcore.features.inputs import Input, Inputs
from adcore.fitting.design import Design, learn_factors
from adcore.model.model import Weights, build_model
from adcore.model.posterior import Posterior
from adcore.rows.shard import Shard, rows_of
from adcore.serving.batches import encode_columns
from adcore.serving.vectors import make_vectors
from adcore.store.artifact import pack
from adcore.store.pointer import promote
from adcore.store.records import Description, Verdict
from adcore.store.uploading import record_verdict, upload


def categories(*names):
    return Inputs(tuple(Input(name, "category") for name in names))


def shard_of(table, inputs, labels=None, rates=1.0):
    labels = np.asarray(table["click"] if labels is None else labels)
    return Shard.of(np.arange(len(labels)), labels, np.broadcast_to(rates, len(labels)), encode_columns(inputs, table))


def design_of(shards, inputs, bits=24):
    rows = rows_of(shards)
    return Design(rows, learn_factors(inputs, (), rows), "UTC", bits)


MIXED = Inputs(
    (Input("ad", "category"), Input("site", "category"), Input("unused", "category"), Input("tags", "list", ","),
     Input("price", "number"), Input("ts", "time")),
    missing=("null", "-1"),
    timezone="America/New_York",
)  # fmt: skip
REQUEST = {"ad": "a", "site": "s", "unused": None, "tags": "x,y", "price": 1.5, "ts": "2026-03-08T06:59:00Z"}
DOTTED = [Input("device.os", "category"), Input("device.geo.cc", "category"), Input("imp.0.cat", "list", ",")]
NESTED_INPUTS = Inputs((*MIXED.columns, *DOTTED), MIXED.missing, MIXED.timezone)
NESTED = [
    REQUEST | {"device": {"os": "ios", "geo": {"cc": "de"}}, "imp": [{"cat": ["a", "b"]}, {"cat": ["c"]}]},
    REQUEST | {"device": {"os": "tv"}, "imp": []},
    REQUEST | {"device": None, "imp": None},
]


def random_model(seed=0, inputs=MIXED):
    """Every slot has a weight, so that any wrong hash shows."""
    random = np.random.default_rng(seed)
    sample = {column.name: [REQUEST.get(column.name)] * 300 for column in inputs.columns}
    sample["price"] = pa.array(random.lognormal(size=300))
    factors = learn_factors(inputs, ("hour_of_day", "day_of_week"), rows_of([shard_of(sample, inputs, np.zeros(300))]))
    features = [(factor.name,) for factor in factors if factor.name != "unused"]
    features += [("ad", "site"), ("ad", "tags"), ("hour_of_day", "price", "site"), ("ad", "price", "site", "tags")]
    weights = Weights(10, -2.0, np.arange(1024, dtype=np.uint32), random.normal(0, 0.2, 1024).astype(np.float32))
    return build_model(inputs, factors, features, weights)


def posterior_of(model):
    """Each slot and feature has a precision of its own."""
    precision = np.linspace(20, 400, len(model.weights.slots), dtype=np.float32)
    l2 = {feature: 4.0 + index for index, feature in enumerate(model.features)}
    return Posterior.of(model.weights, precision, np.full_like(precision, 10), 1000, l2)


@cache
def _model_and_vectors(seed, inputs):
    return (model := random_model(seed, inputs)), make_vectors(model)


def artifact_of(day=1, seed=0, inputs=MIXED, digest=None):
    (model, vectors), until = _model_and_vectors(seed, inputs), datetime(2026, 1, 1, tzinfo=UTC) + timedelta(day)
    version = f"{until.date()}-{seed if digest is None else digest:016x}"
    description = Description(name="ctr", version=version, meaning="made up", trained_until=until)
    return pack(model, posterior_of(model), description, vectors)


def publish(store, artifact, verdict="passed"):
    """The store's part of a night."""
    upload(store, artifact)
    if record_verdict(store, artifact.manifest.version, Verdict(verdict=verdict)).passed:
        return promote(store, artifact.manifest.version).status
    return "held"
