"""A cold night on the reference workload, through the command line."""

import json
import shutil

from benchmarks.common import REFERENCE, REFERENCE_DAYS, table, timed
from tests.support import servers
from tests.support.project import adcore

STEPS = ("extract", "check", "select", "fit", "refit", "gate", "publish", "report")


def run(setting):
    project, rows = setting.project(REFERENCE, REFERENCE_DAYS), []

    def night(name, day=REFERENCE_DAYS - 1, cold=True, **environment):
        for folder in (".adcore", "models") if cold else ():
            shutil.rmtree(project.folder / folder, ignore_errors=True)
        command = ("run", project.path, "--date", REFERENCE.date(day), "--json")
        seconds, result = timed(lambda: adcore(*command, PREFECT_HOME=str(setting.scratch / "home"), **environment))
        outcome = json.loads(result.stdout)
        assert outcome["status"] == "published", outcome
        steps = [outcome["seconds"][step] for step in STEPS]
        rows.append([name, *(f"{each:.1f}" for each in (*steps, sum(steps), seconds))])

    night("compiles the kernels and creates Prefect's database", day=2)
    rows.clear()
    night("Cold, embedded Prefect")
    with servers.prefect(setting.scratch / "server") as address:
        night("Cold, Prefect server running", PREFECT_API_URL=address)
    yield table(("Seconds", *STEPS, "All steps", "Whole command"), rows)
