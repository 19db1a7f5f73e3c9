"""The flows that roll back and that lift a rollback's pin. Neither queues behind a night: they may be urgent."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.flows.scheduling import run_name
from adcore.flows.states import final_state
from adcore.night import rollbacks
from adcore.status.actions import accept_incident_action
from adcore.tasks import artifacts, notifications


@flow(
    name="adcore-rollback",
    flow_run_name=run_name(lambda _, given: f"rollback to {(given.get('to') or '').strip() or 'the version before'}"),
    on_failure=[notifications.notify_failure],
)
def rollback(config: str, to: str | None = None) -> State[Any]:
    """Make an earlier version live, and pin it until the resume deployment is run.

    Args:
        config: The path of the model's config file.
        to: The version to make live, or its log day as YYYY-MM-DD. Left empty, it is the one that was live before.
    """
    change = rollbacks.roll_back(settings := load_config(config), to)
    return final_state("rolled back", _show(settings, "rollback", change), change.live)


@flow(name="adcore-resume", flow_run_name=run_name(lambda *_: "resume"), on_failure=[notifications.notify_failure])
def resume(config: str) -> State[Any]:
    """Lift a rollback's pin, so that nights publish again.

    Args:
        config: The path of the model's config file.
    """
    change = rollbacks.resume(settings := load_config(config))
    return final_state("resumed", _show(settings, "resume", change), change.has_moved)


def _show(config: Config, kind: str, change: rollbacks.PointerChange) -> str:
    """Show what a rollback or a resume did, and the model's status, and return the message for its final state."""
    warnings = [f"{incident.warning}." for incident in change.incidents]
    actions = [accept_incident_action(incident.id) for incident in change.incidents]
    artifacts.show_ruling(config, kind, [change.message, *warnings], actions)
    artifacts.show_status(config)
    return " ".join([change.message, *warnings, *(action.instruction(config.name) for action in actions)])
