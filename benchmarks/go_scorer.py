"""The Go package from raw strings, with the model of `scoring`: 27 factors, 50 conjunctions and 24 bits."""

import json
import os
import re
import subprocess
from pathlib import Path
from statistics import median

from adcore.serving.mirror import fetch
from adcore.store.store import Store
from adcore.synthetic.exchange import FACTORS
from benchmarks.common import REFERENCE, table
from benchmarks.scoring import AD_COLUMNS, published_project

REQUESTS, RUNS = 100_000, 5
ROWS = [
    ("`Score`, median", "Latency", "median-ns", 1e3, "µs"),
    ("`Score`, mean", "Latency", "ns/op", 1e3, "µs"),
    ("`Score`, p99", "Latency", "p99-ns", 1e3, "µs"),
    ("Building a request from strings outside the CPU's cache, and `Score`", "Score", "ns/op", 1e3, "µs"),
    ("`Rank`, for each of 1,000 prepared candidates", "Rank", "ns/op", 1e6, "µs"),
    ("`Load`", "Load", "ns/op", 1e6, "ms"),
]
"""Each row's name, its Go benchmark and metric, what to divide those nanoseconds by, and the unit."""


def run(setting):
    project = published_project(setting)
    name, live, workload = project.config.name, setting.scratch / "live", setting.scratch / "workload.json"
    fetch(Store.open(project.config.store_location, name), name, live)
    rows = [list(row.values()) for row in REFERENCE.day(3).select(FACTORS)[:REQUESTS].to_pylist()]
    workload.write_text(json.dumps({"Folder": str(live), "Names": FACTORS, "AdColumns": AD_COLUMNS, "Rows": rows}))

    output = subprocess.check_output(
        ["go", "test", "-run=^$", "-bench=.", "-benchmem", f"-count={RUNS}", ".", "-workload", workload],
        cwd=Path(__file__).parents[1] / "go",
        env=os.environ | {"GOTOOLCHAIN": "local"},
        text=True,
    )
    yield table(("Call", f"Median of {RUNS} runs", "Range", "Allocations"), [_row(output, *row) for row in ROWS])


def _row(output, name, benchmark, metric, divisor, unit):
    runs = re.findall(rf"^Benchmark{benchmark}\b.*?([\d.]+) {metric}.*?(\d+) allocs/op", output, re.MULTILINE)
    times, form = [float(time) / divisor for time, _ in runs], ".2f" if unit == "µs" else ".0f"
    allocations = max(int(count) for _, count in runs)
    return name, f"{median(times):{form}} {unit}", f"{min(times):{form}} to {max(times):{form}}", f"{allocations:,}"
