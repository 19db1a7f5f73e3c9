"""A model's Prefect deployments, with the schedule of its config."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, get_args
from zoneinfo import ZoneInfo

from prefect.client.orchestration import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Interval
from prefect.types.entrypoint import EntrypointType

from adcore.config.schema import Config, Weekday
from adcore.flows import accept, backfill, nightly, rollback

_MINUTES_PAST_THE_HOUR = 10
"""When hourly updates start. Earlier more often finds the last hour's files missing; later leaves bidders staler."""


def deployments_of(path: Path, config: Config) -> Iterator[RunnerDeployment]:
    """Yield a model's deployments: nightly, update, hourly, backfill, accept, rollback and resume.

    The nightly one is scheduled on the config's days for retraining, and the update on the other days. The hourly one
    is scheduled only if the config asks for that.
    """
    hour, minute = config.schedule.hour_and_minute
    retrain = config.schedule.retrain
    days = {"nightly": retrain, "update": [day for day in get_args(Weekday) if day not in retrain]}
    schedules = {
        kind: Cron(
            f"{minute} {hour} * * {'*' if len(set(on)) == 7 else ','.join(on)}",
            timezone=config.logs.timezone,
            slug=kind,
        )
        for kind, on in days.items()
        if on
    }
    if every := config.schedule.update_every:
        anchor = datetime(2026, 1, 1, minute=_MINUTES_PAST_THE_HOUR, tzinfo=ZoneInfo(config.logs.timezone))
        schedules["hourly"] = Interval(every, anchor_date=anchor, timezone=config.logs.timezone, slug="hourly")
    flows: dict[str, Any] = {
        "nightly": nightly.night,
        "update": nightly.update,
        "hourly": nightly.hourly,
        "backfill": backfill.backfill,
        "accept": accept.accept,
        "rollback": rollback.rollback,
        "resume": rollback.resume,
    }
    for kind, flow in flows.items():
        yield flow.to_deployment(
            f"{config.name}-{kind}",
            parameters={"config": str(path)},
            schedules=[schedules[kind]] if kind in schedules else [],
            description=flow.description.partition("\n")[0],
            tags=[config.name],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )


def reconciled(deployment: RunnerDeployment) -> RunnerDeployment:
    """Return a deployment with any pause that an operator gave it, after deleting a schedule that it no longer has.

    Left alone, Prefect's runner would lift the pause, and its server would keep the schedule.
    """
    with get_client(sync_client=True) as client:
        try:
            existing = client.read_deployment_by_name(deployment.full_name)
        except ObjectNotFound:
            return deployment
        for schedule in existing.schedules:
            if schedule.slug == deployment.name.rpartition("-")[2] and not deployment.schedules:
                client.delete_deployment_schedule(existing.id, schedule.id)
    return deployment.model_copy(update={"paused": existing.paused})
