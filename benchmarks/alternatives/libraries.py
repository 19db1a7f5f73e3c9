"""Hand-written pieces, each against the library call that could replace it."""

import operator
from functools import partial, reduce
from tempfile import TemporaryFile

import duckdb
import numba
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.testing import assert_allclose, assert_array_equal

from adcore import memory
from adcore.cluster.dask_cluster import DaskCluster
from adcore.days import subsampling
from adcore.days.contingency import ContingencyTable, add_tables
from adcore.days.sorting import ExternalSorter
from adcore.features.levels import deduplicate_lists
from adcore.fitting import objective
from adcore.fitting.slots import SlotIndex, SlotSet
from adcore.rows.shard import PIECE_ROWS
from tests.support import servers

_ROWS = 1_000_000


def cases(setting):
    random = np.random.default_rng(0)
    yield from _hash_tables(random)
    yield from _sorts(random, setting.scratch)
    yield from _exp_and_log(random)
    yield _spilling(setting.scratch)
    yield from _dask(setting.scratch)


def _hash_tables(random):
    hashes = random.integers(0, 2**32, 20_000, np.uint32)
    levels = random.zipf(1.1, _ROWS) % len(hashes)

    def slot_codes():
        index = SlotIndex(SlotSet.of(slots, 24))
        return index.codes(slots, np.zeros(len(index), np.int64))

    slots = hashes[levels] & np.uint32(2**24 - 1)
    yield (
        "Numbering a feature's slots",
        ("`SlotIndex`", slot_codes),
        ("pandas' `factorize`", lambda: pd.factorize(slots, sort=True)[0]),
        assert_array_equal,
    )

    def with_counts():
        contents = subsampling.content_hashes(times, [])
        return contents + pd.Series(contents).groupby(contents, sort=False).cumcount().to_numpy(np.uint64)

    times, every_row = random.integers(0, _ROWS, _ROWS), np.ones(_ROWS, bool)
    yield (
        "Telling identical rows apart",
        ("`SamplingHasher`", lambda: subsampling.SamplingHasher(_ROWS)(times, [], every_row, [])),
        ("pandas' `cumcount`", with_counts),
        lambda *both: assert_array_equal([len(np.unique(each)) for each in both], _ROWS),
    )


def _sorts(random, scratch):
    items = random.integers(1, 200, _ROWS, np.uint32)
    bounds = np.arange(0, _ROWS + 1, 8)
    yield (
        "Sorting lists of 8 items",
        ("Shell's sort", lambda: deduplicate_lists(items, bounds, np.uint32(0))[0]),
        ("numba's `np.unique`", lambda: _unique_by_row(items, bounds)),
        assert_array_equal,
    )

    def grouped():
        table = pa.concat_tables(pa.table(dict(zip(names, each[:4], strict=True))) for each in tables)
        sums = table.group_by("level").aggregate([(name, "sum") for name in names[1:]])
        return sums.sort_by("level")["rows_sum"].to_numpy()

    names, hashes = ("level", "rows", "positives", "negatives"), random.integers(0, 2**32, 200_000, np.uint32)
    tables = [ContingencyTable.of_rows(random.choice(hashes, 100_000), np.zeros(100_000)) for _ in range(7)]
    yield (
        "Adding a week's tables",
        ("`add_tables`", lambda: add_tables(tables).rows),
        ("Arrow's `group_by`", grouped),
        assert_array_equal,
    )

    own = {"time": random.integers(0, 10**9, _ROWS), "label": np.zeros(_ROWS, np.uint8), "rate": np.ones(_ROWS)}
    rows = pa.table(own | {f"x{number}": random.integers(0, 2**32, _ROWS, np.uint32) for number in range(27)})
    tie_breaks = random.integers(0, 2**63, _ROWS, np.uint64)

    def by_keys():
        with ExternalSorter(path := scratch / "by-keys.arrow", rows.schema) as sorter:
            for start in range(0, _ROWS, PIECE_ROWS):
                sorter.add(rows.slice(start, PIECE_ROWS).to_batches()[0], tie_breaks[start : start + PIECE_ROWS])
            sorter.finish(duckdb.connect())
        return path

    def whole_rows():
        unsorted = duckdb.connect().from_arrow(rows.append_column("tie", pa.array(tie_breaks)).to_reader(PIECE_ROWS))
        ordered = unsorted.order("time, tie, label, rate").project("* EXCLUDE (tie)").to_arrow_reader(PIECE_ROWS)
        with pa.ipc.new_file(str(path := scratch / "whole.arrow"), ordered.schema) as file:
            for batch in ordered:
                file.write_batch(batch)
        return path

    yield (
        "Sorting a day's rows to a file",
        ("`ExternalSorter`", by_keys),
        ("DuckDB's `ORDER BY`", whole_rows),
        lambda *paths: assert_array_equal(*(pa.ipc.open_file(path).read_all()["x0"] for path in paths)),
    )


