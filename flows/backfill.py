"""The backfill flow, which runs a range of nights in order."""

import datetime
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from pydantic import BaseModel

from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.errors import AdcoreError
from adcore.flows.nightly import night
from adcore.flows.scheduling import run_name
from adcore.flows.states import final_state, run_for_result
from adcore.logs.cache import cache_lock
from adcore.night.schedule import backfill_days, live_day_trained_on
from adcore.store.store import Store
from adcore.tables import Table
from adcore.tasks import artifacts, notifications


class Night(BaseModel):
    """The result of one night of a backfill."""

    date: datetime.date
    status: str
    version: str | None = None
    reasons: list[str] = []
    warnings: list[str] = []
    """The warnings that no earlier run has given."""

    def cells(self) -> list[str]:
        """Return the night's row of the backfill's table: its date, status, version, and reasons and warnings."""
        return [str(self.date), self.status, self.version or "", " ".join([*self.reasons, *self.warnings])]


@flow(
    name="adcore-backfill",
    flow_run_name=run_name(lambda _, given: f"backfill {given['start']} to {given['end']}"),
    on_failure=[notifications.notify_failure],
    on_crashed=[notifications.notify_failure],
)
def backfill(config: str, start: datetime.date, end: datetime.date) -> State[Any]:
    """Run a range of nights in order, and then replace the live model if it learned from days that have changed.

    Nights that are already done are quick, so to resume a backfill, run it again.

    Args:
        config: The path of the model's config file.
        start: The first log day.
        end: The last log day, which is included. It can be yesterday at the latest.
    """
    settings = load_config(config)
    days = backfill_days(settings, start, end)
    with cache_lock(settings):
        before = live_version(settings)
        nights = [_run_night(config, day) for day in days]
        # The live model may have learned from these days. If they are as they were, this finds it unchanged.
        if (live_day := live_day_trained_on(settings, end)) and (
            rebuilt := _run_night(config, live_day)
        ).status != "unchanged":
            nights.append(rebuilt)
        after = live_version(settings)

    effect = effect_on_live(before, after)
    table = Table("Nights", ["night", "status", "version", "reasons"], list(map(Night.cells, nights)), 4)
    artifacts.show_backfill(settings, effect, table)
    artifacts.show_status(settings)
    message = f"{effect} " + ", ".join(f"{result.date} {result.status}" for result in nights)
    status = next((bad for bad in ("failed", "held") if any(result.status == bad for result in nights)), "completed")
    if status == "held":
        notifications.notify(settings, f"the backfill from {start} to {end} has held nights", message)
    if warnings := [warning for result in nights for warning in result.warnings]:
        notifications.notify(settings, f"the backfill from {start} to {end} has warnings", "\n".join(warnings))
    name = f"published, with {status} nights" if after != before and status != "completed" else status
    return final_state(status, message, nights, name)


def effect_on_live(before: str | None, after: str | None) -> str:
    """Return the sentence that says what a backfill has left live, given the live version before and after it."""
    if after == before:
        return f"The live model is still {after}." if after else "No model is live."
    return f"The live model is now {after}" + f", in place of {before}" * bool(before) + "."


def live_version(config: Config) -> str | None:
    """Return the name of the live version, if there is one."""
    return pointer.version if (pointer := Store.of(config).last_pointer()) else None


def _run_night(config: str, day: datetime.date) -> Night:
    """Run one night as a subflow, and return its result. An AdcoreError gives the status "failed"."""
    try:
        outcome = run_for_result(night, config, day)
    except AdcoreError as error:
        return Night(date=day, status="failed", reasons=[str(error)])
    return Night(
        date=day,
        status=outcome.status,
        version=outcome.version,
        reasons=outcome.reasons,
        warnings=outcome.announcements,
    )
