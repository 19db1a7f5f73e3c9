"""What an operator can do about a model, each as a run of one of its Prefect deployments."""

import json
from datetime import date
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


def rerun_action(day: date, kind: str = "nightly") -> Action:
    """Return the action that runs a day's night or update again."""
    return Action("run it again", kind, {"date": str(day)})


def accept_run_action(day: date, until: str | None = None, kind: str = "nightly") -> Action:
    """Return the action that overrules what held a day's night or update, or an hourly update up to a time."""
    if until:
        return Action("accept it", "hourly", {"until": until, "accept": True})
    return Action("accept it", kind, {"date": str(day), "accept": True})


def rollback_action(version: str) -> Action:
    """Return the action that makes a version live."""
    return Action("roll back to this", "rollback", {"to": version})


def actions_after(outcome: Outcome, kind: str) -> list[Action]:
    """Return the accepts that a run's outcome calls for, given the kind of deployment that it was a run of."""
    until = outcome.until.isoformat() if outcome.until else None
    of_hold = [accept_run_action(outcome.date, until, kind)] * (outcome.status == "held" and outcome.can_be_accepted)
    return [*of_hold, *(accept_incident_action(incident.id) for incident in outcome.incidents_to_accept)]
