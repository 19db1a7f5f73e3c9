"""Synthetic logs of any shape. The first two columns have effects and interact."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from tests.support.project import WORLD, Project


def odd_day(day, rows, levels, list_items=0):
    """`levels` has each further column's number of them. Traffic is spread log-uniformly."""

    def drawn(count, size=rows):
        return (count ** random.random(size)).astype(np.int64)

    world, random = np.random.default_rng(0), np.random.default_rng([1, day])
    codes = {f"c{index}": drawn(count) for index, count in enumerate((30, 12, *levels))}
    scores = world.normal(0, 0.5, (30, 12))[codes["c0"], codes["c1"]] + sum(
        0.1 * np.sin(each * 7.0) for each in codes.values()
    )
    columns = {name: pa.array(each).cast(pa.string()) for name, each in codes.items()}
    if list_items:
        items = pa.array(drawn(20_000, rows * list_items)).cast(pa.string())
        columns["tags"] = pc.binary_join(pa.ListArray.from_arrays(np.arange(rows + 1) * list_items, items), ",")
    times = np.datetime64(WORLD.date(day), "ms") + random.integers(0, 86_400_000, rows).astype("timedelta64[ms]")
    return pa.table(columns | {"ts": times, "click": random.random(rows) < expit(scores - 2)})


def odd_project(folder, days, rows, levels, list_items=0):
    project = Project(folder)
    for day in range(days):
        project.write(day, odd_day(day, rows, levels, list_items))
    features = {"categorical": [f"c{index}" for index in range(2 + len(levels))]}
    return project.configure(features=features | ({"lists": {"tags": ","}} if list_items else {}))