@numba.njit
def _unique_by_row(items, bounds):
    result, filled = np.empty_like(items), 0
    for row in range(len(bounds) - 1):
        for item in np.unique(items[bounds[row] : bounds[row + 1]]):
            result[filled] = item
            filled += 1
    return result[:filled]


def _exp_and_log(random):
    scores = random.normal(-2, 1, PIECE_ROWS).astype(np.float32)
    labels = (random.random(PIECE_ROWS) < 0.1).astype(np.float32)
    yield (
        "A piece's probabilities",
        ("`fast_math.exp`", lambda: objective._probabilities(scores)),
        ("NumPy", lambda: 1 / (1 + np.exp(-scores))),
        partial(assert_allclose, rtol=1e-5),
    )
    yield (
        "A piece's log loss",
        ("`fast_math.log`", lambda: objective._loss(scores, labels, None)),
        ("NumPy", lambda: np.sum(np.log(1 + np.exp(-np.abs(scores))) + scores.clip(0) - labels * scores, dtype=float)),
        partial(assert_allclose, rtol=1e-5),
    )


def _spilling(scratch):
    """Each `np.memmap` also keeps a file descriptor open, so few enough arrays are taken to stay under the limit."""

    def in_segments():
        memory.set_budget(memory.LIBRARY_BYTES, scratch)  # which leaves no room
        return [memory.spill_if_needed(array) for _ in range(100)][-1]

    def mapped_copy():
        with TemporaryFile(dir=scratch) as file:
            array.tofile(file)
            return np.memmap(file, array.dtype)

    array = np.arange(PIECE_ROWS, dtype=np.uint16)
    return (
        "Spilling a piece's codes to disk",
        ("shared segments", in_segments),
        ("`np.memmap`", lambda: [mapped_copy() for _ in range(100)][-1]),
        assert_array_equal,
    )


def _dask(scratch):
    def gradient(codes):
        return np.bincount(codes, minlength=size).astype(float)

    def add_gradient(codes, total):
        np.add.at(total, codes, 1.0)

    def with_futures():
        sums = [client.submit(gradient, piece, pure=False) for piece in scattered]
        while len(sums) > 1:
            sums = [client.submit(reduce, operator.add, sums[at : at + 4]) for at in range(0, len(sums), 4)]
        return sums[0].result()

    size, random = 1_000_000, np.random.default_rng(0)
    pieces = [random.integers(0, size, PIECE_ROWS, np.uint32) for _ in range(32)]
    with servers.dask(scratch / "dask", 2) as started:
        cluster = DaskCluster(started.address)
        client = cluster._connection.client
        shards, scattered = cluster.distribute(list(enumerate(pieces))), client.scatter(pieces)
        yield (
            "A sum over 32 pieces on two workers",
            ("a task for each worker", lambda: shards.accumulate(add_gradient, lambda: np.zeros(size))),
            ("Dask futures, one for each piece", with_futures),
            assert_array_equal,
        )
        client.close()


def sorting_within_a_budget(scratch):
    """Sort wide rows both ways, with the 125 MB that a budget of 1 GB leaves each of DuckDB's jobs."""
    random, count = np.random.default_rng(0), 10_000
    own = {"time": random.integers(0, 10**9, count), "label": np.zeros(count, np.uint8), "rate": np.ones(count)}
    batch = pa.record_batch(own | {f"x{number}": random.integers(0, 2**32, count, np.uint32) for number in range(400)})
    database = duckdb.connect(config={"memory_limit": "125MB", "temp_directory": str(scratch / "spill")})
    with ExternalSorter(scratch / "wide.arrow", batch.schema) as sorter:
        for _ in range(30):
            sorter.add(batch, np.zeros(count, np.uint64))
        rows = sorter.finish(database)
    try:
        unsorted = database.from_arrow(pa.RecordBatchReader.from_batches(batch.schema, [batch] * 30))
        theirs = f"sorts {sum(map(len, unsorted.order('time').to_arrow_reader(count))):,}"
    except (duckdb.OutOfMemoryException, OSError):
        theirs = "runs out of memory"
    return f"With 400 columns and 125 MB for DuckDB, `ExternalSorter` sorts {rows:,} rows, and `ORDER BY` {theirs}."
