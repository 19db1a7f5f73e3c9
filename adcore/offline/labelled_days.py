"""Getting the labelled days of an evaluation, and saying which rows are missing from them or in doubt."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from adcore.checks.history import History
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.days.extraction import Extraction, extract_closed
from adcore.errors import LogError
from adcore.features.inputs import Inputs
from adcore.logs.calendar import Calendar, days_from
from adcore.night.outcome import IncidentSummary
from adcore.store.store import Store
from adcore.tables import listed

_MIN_SHARE_LEFT = 0.98
"""The share of a day's recorded rows under which readers are told. Higher tells of every small correction."""


@dataclass(frozen=True)
class LabelledDays:
    """The days of a range that have rows with final labels, with notes on the rest."""

    config: Config
    days: list[Day]
    notes: list[str]

    @classmethod
    def of(cls, config: Config, first: date, last: date, inputs: Inputs) -> "LabelledDays":
        """Extract the days, from the cache where it has them with these inputs. Raise `LogError` if none has rows."""
        extraction = extract_closed(config, first, last, inputs)
        notes = list(_notes(config, days_from(first, last), extraction))
        if not (
            days := [day for day in extraction.days if day.stored_rows and day.date not in extraction.before_events]
        ):
            raise LogError(f"no row from {first} to {last} has a label to go by: {'; '.join(notes)}")
        return cls(config, days, notes)

    def recorded_warnings(self, store: Store) -> Iterator[str]:
        """Yield warnings from the store's records of these days: of incidents, and of rows that are no longer there."""
        history, calendar = History(store, self.config), Calendar(self.config.logs.timezone)
        records = [(day, record) for day in self.days if (record := history.get(day.date))]
        for incident in {each.id: each for _, record in records for each in record.incidents}.values():
            evidence = IncidentSummary.of(incident, calendar).evidence
            yield f"rows that the data checks doubt are counted too: {evidence} (incident {incident.id})"
        if shrunk := [
            day.date
            for day, record in records
            if day.stop >= record.totals.stop and day.rows < _MIN_SHARE_LEFT * record.totals.rows
        ]:
            yield f"there are fewer rows of {listed(shrunk)} than their nights read; have some of the logs expired?"


def _notes(config: Config, wanted: list[date], extraction: Extraction) -> Iterator[str]:
    """Yield a note for each reason why rows of the wanted days aren't there, and for what else bears on the results."""
    calendar, days = Calendar(config.logs.timezone), extraction.days
    if extraction.cutoff < calendar.end(wanted[-1]):
        why = "their label window hasn't closed" if config.label.window else "the hour isn't over"
        events = " or reaches past the last event" * bool(config.label.events)
        yield f"rows from {calendar.local(extraction.cutoff):%Y-%m-%d %H:%M} on are left out, since {why}{events}"
    if in_gaps := [day.date for day in days if day.rows_in_gaps]:
        yield f"rows of {listed(in_gaps)} are left out, since events are missing from their windows"
    if excluded := [day for day in wanted if day in config.train.exclude]:
        yield f"train.exclude leaves out {listed(excluded)}"
    if extraction.before_events:
        yield f"rows of {listed(extraction.before_events)} are left out, since the events may not reach back so far"
    if extraction.damaged:
        yield f"the logs of {listed(extraction.damaged)} have expired, and their cached copies are damaged"
    if missing := sorted(set(extraction.dates) - {*extraction.damaged, *(day.date for day in days)}):
        yield f"there are no logs for {listed(missing)}, nor a cached copy with these columns"
    if (rate := min((day.negative_rate for day in days), default=1)) < 1:
        yield f"as in training, as few as {rate:.3g} of a day's negatives are kept; metrics and intervals allow for it"
    if config.features.training_only:
        yield "the labels depend on the training-only columns, so a model that is biased by those can look better here"
