"""A night on a few synthetic rows, for the kernels that it leaves compiled: `python -m adcore.runs.rehearsal FOLDER`.

It runs the real steps, so it needs no list of the kernels or of their types.
"""

import sys
from pathlib import Path

from adcore.imports import importing

with importing():
    from adcore.config.loading import parse_config
    from adcore.night.plan import plan_run
    from adcore.runs.sequence import checked_data, train_and_publish
    from adcore.runs.steps import StepRunner
    from adcore.synthetic.exchange import Exchange

_EXCHANGE = Exchange(rows_per_day=4000, pairs=2, interaction=1.5)
"""Logs whose conjunctions are so strong that these few rows select them."""
_DAYS = 3


def rehearse(folder: Path) -> None:
    """Write logs into a folder, and train and publish a model on them there."""
    for day in range(_DAYS):
        _EXCHANGE.write_day(folder / "logs", day)
    columns = {"creative", "campaign", "advertiser", "site"}.union(*_EXCHANGE.planted)
    settings = {
        "name": "rehearsal",
        "store": "models",
        "logs": {"path": "logs/date={date}/*", "time": "ts"},
        "label": {"column": "click"},
        "features": {"categorical": sorted(columns)},
    }
    step, plan = StepRunner(), plan_run(parse_config(settings, folder), _EXCHANGE.date(_DAYS - 1))
    train_and_publish(step, plan, checked_data(step, plan))


if __name__ == "__main__":
    rehearse(Path(sys.argv[1]))
