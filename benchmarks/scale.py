"""Large logs on one machine."""

import json
import shutil

from adcore.synthetic.exchange import Exchange
from benchmarks.common import REFERENCE, conjunctions, measured, say, table
from benchmarks.night import cold_night
from benchmarks.odd_logs import odd_project
from tests.support import servers

RAW, RAW_DAYS = Exchange(rows_per_day=5_000_000, click_rate=0.005), 20
KEPT, KEPT_DAYS = Exchange(rows_per_day=2_000_000), 10


def run(setting):
    with servers.prefect(setting.scratch / "server") as address:

        def night(project, days, **environment):
            result, outcome = cold_night(setting, project, days - 1, **environment)
            say(result[:2], outcome["seconds"])
            shutil.rmtree(project.config.cache_folder)
            return result, f"{outcome['training']['slots']:,} weights; conjunctions: {len(outcome['conjunctions'])}"

        def odd(name, days, rows, levels):
            project = odd_project(setting.scratch / name, days, rows, levels).configure(train={"days": days})
            return night(project, days, PREFECT_API_URL=address)

        crossed = setting.project(REFERENCE, 4, "crossed", features={"conjunctions": conjunctions(300)})
        crossed.configure(selection={"max_conjunctions": 0})
        raw = setting.project(RAW, RAW_DAYS, "raw")
        jobs = {
            "Cold night, 100M raw rows, 0.5% positive, embedded Prefect": night(raw, RAW_DAYS),
            **dict(_fits(setting)),
            "Cold night, 4 days of 100,000 rows": odd("few days", 4, 100_000, [1000] * 8),
            "The same, 40 days": odd("many days", 40, 100_000, [1000] * 8),
            "Cold night, 2M rows, three columns of 100,000 levels": odd("few levels", 4, 500_000, [10**5] * 3),
            "The same, 1M levels": odd("many levels", 4, 500_000, [10**6] * 3),
            "Cold night, 1M rows, 100 factors (4,950 pairs)": odd("wide", 5, 200_000, ([4, 40, 400, 4000] * 25)[2:]),
            "Cold night, 1M rows, 300 listed conjunctions": night(crossed, 4, PREFECT_API_URL=address),
        }
    yield table(
        ("Job", "Seconds", "Peak memory", "Result"),
        [(name, f"{each.seconds:.0f}", f"{each.peak_bytes / 1e9:.1f} GB", made) for name, (each, made) in jobs.items()],
    )


def _fits(setting):
    """The first of each size extracts too, for its peak memory. The seconds are the fit's."""
    settings = {"features": {"conjunctions": conjunctions()}, "train": {"negative_rate": 1.0}}
    project = setting.project(KEPT, KEPT_DAYS, "kept", **settings)
    for name, days, budget in (
        ("Fit with 50 conjunctions, 2M kept rows", 1, None),
        ("The same, 20M rows, `memory.gigabytes = 3`", KEPT_DAYS, 3),
        ("The same, 20M rows, in memory", KEPT_DAYS, None),
    ):
        project.configure(memory={"gigabytes": budget})
        result = measured("-m", "benchmarks.fitting", project.path, KEPT.date(days - 1))
        say(name, result)
        fitted = json.loads(result.output)
        made = f"{fitted['weights']:,} weights, objective {fitted['objective']:,.0f}"
        yield name, (result._replace(seconds=fitted["seconds"]), made)
    shutil.rmtree(project.config.cache_folder)
