"""One night's request, and the checked data that it trains on."""

import getpass
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from importlib.metadata import version

from adcore.checks.examiner import Examiner
from adcore.checks.records import DayRecord, Ruling, read_records, write_record
from adcore.checks.review import review
from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.errors import NoLogsError
from adcore.features.inputs import Inputs
from adcore.files import digest
from adcore.logs.calendar import Calendar
from adcore.logs.day import Day
from adcore.logs.extraction import Extraction, extract
from adcore.night.changes import Change, accepted_changes
from adcore.night.incumbent import Incumbent, find_incumbent
from adcore.night.notes import extraction_notes
from adcore.store.records import Finding, Verdict
from adcore.store.store import Store


@dataclass(frozen=True)
class Tonight:
    config: Config
    date: date
    publish: bool = True
    accept: bool = False

    @cached_property
    def store(self) -> Store:
        return Store.of(self.config)

    @cached_property
    def inputs(self) -> Inputs:
        return configured_inputs(self.config)

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.config.logs.timezone)


@dataclass(frozen=True)
class Data:
    days: list[Day]
    """The good ones."""
    extracted: list[Day]
    broken: dict[date, list[Finding]]
    cutoff: int
    changes: list[Change]
    incumbent: Incumbent | None
    holding: list[Finding]
    overruled: list[Finding]
    """What would have held the night, but for an accept."""
    records: dict[date, DayRecord]
    notes: list[str]
    version: str
    """Of the model that these days and settings make."""
    verdict: Verdict | None
    """On that version, if an earlier run got so far."""


def check_data(tonight: Tonight, extraction: Extraction) -> Data:
    config, calendar = tonight.config, tonight.calendar
    incumbent = find_incumbent(tonight.store, tonight.date)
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
    changes = accepted_changes(records, reviewed.good)
    name = _version(tonight, reviewed.good, changes)
    verdict = tonight.store.verdict(name) if tonight.store.manifest(name) else None
    return Data(
        reviewed.good,
        extraction.days,
        reviewed.broken,
        extraction.cutoff,
        changes,
        incumbent,
        holding,
        overruled,
        records,
        notes,
        name,
        verdict,
    )


def logs_are_late(tonight: Tonight) -> bool:
    """Whether the night would stop for a reason that logs still on their way could mend."""
    try:
        holding = check_data(replace(tonight, accept=False), extract(tonight.config, tonight.date)).holding
    except NoLogsError:
        return True
    return any(finding.check in ("missing", "events", "partial", "volume", "labels") for finding in holding)


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return "unknown"


def save_records(tonight: Tonight, data: Data) -> None:
    for day, record in data.records.items():
        if record != DayRecord():
            write_record(tonight.store, day, record)


def _dated(day: date, finding: Finding) -> Finding:
    return finding.model_copy(update={"evidence": f"{day}: {finding.evidence}"})


def _version(tonight: Tonight, days: list[Day], changes: list[Change]) -> str:
    """Where the logs lie and how they are written is no part of it: the days' content says all that matters."""
    config, features = tonight.config, tonight.config.features
    settings = (
        tonight.inputs,
        [
            sorted(each)
            for each in (features.time, features.conjunctions, config.selection.keep, config.selection.forbidden)
        ],
        (config.selection.max_conjunctions, config.train.bits, config.train.l2, config.gate, config.label.window),
    )
    return f"{tonight.date}-{digest(version('adcore'), settings, [day.content for day in days], changes)}"
