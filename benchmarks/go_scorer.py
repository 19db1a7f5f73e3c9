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
from benchmarks.common import REFERENCE, conjunctions, table

AD_COLUMNS = ["creative", "campaign", "advertiser", "industry", "ad_size"]
REQUESTS, RUNS = 100_000, 5
CALLS = {
    "ScoreAlone": ("`Score`", 1e3, "µs"),
    "Score": ("Building a request from strings outside the CPU's cache, and `Score`", 1e3, "µs"),
    "Rank": ("`Rank`, for each of 1,000 prepared candidates", 1e6, "µs"),
    "Load": ("`Load`", 1e6, "ms"),
}
"""By Go benchmark: its row's name, what to divide its nanoseconds by, and the unit."""


def run(setting):
    settings = {"selection": {"max_conjunctions": 0, "keep": list(FACTORS)}, "train": {"bits": 24}}
    project = setting.project(REFERENCE, 3, features={"conjunctions": conjunctions()}, **settings)
    assert project.night(2).status == "published"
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
    yield table(("Call", f"Median of {RUNS} runs", "Range", "Allocations"), [_row(output, each) for each in CALLS])


def _row(output, benchmark):
    name, divisor, unit = CALLS[benchmark]
    runs = re.findall(rf"^Benchmark{benchmark}\b.*?([\d.]+) ns/op.*?(\d+) allocs/op", output, re.MULTILINE)
    times, form = [float(time) / divisor for time, _ in runs], ".2f" if unit == "µs" else ".0f"
    allocations = max(int(count) for _, count in runs)
    return name, f"{median(times):{form}} {unit}", f"{min(times):{form}} to {max(times):{form}}", f"{allocations:,}"
