"""The rows that a run may learn from: extracted, checked, and named by a version."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from typing import NamedTuple

from adcore.checks.first_records import read_first_records
from adcore.checks.history import History
from adcore.checks.incidents import Accept, Change, Incident
from adcore.checks.review import Review, review
from adcore.checks.rulings import read_rulings
from adcore.checks.scope import Scope, rows_outside, time_covered, touching
from adcore.config.digests import model_settings
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.days.extraction import Extraction, extract, window_dates
from adcore.errors import LogError, NoLogsError
from adcore.files import digest
from adcore.logs.calendar import DAY_LENGTH, MICROSECOND
from adcore.night.notes import corrected_days, extraction_notes
from adcore.night.plan import RunPlan, plan_run
from adcore.night.predecessors import StoredModel, first_readable, untainted_before, why_no_update
from adcore.rows.cuts import between
from adcore.rows.shard import Shard
from adcore.store.findings import Finding
from adcore.store.records import Verdict, log_day

_MOST = 0.5
"""The share of the newest day, by time or by rows, whose loss holds the night."""
_MENDED_BY_LATE_LOGS = ("missing", "partial", "volume", "labels")


class Extracted(NamedTuple):
    window: Extraction
    for_comparing: list[Day] | str
    """Days that the earlier versions can score too, or why there are none."""


class SoundDays(NamedTuple):
    """Days, each with the shard of its rows that no incident covers."""

    days: list[Day]
    shards: list[Shard]

    @classmethod
    def of(cls, days: Sequence[Day], scopes: Sequence[Scope]) -> "SoundDays":
        shards = [rows_outside(scopes, day) for day in days]
        return cls([day for day, shard in zip(days, shards, strict=True) if len(shard)], [*filter(len, shards)])

    def since(self, start: int) -> "SoundDays":
        """Return the days that have rows from this instant on, and those rows."""
        later = [(day, between([shard], start)) for day, shard in zip(*self, strict=True) if day.stop > start]
        return SoundDays([day for day, rows in later if rows], [rows[0] for _, rows in later if rows])


@dataclass(frozen=True)
class CheckedDays:
    extracted: list[Day]
    sound: SoundDays
    for_comparing: SoundDays | str
    review: Review
    history: History
    """With the records that the review has made, not yet saved."""
    accepts: list[Accept]
    """Those of this run that were needed, not yet saved."""
    holding: list[Incident]
    late_events: list[Finding]
    reference: StoredModel | None
    """The latest earlier version that learned nothing that is now in doubt."""
    parent: StoredModel | None
    """The version to update. Without one, the run trains in full."""
    version: str
    """Of the model that these rows, settings and rulings make."""
    verdict: Verdict | None
    """On that version, if an earlier run got so far."""
    notes: list[str]

    @property
    def fitted(self) -> SoundDays:
        """The rows to learn from."""
        return self.sound.since(self.parent.manifest.cutoff) if self.parent else self.sound

    @property
    def changes(self) -> list[Change]:
        return [change for change in self.review.changes if change.moves_bids]


def extract_days(plan: RunPlan) -> Extracted:
    """Extract the window and, if an earlier version reads columns that the config lacks, its end with those too."""
    config = plan.config
    window = extract(config, plan.date, earlier=plan.earlier_days)
    if plan.wider_inputs == plan.inputs:
        return Extracted(window, window.days)
    try:
        return Extracted(window, extract(config, plan.date, plan.wider_inputs, config.gate.holdout_days + 2).days)
    except LogError as error:
        return Extracted(window, f"the logs no longer have the incumbent's inputs: {error}")


def check_data(plan: RunPlan, extracted: Extracted) -> CheckedDays:
    config, store, (extraction, wider) = plan.config, plan.store, extracted
    first_records, history = read_first_records(store, extraction.days), plan.history()
    further = [*plan.overruled.accepts(), *(each for record in first_records.values() for each in record.accepts)]
    rulings = read_rulings(store, plan.calendar, further)
    reviewed = review(extraction, plan.inputs, config.label.window // MICROSECOND, history, rulings, first_records)

    sound = _within_the_window(plan, SoundDays.of(extraction.days, reviewed.scopes))
    untainted = next(untainted_before(store, plan.date, reviewed, plan.calendar, config.train.days), None)
    known = plan.incumbent and plan.incumbent.version == untainted
    reference = plan.incumbent if known else first_readable(store, [untainted] if untainted else [])
    why_in_full = _why_in_full(plan, reference, reviewed) if plan.parent else None
    parent = reference if plan.parent and not why_in_full else None

    notes = [*plan.notes, *extraction_notes(extraction, config)]
    notes += [f"trained in full, since {why_in_full}"] if why_in_full else []
    notes += corrected_days(parent, extraction.days) if parent else []
    if extraction.days[-1].date in reviewed.unchecked:
        notes.append(f"{extraction.days[-1].date}: not checked against the past, which takes 3 earlier full days")
    fitted = sound.since(parent.manifest.cutoff) if parent else sound
    name = (plan.parent and _retrained_already(plan, fitted.days, reviewed)) or _version(
        plan, fitted.days, reviewed, reference, parent
    )
    late = Finding(check="events", evidence=f"{plan.date}: missing events: the day has no file")
    return CheckedDays(
        extracted=extraction.days,
        sound=sound,
        for_comparing=wider
        if isinstance(wider, str)
        else sound
        if wider is extraction.days
        else SoundDays.of(wider, reviewed.scopes),
        review=reviewed,
        history=history,
        accepts=[each for each in rulings.unsaved if each.incident in reviewed.accepted],
        holding=_holding(reviewed, extraction, sound),
        late_events=[late] if plan.date in extraction.missing_events else [],
        reference=reference,
        parent=parent,
        version=name,
        verdict=store.verdict(name) if store.manifest(name) else None,
        notes=notes,
    )


def logs_are_late(config: Config, day: date) -> bool:
    """Whether the night would find a fault that logs still on their way could mend."""
    plan = plan_run(config, day)
    try:
        data = check_data(plan, extracted := extract_days(plan))
    except NoLogsError:
        return True
    latest = [each for each in data.review.incidents if each.is_open and each.finding.stop == extracted.window.cutoff]
    return bool(data.late_events) or any(
        each.finding.check in _MENDED_BY_LATE_LOGS for each in (*data.holding, *latest)
    )


def _within_the_window(plan: RunPlan, sound: SoundDays) -> SoundDays:
    """Return the window's days, and only as many earlier ones as it lacks."""
    first = window_dates(plan.config, plan.date)[0]
    count = max(sum(day.date >= first for day in sound.days), plan.least_days, 1)
    return SoundDays(sound.days[-count:], sound.shards[-count:])


