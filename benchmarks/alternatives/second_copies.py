"""Logic that exists more than once, with each copy put to the others' jobs."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.testing import assert_allclose, assert_array_equal

from adcore.features.factors import bucket_factors
from adcore.features.inputs import Input, Inputs
from adcore.logs.calendar import instant
from adcore.logs.database import connect
from adcore.model.model import probabilities
from adcore.serving import kernels
from adcore.serving.batches import encode_columns
from adcore.serving.requests import RequestReader
from adcore.synthetic.exchange import FACTORS
from benchmarks.common import REFERENCE, conjunctions

_CLOSE = partial(assert_allclose, rtol=1e-9)
_CALLS, _BATCH = 200, 1 << 15


def cases(setting):
    yield from _conjunctions(setting)
    yield from _buckets()
    yield from _times()


def _conjunctions(setting):
    settings = {"selection": {"max_conjunctions": 0, "keep": list(FACTORS)}, "train": {"bits": 24}}
    project = setting.project(REFERENCE, 1, features={"conjunctions": conjunctions()}, **settings)
    assert project.night(0).status == "published"
    model, rows = project.scorer().model, REFERENCE.day(1).select(FACTORS)[:_BATCH]
    reader, table = RequestReader(model.inputs, model.factors, FACTORS), model.weights.table
    members, empty = kernels.member_indices(model.features, reader.factors), np.zeros(1, np.int64)

    def by_row(hashes, starts, count):
        scores, bounds = np.full(count, model.weights.intercept), np.empty((2, len(reader.factors)), np.int64)
        kernels._add_with_lists(members, hashes, empty, starts, bounds, table, None, scores)
        return scores

    def hashed(count):
        fields = reader.encoded(rows[:count].to_pylist())
        return kernels.hash_and_sum(*fields, count, reader, members, table)[:2]

    one, ads, batch = hashed(1), hashed(1000), hashed(_BATCH)
    columns = {count: encode_columns(model.inputs, rows[:count]) for count in (1, 1000, _BATCH)}

    ad_levels = kernels.CandidateLevels.of(*ads, 1000, len(reader.factors))

    def by_feature():
        scores = np.full(1000, model.weights.intercept)
        kernels.add_joint_features(np.empty(0, np.uint32), empty, members, ad_levels, table, None, scores)
        return scores

    def repeated(call):
        return lambda: [probabilities(call()) for _ in range(_CALLS)]

    row, feature, column = "a row at a time", "a feature at a time, in one kernel", "the trainer's columns"
    yield (
        "Conjunctions of one request",
        (row, repeated(lambda: by_row(*one, 1))),
        (column, repeated(lambda: model.scores(columns[1], 1))),
        _CLOSE,
    )
    for other in ((row, lambda: by_row(*ads, 1000)), (column, lambda: model.scores(columns[1000], 1000))):
        yield "Conjunctions of 1,000 ads", (feature, repeated(by_feature)), (other[0], repeated(other[1])), _CLOSE
    yield (
        f"Conjunctions of {_BATCH:,} rows",
        (column, lambda: model.scores(columns[_BATCH], _BATCH)),
        (row, lambda: by_row(*batch, _BATCH)),
        _CLOSE,
    )


def _buckets():
    column, numbers = Input("price", "number"), np.random.default_rng(0).lognormal(size=_BATCH)
    inputs, factors = Inputs((column,)), bucket_factors(column, numbers)
    reader = RequestReader(inputs, factors, ["price"])

    def by_request(values):
        requests = [{"price": value} for value in values]
        no_features = kernels.member_indices([], []), np.zeros(1, np.float32)
        hashes, starts, _ = kernels.hash_and_sum(*reader.encoded(requests), len(values), reader, *no_features)
        return hashes[: starts[-1]]

    def by_column(values):
        encoded = inputs.encode(column, pa.array(values))
        return np.column_stack([factor.levels(encoded, "UTC").values for factor in reader.factors]).ravel()

    one, many = ("`bisect`", by_request), ("NumPy", by_column)
    yield "Buckets of one number", *(_singly(*way, numbers) for way in (one, many)), assert_array_equal
    yield f"Buckets of {_BATCH:,}", *((name, partial(call, numbers)) for name, call in (many, one)), assert_array_equal


def _times():
    texts = pd.date_range("2026-03-02", periods=_BATCH, freq="1001ms").strftime("%Y-%m-%dT%H:%M:%S.%f").tolist()
    inputs = Inputs((), timezone="Europe/Berlin")
    with connect(inputs.timezone) as database:

        def in_sql(values):
            return database.from_arrow(pa.table({"text": values})).select("from_iso(text) AS at").fetchnumpy()["at"]

        def in_python(values):
            return [instant(inputs.local_time(value)) for value in values]

        one, many = ("Python", in_python), ("DuckDB", in_sql)
        yield "Parsing one time", *(_singly(*way, texts) for way in (one, many)), assert_array_equal
        yield f"Parsing {_BATCH:,}", *((name, partial(call, texts)) for name, call in (many, one)), assert_array_equal


def _singly(name, call, values):
    return name, lambda: [call([value]) for value in values[:_CALLS]]
