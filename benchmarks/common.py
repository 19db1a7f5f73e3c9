import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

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
    only: tuple[str, ...] = ()

    def folder(self, world):
        return self.logs / digest(repr(world))

    def project(self, world, days, name="project", **settings):
        """With every factor as a feature."""
        folder = self.folder(world)
        for day in range(days):
            if not (folder / f"date={world.date(day)}").exists():
                world.write_day(folder, day)
        project = Project(self.scratch / name)
        project.configure(logs={"path": f"{folder}/date={{date}}/*"}, features={"categorical": list(FACTORS)})
        return project.configure(**settings)


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


class Clock(NamedTuple):
    """Seconds by the wall clock, and those of all threads on the processors."""

    seconds: float
    cpu_seconds: float

    @classmethod
    def now(cls):
        return cls(time.perf_counter(), time.process_time())

    def __add__(self, other):
        return Clock(self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds)

    def __sub__(self, other):
        return Clock(self.seconds - other.seconds, self.cpu_seconds - other.cpu_seconds)

    def __str__(self):
        return f"{self.seconds:.3g} s ({self.cpu_seconds:.3g})"


def clocked(work, repeats=1):
    """The clock of the quickest of several runs, and the last result."""
    clocks = []
    for _ in range(repeats):
        started = Clock.now()
        result = work()
        clocks.append(Clock.now() - started)
    return min(clocks), result


def timed(work, repeats=1):
    """The least of several times, and the last result."""
    clock, result = clocked(work, repeats)
    return clock.seconds, result


# A child's peak starts from its parent's size, so this small process stands in between.
_MEASURED = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss, output]))
"""


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str

    @property
    def clock(self):
        return Clock(self.seconds, self.cpu_seconds)


def measured(*arguments, **environment):
    """Python with these arguments, in a process of its own."""
    command = [sys.executable, "-c", _MEASURED, sys.executable, *map(str, arguments)]
    return Measured(*json.loads(subprocess.check_output(command, env=os.environ | environment)))


def spread(values, form=".0%"):
    return " to ".join(dict.fromkeys(format(each(values), form) for each in (min, max)))


def row_losses(labels, probabilities):
    return -np.log(np.clip(np.where(labels, probabilities, 1 - np.asarray(probabilities)), 1e-15, 1))


def conjunctions(count=50, world=REFERENCE):
    """The planted ones, and others drawn with a fixed seed."""
    random, chosen = np.random.default_rng(0), dict.fromkeys(world.planted)
    while len(chosen) < count:
        chosen[tuple(sorted(random.choice(FACTORS, 2, replace=False).tolist()))] = None
    return list(chosen)


def say(*words):
    print(*words, file=sys.stderr, flush=True)
