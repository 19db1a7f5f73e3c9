"""A cold night on the reference workload, through the command line."""

import json
import shutil

from benchmarks.common import REFERENCE, REFERENCE_DAYS, measured, table
from tests.support import servers

STEPS = ("plan", "extract", "check", "select", "fit", "refit", "gate", "publish", "report")
_MONTH = 28


def cold_night(setting, project, day=REFERENCE_DAYS - 1, **environment):
    """The command's measurements, and its outcome."""
    for folder in (".adcore", "models"):
        shutil.rmtree(project.folder / folder, ignore_errors=True)
    command = ("-m", "adcore", "run", project.path, "--date", REFERENCE.date(day), "--json")
    result = measured(*command, PREFECT_HOME=str(setting.scratch / "home"), **environment)
    outcome = json.loads(result.output)
    assert outcome["status"] == "published", outcome
    return result, outcome


def run(setting):
    def night(name, **environment):
        return _row(name, cold_night(setting, project, **environment)[0])

    project = setting.project(REFERENCE, REFERENCE_DAYS)
    cold_night(setting, project, 3)  # compiles the kernels and creates Prefect's database
    rows = [night("Cold, embedded Prefect")]
    with servers.prefect(setting.scratch / "server") as address:
        rows.append(night("Cold, Prefect server running", PREFECT_API_URL=address))
        rows.append(
            night("The same, first after installing", PREFECT_API_URL=address, NUMBA_CACHE_DIR=str(setting.scratch))
        )
        rows += _retrain_and_update(setting, address)
    yield table(("Seconds", *STEPS, "All steps", "Whole command", "Its CPU"), rows)


def _retrain_and_update(setting, address):
    """Each has the earlier days in its cache, and extracts one."""
    project, rows = setting.project(REFERENCE, _MONTH + 2, "month"), []
    cold_night(setting, project, _MONTH - 1, PREFECT_API_URL=address)
    for name, command, day in (("Retraining on 28 days", "run", _MONTH), ("An update", "update", _MONTH + 1)):
        arguments = (command, project.path, "--date", REFERENCE.date(day), "--json")
        rows.append(_row(name, measured("-m", "adcore", *arguments, PREFECT_API_URL=address)))
    return rows


def _row(name, result):
    steps = [json.loads(result.output)["seconds"].get(step, 0) for step in STEPS]
    return [name, *(f"{each:.1f}" for each in (*steps, sum(steps), *result.clock))]
