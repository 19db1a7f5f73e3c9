"""Loss against the model's size, for hashing and for dictionaries; and several hash functions."""

import numpy as np
import pyarrow as pa
from scipy.special import xlogy

from adcore.features.factors import Factor
from adcore.features.inputs import Input
from adcore.features.levels import Levels, conjoin
from adcore.fitting.fit import COARSE_TOLERANCE, fit, run_solver
from adcore.fitting.layout import ParameterLayout
from adcore.fitting.objective import Objective, total_loss
from benchmarks.common import table
from benchmarks.studies.common import Logs

BITS, CROWDED_BITS = (10, 12, 14, 16, 18), 14
SLOT_BYTES, ENTRY_BYTES = 4, 12
_SHUT = 1e9


def run(setting):
    sizes, functions = [], []
    for logs in Logs.both(setting):
        l2, dictionaries = logs.ours.hyperparameters.l2, _Dictionaries(logs)
        entries = [SLOT_BYTES * 2**bits // ENTRY_BYTES for bits in BITS]
        gains = {
            "hashing": [logs.gain(logs.trained(l2, logs.design(bits=bits))) for bits in BITS],
            "by count": [dictionaries.best(dictionaries.rows, count) for count in entries],
            "by mutual information": [dictionaries.best(dictionaries.information(), count) for count in entries],
            "by L1": np.interp(np.log(entries), *dictionaries.l1_path()),
        }
        sizes += [(f"{logs.name}, {name}", *(f"{gain:.2%}" for gain in each)) for name, each in gains.items()]
        one, *more = (_with_hash_functions(logs, count) for count in (1, 2, 4, 8, 12))
        functions.append((logs.name, *(f"{gain / one - 1:+.2%}" for gain in more)))
    yield table(("Gain at a size of", *(f"{SLOT_BYTES * 2**bits // 1024} kB" for bits in BITS)), sizes)
    yield table(("Change in gain, by hash functions", 2, 4, 8, 12), functions)


class _Dictionaries:
    """A table without collisions, in which an entry is left out by an overwhelming penalty."""

    def __init__(self, logs):
        self._logs, l2 = logs, logs.ours.hyperparameters.l2
        self._layout = layout = ParameterLayout(logs.design(bits=24), list(l2))
        self._l2 = layout.by_feature(l2)
        self.rows, self._positives = (self._sums(each) for each in (np.ones_like, np.copy))

    def information(self):
        """Between the label and whether a row has the entry, up to a constant."""
        rows, positives = self.rows[-1], self._positives[-1]
        cells = [(self._positives, self.rows), (self.rows - self._positives, self.rows)]
        cells += [(positives - self._positives, rows - self.rows), (rows - positives - cells[1][0], rows - self.rows)]
        return sum(xlogy(count, np.maximum(count, 1e-9) / np.maximum(among, 1)) for count, among in cells)

    def best(self, merits, count):
        precision = self._l2.copy()
        precision[np.argsort(-merits[:-1])[count:]] *= _SHUT
        return self._gain(self._fit(precision))

    def l1_path(self):
        """Log sizes and gains. The L1 penalty is reached by reweighting an L2 penalty."""
        path = [(np.log(self._layout.size), self._gain(weights := self._fit(self._l2)))]
        for l1 in (0.3, 1, 2, 4, 8, 16, 32, 64, 128):
            for _ in range(12):
                weights = self._fit(self._l2 + (self._l2 > 0) * np.float32(l1) / (np.abs(weights) + 1e-6), weights)
            pruned = np.where(np.abs(weights) > 1e-3, weights, 0)
            path.append((np.log(np.count_nonzero(pruned)), self._gain(pruned)))
        return np.transpose(path[::-1])

    def _fit(self, precision, start=None):
        objective = Objective(self._layout, np.zeros_like(precision) if start is None else start.copy())
        for steps in (3, 100) if start is None else (4,):
            run_solver(objective, precision, COARSE_TOLERANCE / 30 * total_loss(objective.rows), steps)
        return objective.parameters

    def _gain(self, parameters):
        return self._logs.gain(self._logs.model(self._layout.tables, self._layout.weights(parameters)))

    def _sums(self, of_labels):
        def add(block, sums):
            layout.products.scatter(block, of_labels(block.labels), sums)

        layout = self._layout
        return layout.collect(layout.design.blocks.accumulate(add, lambda: np.zeros(layout.size)))


def _with_hash_functions(logs, count):
    """Each feature comes this many times, hashed differently, and its prior variance is shared between them."""

    def with_copies(shard):
        columns = {}
        for index, levels in enumerate(ours.model.levels(shard.columns)):
            for copy in range(count):
                salt = Levels(np.full(len(shard), copy, np.uint32))
                columns[f"category:{index}/{copy}"] = pa.array(conjoin({"a": levels, "b": salt}, ("a", "b")).values)
        return shard.with_rates(shard.rates, **columns)

    ours = logs.ours
    l2 = {
        (f"{i}/{copy}",): count * each
        for i, each in enumerate(ours.hyperparameters.l2.values())
        for copy in range(count)
    }
    factors = [Factor(name, Input(name, "category")) for (name,) in l2]
    train, test = (
        [shard.transformed(with_copies) for shard in part] for part in (logs.rows.before_holdout, logs.rows.holdout)
    )
    weights = fit(logs.design(train, CROWDED_BITS, factors), l2, tolerance=COARSE_TOLERANCE / 10).weights
    return logs.gain(logs.model(l2, weights, factors), test)
