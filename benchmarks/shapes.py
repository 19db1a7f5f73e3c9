"""Every command and every call of the scorer, on logs of very different shapes."""

import json

import pyarrow.parquet as pq

from adcore import Scorer
from benchmarks.common import REFERENCE, measured, say, table, timed
from benchmarks.odd_logs import odd_project
from benchmarks.scoring import latencies
from tests.support import servers

DAYS = 7
SHAPES = {
    "Tiny: 300 rows a day, 4 columns": (300, (5, 50)),
    "Wide: 20,000, 150 columns": (20_000, (4, 40, 400, 4000) * 37),
    "Lists: 5,000, 300 items each": (5_000, (5, 50), 300),
    "Large: 300,000, millions of levels": (300_000, (50, 10**8, 10**8, 10**8)),
}
# LightGBM's time is not adcore's.
_WITHOUT_LIGHTGBM = "import sys; sys.modules['lightgbm'] = None; from adcore.cli.main import main; main()"


def run(setting):
    projects = {name: odd_project(setting.scratch / name[:4], DAYS, *shape) for name, shape in SHAPES.items()}
    for project in projects.values():  # or the scorer would be spared the columns that say nothing
        project.configure(selection={"keep": project.config.features.names})
    with servers.prefect(setting.scratch / "server") as address:
        columns = {name: _commands(project, address) | _calls(project) for name, project in projects.items()}
    names = next(iter(columns.values()))
    yield table(("", *columns), [(name, *(column[name] for column in columns.values())) for name in names])


def _commands(project, address):
    config, file, date = project.path, project.file(DAYS - 1), REFERENCE.date
    request = json.dumps(pq.read_table(file).slice(0, 1).to_pylist()[0], default=str)
    commands = {
        "init": (file.parents[1], "--out", project.folder / "draft.toml"),
        "run": (config, "--date", date(DAYS - 2)),
        "backfill": (config, "--start", date(DAYS - 2), "--end", date(DAYS - 2)),
        "update": (config, "--date", date(DAYS - 1)),
        "check": (config, "--date", date(DAYS - 1)),
        "score": (config, file, "--out", project.folder / "scores.csv"),
        "explain": (config, request),
        "influence": (config, "--date", date(DAYS - 1)),
        "compare": (config, "--date", date(DAYS - 1)),
        "versions": (config,),
        "fetch": (config, project.folder / "fetched"),
        "rollback": (config,),
        "resume": (config,),
        "prune": (config, "--yes"),
    }
    cells = {}
    for name, arguments in commands.items():
        result = measured("-c", _WITHOUT_LIGHTGBM, name, *arguments, PREFECT_API_URL=address)
        cells[f"`adcore {name}`"] = f"{result.seconds:.1f} s"
        say(project.folder.name, name, result.seconds, result.peak_bytes)
    return cells


def _calls(project):
    rows = pq.read_table(project.file(DAYS - 1))
    loading, scorer = timed(lambda: Scorer.load(project.config.store_location, "ctr", posterior=True), 2)
    requests = rows.slice(0, 300).to_pylist()
    ads = [{scorer.inputs[0]: each[scorer.inputs[0]]} for each in requests[:100]]
    prepared = scorer.prepare(ads)
    calls = {
        "`score`": scorer.score,
        "`uncertainty`": scorer.uncertainty,
        "`explain`": scorer.explain,
        "`prepare`, 100 ads": lambda _: scorer.prepare(ads),
        "`rank`, 100 ads": lambda request: scorer.rank(request, prepared),
        "`rank`, exploring": lambda request: scorer.rank(request, prepared, explore=1),
    }
    cells = {name: f"{latencies(call, requests)[0]:,.0f} µs" for name, call in calls.items()}
    batch = timed(lambda: scorer.score_batch(rows), 2)[0] / len(rows)
    return {"`Scorer.load`, warm": f"{loading:.2f} s"} | cells | {"`score_batch`, a row": f"{1e6 * batch:.2f} µs"}
