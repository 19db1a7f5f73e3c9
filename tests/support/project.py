"""A folder with a config and synthetic logs, and ways to run adcore on it."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
from click.testing import CliRunner

from adcore import Scorer
from adcore.cli.main import main
from adcore.config.loading import load_config
from adcore.days.extraction import extract
from adcore.logs.calendar import HOUR_LENGTH, Calendar
from adcore.night.checked_days import extract_and_check
from adcore.night.plan import plan_run
from adcore.night.schedule import log_time_at
from adcore.resources import set_resource_limits
from adcore.runs.sequence import run_steps
from adcore.runs.steps import StepRunner
from adcore.store.store import Store
from adcore.synthetic.exchange import Exchange

WORLD = Exchange(seed=5, rows_per_day=12_000, pairs=0)
SMALL = replace(WORLD, rows_per_day=5000)
COLUMNS = ["advertiser", "publisher", "position", "device_type", "ad_size"]


@lru_cache(40)
def _day(world, day):
    return world.day(day)


def frame(day, world=WORLD):
    return _day(world, day).to_pandas()


class WithoutReport(StepRunner):
    """Leaves out the report, since plots are slow, and the retries."""

    def call_with_retries(self, name, function, *arguments):
        return arguments[-1] if name == "report" else function(*arguments)


class Project:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.path = folder, folder / "adcore.toml"
        self.settings = {
            "name": "ctr",
            "store": "models",
            "logs": {"path": "logs/date={date}/*", "time": "ts"},
            "label": {"column": "click"},
            "features": {"categorical": COLUMNS},
        }
        self.configure()

    def configure(self, **changes):
        """A section's keys are added to those it has. None removes one."""
        for name, change in changes.items():
            if isinstance(change, dict):
                change = {k: v for k, v in (self.settings.get(name, {}) | change).items() if v is not None}
            self.settings[name] = change
        self.path.write_text(tomli_w.dumps(self.settings), "utf-8")
        return self

    def copy(self, folder):
        """The same project in another folder. Its logs are links to these, so the cached days are still good."""

        def link_or_copy(old, new):
            is_log = Path(old).is_relative_to(self.folder / "logs")
            return Path(new).symlink_to(old) if is_log else shutil.copy2(old, new)

        shutil.copytree(self.folder, folder, copy_function=link_or_copy, dirs_exist_ok=True)
        return Project(folder).configure(**self.settings)

    @property
    def config(self):
        return load_config(self.path)

    @property
    def store(self):
        return Store.open(self.config.store_location, self.settings["name"])

    def scorer(self, version=None, **options):
        return Scorer.load(self.config.store_location, self.settings["name"], version, **options)

    def file(self, day, name="part-0.parquet", log="logs"):
        path = self.folder / log / f"date={WORLD.date(day)}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, day, rows, name="part-0.parquet", log="logs"):
        table = rows if isinstance(rows, pa.Table) else pa.Table.from_pandas(rows, preserve_index=False)
        if (path := self.file(day, name, log)).is_symlink():
            path.unlink()  # other projects share its target
        pq.write_table(table, path)
        return self

    def write_days(self, days, world=WORLD, change=None):
        for day in range(days) if isinstance(days, int) else days:
            self.write(day, change(frame(day, world)) if change else _day(world, day))
        return self

    def extract(self, day):
        set_resource_limits(self.config.memory.bytes, self.config.cache_folder)
        return extract(self.config, WORLD.date(day))

    def night(self, day, report=False, **options):
        """The flow's own steps, without a Prefect server."""
        date = WORLD.date(day) if isinstance(day, int) else day
        return run_steps(self.config, date, runner=StepRunner if report else WithoutReport, **options)

    def update(self, day, **options):
        return self.night(day, update=True, **options)

    def hourly(self, day, hour, **options):
        """An update up to so many hours after a day's start."""
        calendar = Calendar(self.config.logs.timezone)
        start = calendar.start(WORLD.date(day) if isinstance(day, int) else day)
        return self.night(log_time_at(calendar, start + round(hour * HOUR_LENGTH)), **options)

    def checked(self, day):
        """What the data checks make of a night. Nothing is saved."""
        return extract_and_check(plan_run(self.config, WORLD.date(day), publish=False))

    def accepted(self, day, **options):
        """A night that is held, and then accepted."""
        assert self.night(day, **options).status == "held"
        return self.night(day, accept=True, **options)

    def true_loss(self, rows, version=None):
        """The log loss that a version can expect on a synthetic day, free of the labels' noise."""
        truth, predicted = np.asarray(rows["true_probability"]), self.scorer(version).score_batch(rows)
        return float(-np.mean(truth * np.log(predicted) + (1 - truth) * np.log1p(-predicted)))

    def stored_files(self):
        return {path: path.read_bytes() for path in (self.folder / "models").rglob("*") if path.is_file()}

    def command(self, name, *arguments, **options):
        return invoke(name, self.path, *arguments, **options)

    def json(self, name, *arguments):
        return json.loads(self.command(name, *arguments, "--json").stdout)


def invoke(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def adcore(*arguments, **environment):
    """The command in a process of its own."""
    command = [sys.executable, "-m", "adcore", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
