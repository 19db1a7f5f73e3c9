"""A shard with counts is cut and sampled exactly as its expanded rows are."""

import numpy as np
import pyarrow as pa
import pytest

from adcore.night.split import cut_in_two
from adcore.rows.shard import PIECE_ROWS, Shard, rows_of
from adcore.rows.slicing import count_rows, filter_rows, last_time, rows_between, systematic_sample


def expanded(shard):
    """Read piece by piece, as every pass does."""
    parts = [piece.batch.take(np.repeat(np.arange(piece.stored_rows), piece.counts)) for piece in shard.pieces()]
    return pa.concat_batches(parts).select(["time", "label", "rate", "ad", "tags"])


@pytest.fixture(scope="module")
def forms():
    """Rows of three times, in two pieces as they are stored and in six when expanded."""
    random, cells = np.random.default_rng(0), np.arange(PIECE_ROWS + 5000)
    ads = (cells // 2).astype(np.uint32)
    columns = {"ad": pa.array(ads), "tags": pa.LargeListArray.from_arrays(np.arange(len(ads) + 1), ads)}
    counts = random.geometric(np.where(cells % 2, 0.9, 0.13))
    counts[10] = PIECE_ROWS + 7
    stored = Shard.of(1 + cells // 60_000, cells % 2, np.ones(len(cells)), columns, counts)
    return stored, Shard.from_batch(expanded(stored))


CUTS = {
    "inside one count": lambda shard: shard.slice(500, 600),
    "across pieces": lambda shard: shard.slice(501, len(shard) - 3).slice(2, len(shard) - 1000),
    "by time": lambda shard: rows_between([shard], 2)[0],
    "by a mask": lambda shard: filter_rows(shard, lambda piece: piece.columns["ad"].to_numpy() % 3 > 0).slice(
        9, 450_000
    ),
    "thinned": lambda shard: systematic_sample(shard.slice(3, len(shard)), 10_000),
    "too few to thin": lambda shard: systematic_sample(shard.slice(3, 900), 10_000),
    "early half of a tie": lambda shard: cut_in_two(shard.slice(5, len(shard)), len(shard) // 2 + 50_000)[0],
    "late half of a tie": lambda shard: cut_in_two(shard.slice(5, len(shard)), 200_000)[1],
    "near the end of a tie": lambda shard: cut_in_two(shard, len(shard) - 90_000)[1],
}


@pytest.mark.parametrize("cut", CUTS)
def test_a_cut_gives_the_same_rows_as_it_does_of_the_expanded_shard(forms, cut):
    ours, theirs = map(CUTS[cut], forms)
    assert expanded(ours).equals(expanded(theirs))
    assert (len(ours), last_time(ours), count_rows(rows_of([ours]))) == (
        len(theirs),
        last_time(theirs),
        count_rows(rows_of([theirs])),
    )


@pytest.mark.parametrize("stride", [1, 37, 5000])
def test_a_strided_sample_is_that_of_the_expanded_shard(forms, stride):
    def sample(shard):
        pieces = shard.slice(11, len(shard)).pieces()
        return np.concatenate([piece.columns["ad"].to_numpy()[piece.sampler()(stride)] for piece in pieces])

    np.testing.assert_array_equal(*map(sample, forms))


def test_a_cut_among_rows_of_one_time_shares_out_every_count():
    counts, columns = np.array([9, 1, 7, 3]) * 10**11, {"ad": pa.array([0, 0, 1, 1], pa.uint32())}
    shard = Shard.of(np.ones(4), np.array([0, 1, 0, 1]), np.ones(4), columns, counts)
    early, late = cut_in_two(shard, len(shard) * 4 // 5)
    np.testing.assert_array_equal(early.counts + late.counts, counts)
    np.testing.assert_allclose(early.counts / counts, 0.8, rtol=1e-4)
    assert 4000 < len(shard.sampler()(len(shard) // 4096)) < 4200


def test_a_cut_near_a_change_of_time_moves_there():
    shard = Shard.of(np.arange(24), np.zeros(24), np.ones(24), {}, np.full(24, 1000))
    assert [len(part) for part in cut_in_two(shard, 19_200)] == [19_000, 5000]


def test_rows_of_one_time_that_all_differ_are_cut_in_their_order():
    shard = Shard.of(np.ones(1000), np.zeros(1000), np.ones(1000), {"ad": pa.array(np.arange(1000, dtype=np.uint32))})
    assert cut_in_two(shard, 800)[1].columns["ad"].to_pylist() == list(range(800, 1000))
