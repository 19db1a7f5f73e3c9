"""The first steps of a run: extracting its days, checking them, and naming the version that their sound rows make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from typing import NamedTuple

from adcore.checks.history import History
from adcore.checks.incidents import Accept, Incident
from adcore.checks.legacy import legacy_sound_days, read_legacy_records
from adcore.checks.review import Review, review
from adcore.checks.rulings import Rulings, read_rulings
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.days.extraction import Extraction, extract
from adcore.errors import LogError, NoLogsError
from adcore.logs.calendar import MICROSECOND
from adcore.night.blocking import incidents_blocking_hours, incidents_blocking_night, missing_events
from adcore.night.lateness import SoundHours
from adcore.night.ledger import Ledger, make_ledger
from adcore.night.lineage import Lineage, find_lineage, name_version
from adcore.night.notes import file_notices, run_notes
from adcore.night.plan import RunPlan, plan_run
from adcore.night.training_data import SoundDays, TrainingData
from adcore.store.findings import Finding
from adcore.store.records import Verdict

_MENDED_BY_LATE_LOGS = ("missing", "partial", "volume", "labels")
"""The checks whose findings may only mean that logs are still on their way."""


class ExtractedWindow(NamedTuple):
    """The extracted days of a run's window, before they are checked."""

    window: Extraction
    wider: list[Day] | str | None
    """The newest days with the extra columns that earlier versions read, or why they can't be had.

    None if earlier versions read no other columns.
    """


@dataclass(frozen=True, kw_only=True)
class CheckedDays(TrainingData):
    """A run's days after the data checks: their sound rows, their incidents, and the version that they make."""

    comparable: SoundDays | str
    """Sound rows with the columns that the earlier versions read, or why there are none."""
    review: Review
    history: History
    """The day records, including those that the review has made and that aren't saved yet."""
    accepts: list[Accept]
    """This run's accepts that covered a finding, not yet saved."""
    blocking: list[Incident]
    """The incidents that hold the run."""
    late_events: list[Finding]
    """A finding if the night's own day has no file of events."""
    lineage: Lineage
    hours: SoundHours
    earlier_days: list[date]
    """Sound days from before the window that would fill it up to half, if they haven't been extracted yet."""
    version: str
    """The version name of the model that these rows, settings and rulings make."""
    earlier_verdict: Verdict | None
    """The verdict on that version, if an earlier run got so far."""
    ledger: Ledger
    notes: list[str]
    notices: dict[str, str]
    """What people should be told of the files once, by a key that stays the same from night to night."""


def extract_days(plan: RunPlan, earlier: Sequence[date] = ()) -> ExtractedWindow:
    """Extract the run's window, and the `earlier` days.

    If an earlier version reads other columns, the newest days are extracted again with those, for the gate.
    """
    config = plan.config
    days = plan.first_day and min((plan.window[-1] - plan.first_day).days + 1, config.train.days)
    window = extract(config, plan.date, days=days or None, earlier=earlier, until=plan.until)
    if plan.wider_inputs == plan.inputs:
        return ExtractedWindow(window, None)
    try:
        wider = extract(config, plan.date, plan.wider_inputs, config.gate.holdout_days + 2, until=plan.until)
        return ExtractedWindow(window, wider.days)
    except LogError as error:
        return ExtractedWindow(window, f"the logs no longer have the incumbent's inputs: {error}")


def check_data(plan: RunPlan, extracted: ExtractedWindow) -> CheckedDays:
    """Run the data checks on the extracted days, and return the incidents, the sound rows and the version they make.

    Nothing is saved yet.
    """
    config, store, (extraction, wider) = plan.config, plan.store, extracted
    legacy, history = read_legacy_records(store, extraction.days), History(store, config)
    extra_accepts = [*plan.overruled.accepts(), *(accept for record in legacy.values() for accept in record.accepts)]
    rulings = read_rulings(store, plan.calendar, extra_accepts)
    reviewed = review(extraction, plan.inputs, config.label.window // MICROSECOND, history, rulings, legacy)

    sound = SoundDays.of(extraction.days, reviewed.scopes)
    hours = SoundHours(*sound, plan.calendar)
    lineage = find_lineage(plan, reviewed, extraction.days[-1], hours)
    fitted = sound.new_to(lineage.parent)
    name = name_version(plan, fitted.days, reviewed, lineage)
    hourly_parent = lineage.parent if plan.is_hourly else None
    if hourly_parent:
        blocking = [] if fitted.days else incidents_blocking_hours(reviewed, extraction, hourly_parent.manifest.cutoff)
    else:
        blocking = incidents_blocking_night(reviewed, extraction, sound.shards)
    return CheckedDays(
        extracted=extraction.days,
        sound=sound,
        profiles_before=history.profiles_before,
        incidents=reviewed.incidents,
        changes=[change for change in reviewed.changes if change.moves_bids],
        parent=lineage.parent,
        last_sound=lineage.last_sound,
        comparable=SoundDays.of(wider, reviewed.scopes) if isinstance(wider, list) else wider or sound,
        review=reviewed,
        history=history,
        accepts=[accept for accept in rulings.unsaved if accept.incident in reviewed.accepted],
        blocking=blocking,
        late_events=list(missing_events(plan, extraction)),
        lineage=lineage,
        hours=hours,
        earlier_days=[] if hourly_parent else _earlier_days(plan, extraction, sound, history, reviewed, rulings),
        version=name,
        earlier_verdict=store.verdict(name) if store.manifest(name) else None,
        ledger=make_ledger(extraction, config.train.exclude, sound.by_date, fitted.by_date, lineage.late_rows),
        notices=dict(file_notices(extraction)),
        notes=[*plan.notes, *run_notes(config, extraction, reviewed, lineage)],
    )


def _earlier_days(
    plan: RunPlan, extraction: Extraction, sound: SoundDays, history: History, reviewed: Review, rulings: Rulings
) -> list[date]:
    """Return the sound days from before the window that would fill it up to half, unless some are extracted already.

    A model from under half of the window would lose to a stale one, and the gate would hold it.
    """
    first = plan.window[0]
    lacking = max(plan.config.train.days // 2 - len(sound.days), 0) if extraction.dates[0] == first else 0
    earlier = [day.date for day in islice(history.sound_days(first, reviewed.scopes, rulings.accepted), lacking)]
    return sorted(earlier or legacy_sound_days(plan.store, first, lacking))


def extract_and_check(
    plan: RunPlan,
    extract: Callable[..., ExtractedWindow] = extract_days,
    check: Callable[[RunPlan, ExtractedWindow], CheckedDays] = check_data,
) -> CheckedDays:
    """Extract and check the window and, if too little of it is sound, earlier days too.

    An hourly update begins with the newest days, which do unless it has to go further back.
    A run passes its steps as `extract` and `check`.
    """
    data = check(plan, extract(plan))
    if plan.first_day and not (data.parent and data.parent.manifest.cutoff >= plan.calendar.start(plan.first_day)):
        plan = replace(plan, first_day=None)
        data = check(plan, extract(plan))
    return check(plan, extract(plan, data.earlier_days)) if data.earlier_days else data


def logs_are_late(config: Config, day: date) -> bool:
    """Extract and check a night's days, and return whether they have a fault that late logs could mend."""
    try:
        data = extract_and_check(plan_run(config, day))
    except NoLogsError:
        return True
    latest = [*data.blocking, *(incident for incident in data.review.incidents if incident.is_open)]
    return bool(data.late_events) or any(incident.finding.check in _MENDED_BY_LATE_LOGS for incident in latest)
