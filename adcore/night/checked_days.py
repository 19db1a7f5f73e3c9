"""The rows that a run may learn from: extracted, checked, and named by a version."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import NamedTuple

from adcore.checks.history import History
from adcore.checks.incidents import Accept, Change, Incident
from adcore.checks.legacy import legacy_sound_days, read_legacy_records
from adcore.checks.review import Review, review
from adcore.checks.rulings import read_rulings
from adcore.checks.scope import Scope, rows_outside, time_covered
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.days.extraction import Extraction, extract
from adcore.errors import LogError, NoLogsError
from adcore.logs.calendar import DAY_LENGTH, MICROSECOND
from adcore.night.ledger import Ledger, make_ledger
from adcore.night.lineage import Lineage, find_lineage, name_version
from adcore.night.notes import file_notices, run_notes
from adcore.night.plan import RunPlan, plan_run
from adcore.night.predecessors import StoredModel
from adcore.rows.shard import Shard
from adcore.rows.slicing import rows_between
from adcore.store.findings import Finding
from adcore.store.records import Verdict

_MOST = 0.5
"""The share of the newest day, by time or by rows, whose loss holds the night."""
_MENDED_BY_LATE_LOGS = ("missing", "partial", "volume", "labels")


class ExtractedWindow(NamedTuple):
    window: Extraction
    wider: list[Day] | str | None
    """If earlier versions read other columns: the newest days with those too, or why there are none."""


class SoundDays(NamedTuple):
    """Days, each with the shard of its rows that no incident covers."""

    days: list[Day]
    shards: list[Shard]

    @classmethod
    def of(cls, days: Sequence[Day], scopes: Sequence[Scope]) -> "SoundDays":
        shards = [rows_outside(scopes, day) for day in days]
        return cls([day for day, shard in zip(days, shards, strict=True) if len(shard)], [*filter(len, shards)])

    @property
    def by_date(self) -> dict[date, Shard]:
        return {day.date: shard for day, shard in zip(*self, strict=True)}

    def since(self, start: int) -> "SoundDays":
        """Return the days that have rows from this instant on, and those rows."""
        later = [(day, rows_between([shard], start)) for day, shard in zip(*self, strict=True) if day.stop > start]
        return SoundDays([day for day, rows in later if rows], [rows[0] for _, rows in later if rows])

    def new_to(self, parent: StoredModel | None) -> "SoundDays":
        return self.since(parent.manifest.cutoff) if parent else self


@dataclass(frozen=True)
class CheckedDays:
    extracted: list[Day]
    sound: SoundDays
    comparable: SoundDays | str
    """Rows that the earlier versions can score, or why there are none."""
    review: Review
    history: History
    """With the records that the review has made, not yet saved."""
    accepts: list[Accept]
    """Those of this run that were needed, not yet saved."""
    blocking: list[Incident]
    late_events: list[Finding]
    lineage: Lineage
    earlier_days: list[date]
    """Sound days from before the window that would fill it up to half, if they haven't been extracted yet."""
    version: str
    """Of the model that these rows, settings and rulings make."""
    verdict: Verdict | None
    """On that version, if an earlier run got so far."""
    ledger: Ledger
    notes: list[str]
    notices: dict[str, str]
    """What people should be told of the files once, by a key that stays the same from night to night."""

    @property
    def parent(self) -> StoredModel | None:
        return self.lineage.parent

    @property
    def fitted(self) -> SoundDays:
        """The rows to learn from."""
        return self.sound.new_to(self.parent)

    @property
    def changes(self) -> list[Change]:
        return [change for change in self.review.changes if change.moves_bids]


def extract_days(plan: RunPlan, earlier: Sequence[date] = ()) -> ExtractedWindow:
    """Extract the window and these earlier days; and its end with more columns, if an earlier version reads those."""
    config = plan.config
    window = extract(config, plan.date, earlier=earlier)
    if plan.wider_inputs == plan.inputs:
        return ExtractedWindow(window, None)
    try:
        return ExtractedWindow(window, extract(config, plan.date, plan.wider_inputs, config.gate.holdout_days + 2).days)
    except LogError as error:
        return ExtractedWindow(window, f"the logs no longer have the incumbent's inputs: {error}")


