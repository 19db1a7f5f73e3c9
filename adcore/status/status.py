"""A model's status, as it is in `adcore status --json`."""

import datetime
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from adcore.night.outcome import IncidentSummary
from adcore.night.performance import DayPerformance
from adcore.status.actions import Action
from adcore.store.listing import VersionSummary

ConcernKind = Literal[
    "unreadable",
    "damaged",
    "nothing_live",
    "not_live",
    "night_overdue",
    "updates_overdue",
    "pinned",
    "night_held",
    "update_held",
    "incident",
    "miscalibrated",
]


class Run(BaseModel):
    """A night, a day's update, or a day's latest hourly update, as it last ended."""

    date: datetime.date
    until: datetime.datetime | None
    """The time up to which an hourly update read the logs."""
    is_update: bool
    state: str
    """The state of its version, unless it was held."""
    version: str | None
    reasons: list[str]
    can_be_accepted: bool
    is_accepted: bool
    """Whether all that held it has been accepted since, so that it only has to run again."""
    report: str | None
    """The report's key in the store."""

    @property
    def when(self) -> str:
        return f"{self.until:%Y-%m-%d %H:%M}" if self.until else str(self.date)

    @property
    def title(self) -> str:
        return (
            f"the update up to {self.when}"
            if self.until
            else f"the {'update' if self.is_update else 'night'} of {self.when}"
        )


class Concern(BaseModel):
    """Something that needs a person."""

    kind: ConcernKind
    text: str
    detail: str = ""
    report: str | None = None
    actions: list[Action] = Field(default=[], exclude=True)


class Status(BaseModel):
    """What a model's store says at one moment."""

    name: str
    store: str | None = None
    at: datetime.datetime
    error: str | None = None
    """Why the config or the store can't be read. The fields below are then empty."""
    damage: list[str] = []
    """What is wrong with the live version's files, or with records that the rest can do without."""
    live: str | None = None
    trained_until: datetime.datetime | None = None
    age_seconds: float | None = None
    """The time since the last rows that the live version learned from."""
    pinned: bool = False
    incidents: list[IncidentSummary] = []
    """The incidents that are open or hold a run, and those of rollbacks, unless someone has accepted them."""
    closed_incidents: list[IncidentSummary] = []
    """The other unaccepted incidents whose rows the latest run left out."""
    runs: list[Run] = []
    versions: list[VersionSummary] = []
    performance: list[DayPerformance] = []
    """These three lists have the newest first."""
    concerns: list[Concern] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> str:
        """One line that says whether anything needs doing."""
        if not self.concerns:
            return f"{self.name}: nothing needs doing."
        return f"{self.name} needs attention: {'; '.join(concern.text for concern in self.concerns)}."
