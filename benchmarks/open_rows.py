"""Conversions that take days: using open rows, against waiting and against counting them as negatives."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

from adcore.synthetic.exchange import Exchange
from benchmarks.common import spread, table
from tests.support.conversions import WINDOW_DAYS, conversion_day, predicted_over_true, write_conversions
from tests.support.project import COLUMNS, Project

SEEDS, CLOSED_DAYS = (721, 722, 723), 6
DAYS = CLOSED_DAYS + WINDOW_DAYS
LAUNCH = DAYS - 3
WORLDS = {"Only the ads change": 0, "Effects drift": 0.05}
WAYS = {
    "waiting for the window": {},
    "open rows as negatives": {
        "label": {"column": "click", "events": None, "window": None, "time": None},
        "train": {"days": DAYS, "discount": 1},
    },
    "`use_open_rows`": {"label": {"use_open_rows": True}},
}


def run(setting):
    ratios = {(world, name): [] for world in WORLDS for name in WAYS}
    for seed in SEEDS:
        for kind, drift in WORLDS.items():
            world = Exchange(seed, 60_000, click_rate=0.08, pairs=0, drift=drift)
            project = write_conversions(Project(setting.scratch / f"{seed}-{drift}"), world, DAYS, LAUNCH)
            project.configure(features={"categorical": ["campaign", *COLUMNS]}, train={"days": CLOSED_DAYS})
            usual = project.settings
            for index, (name, changes) in enumerate(WAYS.items()):
                project.settings = dict(usual)
                # The data checks would leave out the days whose open rows count as negatives.
                with (
                    patch("adcore.checks.tracking.run_data_checks", return_value=[])
                    if "column" in changes.get("label", ())
                    else nullcontext()
                ):
                    outcome = project.configure(store=f"models-{index}", **changes).night(DAYS - 1)
                rows = conversion_day(world, DAYS, LAUNCH)
                ratios[kind, name].append(
                    (*predicted_over_true(project, rows, outcome.version), outcome.status == "held")
                )
    yield table(
        ("Predicted over true rate, next day", "Other campaigns", "A campaign three days old", "Nights held"),
        [
            (
                f"{kind}: {name}",
                *(spread(each, ".3f") for each in np.array(runs).T[:2]),
                f"{sum(run[2] for run in runs)} of {len(runs)}",
            )
            for (kind, name), runs in ratios.items()
        ],
    )