def _holding(reviewed: Review, extraction: Extraction, sound: SoundDays) -> list[Incident]:
    """Return the incidents that take most of the newest day away."""
    start, stop = max(extraction.cutoff - DAY_LENGTH, extraction.days[0].start), extraction.cutoff
    ids = {each.id for each in reviewed.findings if each.finding.scope.overlap(start, stop)}
    newest = [each for each in reviewed.incidents if each.id in ids]
    if time_covered(reviewed.scopes, start, stop) >= _MOST:
        return [each for each in newest if each.finding.level is None]
    logged = between([day.shard for day in extraction.days if day.stop > start], start) if newest else []
    return newest if logged and sum(map(len, sound.since(start).shards)) <= _MOST * sum(map(len, logged)) else []


def _why_in_full(plan: RunPlan, reference: StoredModel | None, reviewed: Review) -> str | None:
    """An update can neither unlearn rows, go back for them, nor follow a change at once."""
    if not reference:
        return "every recent version has learned from rows that are now in doubt"
    if changes := reference.unfollowed(reviewed.changes):
        return f"the change {changes[-1].incident} has {'ended' if changes[-1].ended else 'been accepted'}"
    if taken_back := [each.id for each in reviewed.accepted if each.id in reference.manifest.training.left_out]:
        return f"the rows of {taken_back[-1]} have been taken back in"
    return why_no_update(plan.config, reference, plan.date)


def _version(
    plan: RunPlan, days: Sequence[Day], reviewed: Review, reference: StoredModel | None, parent: StoredModel | None
) -> str:
    """Name the version. Where the logs lie and how they are written is no part of it, only the days' content."""
    config, anchored = plan.config, any(each.is_open and each.finding.level is not None for each in reviewed.incidents)
    record = {
        "trainer": version("adcore"),
        "settings": [model_settings(config), config.train.discount, config.gate.holdout_days],
        "days": [[day.content, sorted(map(list, touching(reviewed.scopes, day)), key=str)] for day in days],
        "changes": [[each.incident, each.finding.start, each.ended] for each in reviewed.changes if each.moves_bids],
        "parent": parent and parent.version,
        "anchor": reference.version if reference and anchored else None,
    }
    return f"{plan.date}-{digest(record)}"


def _retrained_already(plan: RunPlan, days: Sequence[Day], reviewed: Review) -> str | None:
    """Return the live version, if a full night has made it from this update's rows. An update could only be worse."""
    if not (live := plan.live) or log_day(live.version) != plan.date or live.manifest.parent or not days:
        return None
    training = live.manifest.training
    same_rulings = set(training.left_out) == {each.id for each in reviewed.incidents} and not live.unfollowed(
        reviewed.changes
    )
    same_rows = {day.content for day in days} <= {day.content for day in training.days}
    return live.version if same_rulings and same_rows and training.settings == model_settings(plan.config) else None
