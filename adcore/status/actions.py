"""What an operator can do about a model, each as a run of one of its Prefect deployments."""

import json
from datetime import date, datetime
from typing import NamedTuple
from urllib.parse import urlencode

from adcore.night.outcome import Outcome


class Action(NamedTuple):
    """A run to start: what it is for, the kind of deployment, and the parameters for its form."""

    purpose: str
    kind: str
    parameters: dict[str, str | bool]

    def instruction(self, model: str) -> str:
        """Return the sentence that says how to do it in the Prefect UI."""
        fields = (f"{key} switched on" if value is True else f"{key} {value}" for key, value in self.parameters.items())
        given = f" with {' and '.join(fields)}" * bool(self.parameters)
        return f"To {self.purpose}, run {model}-{self.kind}{given}."

    @property
    def path(self) -> str:
        """The path of its filled-in form, from the model's status page."""
        return f"forms/{self.kind}?{urlencode({'parameters': json.dumps(self.parameters)})}"


RESUME = Action("lift the pin", "resume", {})


def accept_incident_action(incident: str) -> Action:
    """Return the action that accepts an incident."""
    return Action(f"accept incident {incident}", "accept", {"incident": incident})


def rerun_action(day: date, until: datetime | None = None, is_update: bool = False, accept: bool = False) -> Action:
    """Return the action that runs a night, a day's update or an hourly one again, perhaps to overrule what held it."""
    kind = "hourly" if until else "update" if is_update else "nightly"
    when: dict[str, str | bool] = {"until": until.isoformat()} if until else {"date": str(day)}
    return Action("accept it", kind, when | {"accept": True}) if accept else Action("run it again", kind, when)


def rollback_action(version: str) -> Action:
    """Return the action that makes a version live."""
    return Action("roll back", "rollback", {"to": version})


def actions_after(outcome: Outcome) -> list[Action]:
    """Return the accepts that a run's outcome calls for."""
    actions = [accept_incident_action(incident.id) for incident in outcome.incidents_to_accept]
    if outcome.status == "held" and outcome.can_be_accepted:
        actions.insert(0, rerun_action(outcome.date, outcome.until, outcome.is_update, accept=True))
    return actions
