"""The flow that accepts an incident."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from adcore.config.loading import load_config
from adcore.flows.scheduling import run_name
from adcore.flows.states import final_state
from adcore.night.records import AFTER_AN_ACCEPT, accept_incident
from adcore.tasks import artifacts, notifications


@flow(
    name="adcore-accept",
    flow_run_name=run_name(lambda _, given: f"accept {given['incident'].strip()}"),
    on_failure=[notifications.notify_failure],
)
def accept(config: str, incident: str) -> State[Any]:
    """Accept an incident: its rows are sound, and models may learn them. This goes on the record.

    Args:
        config: The path of the model's config file.
        incident: The incident's id, such as 2026-03-05-2c8a6d. The model's status lists those that are open.
    """
    accepted = accept_incident(settings := load_config(config), incident)
    lines = [f"Accepted {accepted.id}: {accepted.evidence}.", AFTER_AN_ACCEPT]
    artifacts.show_ruling(settings, "accept", lines)
    artifacts.show_status(settings)
    return final_state("accepted", " ".join(lines), accepted.id)
