"""The night."""

import datetime

from prefect import flow

from adcore.checks.gate import check_weights
from adcore.config.loading import load_config
from adcore.logs.calendar import Calendar
from adcore.logs.extraction import sole_use_of_cache
from adcore.night.outcome import Outcome
from adcore.night.split import split
from adcore.night.tonight import Tonight
from adcore.tasks import night as steps
from adcore.tasks.step import stopwatch


@flow(name="adcore-night", persist_result=False)
def night(config: str, date: datetime.date | None = None, publish: bool = True, accept: bool = False) -> Outcome:
    """Train, judge and publish one model.

    Args:
        config: The path of the model's config file.
        date: The last day of logs to use. By default, yesterday in the logs' time zone.
        publish: Switch off to only report, and leave the store as it is.
        accept: Overrule a hold. This goes on the record.
    """
    settings = load_config(config)
    tonight = Tonight(settings, date or Calendar(settings.logs.timezone).yesterday(), publish, accept)
    with sole_use_of_cache(settings), stopwatch() as seconds:
        return _steps(tonight).model_copy(update={"seconds": seconds})


def _steps(tonight: Tonight) -> Outcome:
    config = tonight.config
    extraction = steps.extract(config, tonight.date)
    data = steps.check(tonight, extraction)
    if data.holding:
        return steps.hold(tonight, data, data.holding)
    if data.verdict:
        return steps.finish_earlier_run(tonight, data, data.verdict)

    rows = split(data.days, config.gate.holdout_days, tonight.calendar)
    choice = steps.select(config, rows)
    candidate = steps.fit(config, rows, choice, data.changes)
    final = steps.refit(config, rows, candidate, data.changes)
    if broken := [*check_weights(candidate.model), *check_weights(final.model)]:
        return steps.hold(tonight, data, broken)

    judgement = steps.gate(tonight, data, rows, candidate.model, final.model)
    return steps.publish(tonight, data, final, judgement)
