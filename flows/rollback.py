"""Rolling back, and lifting the pin. Neither queues behind a night: they may be urgent."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from adcore.config.loading import load_config
from adcore.store import pointer
from adcore.store.store import Store
from adcore.tasks import telling


@flow(name="adcore-rollback", on_failure=[telling.notify_failure])
def rollback(config: str, to: str | None = None) -> State[Any]:
    """Make an earlier version live, and pin it until the resume deployment is run.

    Args:
        config: The path of the model's config file.
        to: The version to make live. Left empty, it is the one that was live before.
    """
    version = pointer.rollback(Store.of(load_config(config)), to).version
    return telling.ending("rolled back", f"{version} is live, and pinned until resumed.", version)


@flow(name="adcore-resume", on_failure=[telling.notify_failure])
def resume(config: str) -> State[Any]:
    """Lift a rollback's pin, so that nights publish again.

    Args:
        config: The path of the model's config file.
    """
    was_pinned = pointer.resume(Store.of(load_config(config)))
    return telling.ending("resumed", "Nights publish again." if was_pinned else "Nothing was pinned.", was_pinned)
