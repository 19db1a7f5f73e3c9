"""run"""

import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from adcore.flows.commands.shared import HELD, Result, command, config_argument, date_option, load, night_of

if TYPE_CHECKING:
    from adcore.night.outcome import Outcome


@command
@config_argument
@date_option
@click.option("--no-publish", is_flag=True, help="Only report: leave the store as it is.")
@click.option("--accept", is_flag=True, help="Overrule a hold. This goes on the record.")
def run(config: Path, date: datetime.date | None, no_publish: bool, accept: bool) -> Result:
    """Train, judge and publish one night's model."""
    outcome = run_night(config, date, not no_publish, accept)
    return Result(outcome.model_dump(mode="json"), outcome.summary(), HELD if outcome.status == "held" else 0)


def run_night(path: Path, date: datetime.date | None, publish: bool = True, accept: bool = False) -> "Outcome":
    config = load(path)
    from adcore.flows.connection import connected_to_prefect
    from adcore.store.store import Store

    Store.open(config.store_location, config.name).pointer()  # a wrong bucket needn't wait for Prefect
    with connected_to_prefect():
        from adcore.flows.nightly import night

        return night(str(path.absolute()), night_of(config, date), publish, accept)
