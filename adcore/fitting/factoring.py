"""The factors that some rows give rise to."""

from collections.abc import Iterable

import numpy as np

from adcore.features.factors import Factor, TimePart, bucketings
from adcore.features.inputs import Input, Inputs
from adcore.rows.sums import Rows

_SAMPLE_ROWS = 200_000


def learn_factors(inputs: Inputs, time_parts: Iterable[TimePart], rows: Rows) -> list[Factor]:
    """Only a number has anything to learn: its buckets."""

    def factors_of(column: Input) -> list[Factor]:
        if column.kind == "time":
            return [Factor(part, column, part) for part in sorted(time_parts)]
        if column.kind != "number":
            return [Factor(column.name, column)]
        stride = len(rows) // _SAMPLE_ROWS + 1
        pieces = rows.sum(lambda shard: [shard.columns[column.key].to_numpy()[shard.sampler()(stride)]])
        return bucketings(column, np.concatenate(pieces))

    return [factor for column in inputs.columns for factor in factors_of(column)]
