"""The fit that several benchmarks time: every factor, some fixed conjunctions, 24 bits and λ = 100.

`python -m benchmarks.fitting CONFIG NIGHT` does it from the logs, in a process that imports nothing else.
"""

import json
import sys
import time
from datetime import date

import numpy as np

from adcore.config.inputs import configured_inputs
from adcore.config.loading import load_config
from adcore.days.extraction import extract
from adcore.fitting.design import Design, learn_factors
from adcore.fitting.fit import COARSE_TOLERANCE, fit
from adcore.fitting.objective import total_loss
from adcore.model.model import build_model
from adcore.resources import set_resource_limits
from adcore.rows.shard import rows_of

L2 = 100.0
TOLERANCE = COARSE_TOLERANCE


class Workload:
    def __init__(self, config, night):
        self.inputs = configured_inputs(config)
        set_resource_limits(config.memory.bytes, config.cache_folder)
        self.days = extract(config, night).days
        self.shards = [day.shard for day in self.days]
        self.factors = learn_factors(self.inputs, (), rows_of(self.shards))
        self.l2 = dict.fromkeys([*((name,) for name in self.inputs.names), *config.features.conjunctions], L2)

    def design(self, shards=None):
        return Design(rows_of(shards or self.shards), self.factors, "UTC", 24)

    def fit(self, shards=None, start=None, tolerance=TOLERANCE):
        return fit(self.design(shards), self.l2, start, tolerance=tolerance)

    def model(self, fitted):
        return build_model(self.inputs, self.factors, self.l2, fitted.weights)


def objective(fitted):
    return total_loss(fitted.rows) + L2 / 2 * float(np.sum(np.square(fitted.weights.values, dtype=float)))


if __name__ == "__main__":
    workload, started = Workload(load_config(sys.argv[1]), date.fromisoformat(sys.argv[2])), time.perf_counter()
    fitted = workload.fit()
    result = {"weights": len(fitted.weights.slots), "seconds": time.perf_counter() - started}
    print(json.dumps(result | {"rows": len(fitted.rows), "objective": objective(fitted)}))
