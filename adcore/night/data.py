"""The days that a night trains on: extracted, checked, and named by a version."""

from dataclasses import dataclass, replace
from datetime import date
from importlib.metadata import version

from adcore.checks.examiner import Examiner
from adcore.checks.records import DayRecord, Ruling, read_records, write_record
from adcore.checks.review import review
from adcore.config.digests import model_settings
from adcore.days.day import Day
from adcore.days.extraction import Extraction, extract
from adcore.errors import NoLogsError
from adcore.files import digest
from adcore.night.changes import Change, accepted_changes
from adcore.night.notes import corrected_days, extraction_notes
from adcore.night.tonight import Tonight, current_user, scheduled
from adcore.store.records import Finding, Verdict, log_day

_BASELINE_DAYS = 7


@dataclass(frozen=True)
class Data:
    days: list[Day]
    """The good ones."""
    extracted: list[Day]
    broken: dict[date, list[Finding]]
    cutoff: int
    changes: list[Change]
    holding: list[Finding]
    overruled: list[Finding]
    """What would have held the night, but for an accept."""
    records: dict[date, DayRecord]
    notes: list[str]
    version: str
    """Of the model that these days and settings make."""
    verdict: Verdict | None
    """On that version, if an earlier run got so far."""


def extract_days(tonight: Tonight) -> Extraction:
    """An update fits only its new days. The week before them is what the data checks compare them with."""
    if not tonight.update:
        return extract(tonight.config, tonight.date)
    new_days, most = (tonight.date - log_day(tonight.parent.version)).days, tonight.config.train.days
    return extract(tonight.config, tonight.date, days=min(new_days, most) + min(_BASELINE_DAYS, most))


def check_data(tonight: Tonight, extraction: Extraction) -> Data:
    config, calendar = tonight.config, tonight.calendar
    incumbent = tonight.incumbent
    last_good = incumbent.model if incumbent and incumbent.can_score(tonight.inputs) else None
    examiner = Examiner(tonight.inputs, config.features.time, last_good)
    records = read_records(tonight.store, extraction.dates)
    reviewed = review(extraction, records, examiner, calendar)
    holding = [_dated(day, finding) for day, findings in reviewed.holding.items() for finding in findings]
    if tonight.date in extraction.missing_events:
        holding.append(_dated(tonight.date, Finding(check="events", evidence="missing events: the day has no file")))
    overruled: list[Finding] = []
    if tonight.accept:
        extracted = {day.date: day for day in extraction.days}
        for day, findings in reviewed.holding.items():
            records[day].acceptances.append(Ruling.on(extracted.get(day), findings, current_user()))
        holding, overruled, reviewed = [], holding, review(extraction, records, examiner, calendar)

    notes = [*extraction_notes(extraction, config), *reviewed.not_checked]
    notes += [
        f"{day} is left out: {found[0].evidence}"
        for day, found in reviewed.broken.items()
        if day not in reviewed.holding
    ]
    notes += corrected_days(tonight.parent, extraction.days) if tonight.update else []
    changes = accepted_changes(records, reviewed.good)
    name = _retrained_already(tonight, reviewed.good) or _version(tonight, reviewed.good, changes)
    verdict = tonight.store.verdict(name) if tonight.store.manifest(name) else None
    return Data(
        days=reviewed.good,
        extracted=extraction.days,
        broken=reviewed.broken,
        cutoff=extraction.cutoff,
        changes=changes,
        holding=holding,
        overruled=overruled,
        records=records,
        notes=notes,
        version=name,
        verdict=verdict,
    )


def logs_are_late(tonight: Tonight) -> bool:
    """Whether the night would stop for a reason that logs still on their way could mend."""
    try:
        tonight = scheduled(replace(tonight, accept=False))
        holding = check_data(tonight, extract_days(tonight)).holding
    except NoLogsError:
        return True
    return any(finding.check in ("missing", "events", "partial", "volume", "labels") for finding in holding)


def save_records(tonight: Tonight, data: Data) -> None:
    for day, record in data.records.items():
        if record != DayRecord():
            write_record(tonight.store, day, record)


def _dated(day: date, finding: Finding) -> Finding:
    return finding.model_copy(update={"evidence": f"{day}: {finding.evidence}"})


def _version(tonight: Tonight, days: list[Day], changes: list[Change]) -> str:
    """Where the logs lie and how they are written is no part of it: the days' content says all that matters."""
    config, parent = tonight.config, tonight.parent if tonight.update else None
    settings = model_settings(config), config.train.discount, repr(config.gate), parent and parent.version
    contents = [day.content for day in tonight.fitted(days)]
    return f"{tonight.date}-{digest(version('adcore'), settings, contents, list(map(repr, changes)))}"


def _retrained_already(tonight: Tonight, days: list[Day]) -> str | None:
    """The live version, if a full night has made it from this update's rows. An update could only be worse."""
    pointer = tonight.store.pointer() if tonight.update and days else None
    live = pointer and log_day(pointer.version) == tonight.date and tonight.store.manifest(pointer.version)
    if not live or live.parent or live.training.get("settings") != model_settings(tonight.config):
        return None
    learned = {day["content"] for day in live.training["days"]}
    new = {day.content for day in tonight.fitted(days)}
    return live.version if new <= learned else None
