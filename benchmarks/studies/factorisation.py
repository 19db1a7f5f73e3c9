"""A field-aware factorisation machine with linear terms, trained by AdaGrad on top of some other scores."""

import numba
import numpy as np

from adcore.evaluation.metrics import row_losses

RANK, MOST_EPOCHS = 4, 8
SETTINGS = ((0.05, 1e-4), (0.02, 1e-4), (0.02, 1e-2), (0.005, 1e-3))
"""Step sizes and penalties."""


def factorised(logs, earlier_base, base, fields=None):
    """Settings and epochs are chosen on the reference day, on top of scores that haven't seen it."""
    rows = logs.rows
    tables = {name: table.without_rare() for name, table in logs.tabulator.tables(rows.before_holdout).items()}
    tables = {name: tables[name] for name in fields or tables}
    starts = np.cumsum([1, *(len(table.levels) + 1 for table in tables.values())])

    def codes(shard):
        return (
            np.column_stack(
                [table.indices_of(logs.tabulator.levels((name,), shard).values) for name, table in tables.items()]
            )
            + starts[:-1]
        )

    def problem(shards, scores):
        return [
            np.concatenate([each(shard) for shard in shards]) for each in (codes, scores, lambda shard: shard.labels)
        ]

    def epochs(settings, data):
        random = np.random.default_rng(0)
        shape = starts[-1], len(tables), RANK
        state = [random.normal(0, 0.01, shape).astype(np.float32), np.zeros(starts[-1], np.float32)]
        sums = [np.full(shape[:2], 1e-3, np.float32), np.full(starts[-1], 1, np.float32)]
        for _ in range(MOST_EPOCHS):
            _train(*data, random.permutation(len(data[0])), *state, *sums, *settings)
            yield state

    early, (judged, offsets, labels) = problem(rows.fit, earlier_base), problem(rows.reference, earlier_base)
    losses = {}
    for settings in SETTINGS:
        for epoch, state in enumerate(epochs(settings, early)):
            losses[settings, epoch] = row_losses(offsets + _scores(judged, *state), labels).mean()
            if losses[settings, epoch] > losses.get((settings, epoch - 1), np.inf):
                break
    settings, last = min(losses, key=losses.get)
    state = next(
        state for epoch, state in enumerate(epochs(settings, problem(rows.before_holdout, base))) if epoch == last
    )
    return lambda shard: base(shard) + _scores(codes(shard), *state)


@numba.njit(fastmath=True)
def _score(codes, vectors, linear):
    total = 0.0
    for one in range(len(codes)):
        total += linear[codes[one]]
        for other in range(one):
            for k in range(RANK):
                total += vectors[codes[one], other, k] * vectors[codes[other], one, k]
    return total


@numba.njit
def _scores(codes, vectors, linear):
    return np.array([_score(row, vectors, linear) for row in codes])


@numba.njit(fastmath=True)
def _train(codes, offsets, labels, order, vectors, linear, vector_sums, linear_sums, step, l2):
    for row in order:
        levels = codes[row]
        error = np.float32(1 / (1 + np.exp(-offsets[row] - _score(levels, vectors, linear))) - labels[row])
        for one, mine in enumerate(levels):
            linear_sums[mine] += error * error
            linear[mine] -= 3 * step * error / np.sqrt(linear_sums[mine])
            for other in range(one):
                theirs = levels[other]
                my_step, their_step = step / np.sqrt(vector_sums[mine, other]), step / np.sqrt(vector_sums[theirs, one])
                for k in range(RANK):
                    a, b = vectors[mine, other, k], vectors[theirs, one, k]
                    my_slope, their_slope = error * b + l2 * a, error * a + l2 * b
                    vectors[mine, other, k], vectors[theirs, one, k] = (
                        a - my_step * my_slope,
                        b - their_step * their_slope,
                    )
                    vector_sums[mine, other] += my_slope * my_slope
                    vector_sums[theirs, one] += their_slope * their_slope
