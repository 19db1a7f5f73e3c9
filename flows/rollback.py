"""The flows that roll back and that lift a rollback's pin. Neither queues behind a night: they may be urgent."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from adcore.config.loading import load_config
from adcore.flows.states import final_state
from adcore.night.records import rollback_warnings
from adcore.store import pointer
from adcore.store.store import Store
from adcore.tasks import notifications


@flow(name="adcore-rollback", on_failure=[notifications.notify_failure])
def rollback(config: str, to: str | None = None) -> State[Any]:
    """Make an earlier version live, and pin it until the resume deployment is run.

    Args:
        config: The path of the model's config file.
        to: The version to make live. Left empty, it is the one that was live before.
    """
    settings = load_config(config)
    version = pointer.rollback(Store.of(settings), to).version
    message = " ".join([f"{version} is live, and pinned until resumed.", *rollback_warnings(settings).values()])
    return final_state("rolled back", message, version)


@flow(name="adcore-resume", on_failure=[notifications.notify_failure])
def resume(config: str) -> State[Any]:
    """Lift a rollback's pin, so that nights publish again.

    Args:
        config: The path of the model's config file.
    """
    settings = load_config(config)
    was_pinned = pointer.resume(Store.of(settings))
    message = " ".join(["Nights publish again.", *rollback_warnings(settings).values()])
    return final_state("resumed", message if was_pinned else "Nothing was pinned.", was_pinned)
