import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adcore.files import digest
from adcore.synthetic.exchange import FACTORS, Exchange
from tests.support.project import Project

REFERENCE = Exchange()
REFERENCE_DAYS = 10


@dataclass(frozen=True)
class Setting:
    scratch: Path
    logs: Path
    data: Path | None

    def project(self, world, days, name="project", **settings):
        """With every factor as a feature."""
        folder = self.logs / digest(world)
        for day in range(days):
            if not (folder / f"date={world.date(day)}").exists():
                world.write_day(folder, day)
        project = Project(self.scratch / name)
        project.configure(logs={"path": f"{folder}/date={{date}}/*"}, features={"categorical": list(FACTORS)})
        return project.configure(**settings)


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def timed(work, repeats=1):
    """The least of several times, and the last result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def row_losses(labels, probabilities):
    return -np.log(np.clip(np.where(labels, probabilities, 1 - np.asarray(probabilities)), 1e-15, 1))


def fifty_conjunctions(world=REFERENCE):
    """The planted ones, and others drawn with a fixed seed."""
    random, chosen = np.random.default_rng(0), dict.fromkeys(world.planted)
    while len(chosen) < 50:
        chosen[tuple(sorted(random.choice(FACTORS, 2, replace=False).tolist()))] = None
    return list(chosen)


def say(*words):
    print(*words, file=sys.stderr, flush=True)