def check_data(plan: RunPlan, extracted: ExtractedWindow) -> CheckedDays:
    """Find the incidents, the sound rows and the version that they make. Nothing is saved yet."""
    config, store, (extraction, wider) = plan.config, plan.store, extracted
    legacy, history = read_legacy_records(store, extraction.days), History(store, config)
    further = [*plan.overruled.accepts(), *(each for record in legacy.values() for each in record.accepts)]
    rulings = read_rulings(store, plan.calendar, further)
    reviewed = review(extraction, plan.inputs, config.label.window // MICROSECOND, history, rulings, legacy)

    sound, lineage = SoundDays.of(extraction.days, reviewed.scopes), find_lineage(plan, reviewed, extraction.days[-1])
    fitted = sound.new_to(lineage.parent)
    name = name_version(plan, fitted.days, reviewed, lineage)
    # A model from under half of the window would lose to a stale one, and the gate would hold it.
    lacking = max(config.train.days // 2 - len(sound.days), 0) if extraction.dates[0] == plan.window[0] else 0
    earlier = [
        day.date for day in islice(history.sound_days(plan.window[0], reviewed.scopes, rulings.accepted), lacking)
    ]
    late = Finding(check="events", evidence=f"{plan.date}: missing events: the day has no file")
    return CheckedDays(
        extracted=extraction.days,
        sound=sound,
        comparable=SoundDays.of(wider, reviewed.scopes) if isinstance(wider, list) else wider or sound,
        review=reviewed,
        history=history,
        accepts=[each for each in rulings.unsaved if each.incident in reviewed.accepted],
        blocking=_blocking_incidents(reviewed, extraction, sound),
        late_events=[late] if plan.date in extraction.missing_events else [],
        lineage=lineage,
        earlier_days=sorted(earlier or legacy_sound_days(store, plan.window[0], lacking)),
        version=name,
        verdict=store.verdict(name) if store.manifest(name) else None,
        ledger=make_ledger(extraction, config.train.exclude, sound.by_date, fitted.by_date),
        notices=dict(file_notices(extraction)),
        notes=[*plan.notes, *run_notes(config, extraction, reviewed, lineage)],
    )


def checked_days(
    plan: RunPlan,
    extract: Callable[..., ExtractedWindow] = extract_days,
    check: Callable[[RunPlan, ExtractedWindow], CheckedDays] = check_data,
) -> CheckedDays:
    """Extract and check the window and, if too little of it is sound, earlier days too. A flow passes its tasks."""
    data = check(plan, extract(plan))
    return check(plan, extract(plan, data.earlier_days)) if data.earlier_days else data


def logs_are_late(config: Config, day: date) -> bool:
    """Whether the night would find a fault that logs still on their way could mend."""
    try:
        data = checked_days(plan_run(config, day))
    except NoLogsError:
        return True
    latest = [*data.blocking, *(each for each in data.review.incidents if each.is_open)]
    return bool(data.late_events) or any(each.finding.check in _MENDED_BY_LATE_LOGS for each in latest)


def _blocking_incidents(reviewed: Review, extraction: Extraction, sound: SoundDays) -> list[Incident]:
    """Return the incidents that take most of the newest day away."""
    start, stop = max(extraction.cutoff - DAY_LENGTH, extraction.days[0].start), extraction.cutoff
    ids = {each.id for each in reviewed.findings if each.finding.scope.overlap(start, stop)}
    newest = [each for each in reviewed.incidents if each.id in ids]
    if time_covered(reviewed.scopes, start, stop) >= _MOST:
        return [each for each in newest if each.finding.level is None]
    logged = rows_between([day.shard for day in extraction.days if day.stop > start], start) if newest else []
    return newest if logged and sum(map(len, sound.since(start).shards)) <= _MOST * sum(map(len, logged)) else []
