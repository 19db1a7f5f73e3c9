"""One night's request, and the checked data that it trains on."""

import getpass
import logging
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from importlib.metadata import version

from adcore.checks.examiner import Examiner
from adcore.checks.records import DayRecord, Ruling, read_records, write_record
from adcore.checks.review import review
from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.errors import NoLogsError, StoreError
from adcore.features.inputs import Inputs
from adcore.files import digest
from adcore.logs.calendar import Calendar
from adcore.logs.day import Day
from adcore.logs.extraction import Extraction, extract
from adcore.night.changes import Change, accepted_changes
from adcore.night.incumbent import Incumbent, find_incumbent, model_settings, why_no_update
from adcore.night.notes import corrected_days, extraction_notes
from adcore.store.records import Finding, Verdict, log_day
from adcore.store.store import Store

logger = logging.getLogger(__name__)

_BASELINE_DAYS = 7


@dataclass(frozen=True)
class Tonight:
    config: Config
    date: date
    publish: bool = True
    accept: bool = False
    update: bool = False
    """Whether to fold the new rows into the incumbent, instead of training afresh."""

    @cached_property
    def store(self) -> Store:
        return Store.of(self.config)

    @cached_property
    def inputs(self) -> Inputs:
        return configured_inputs(self.config)

    @cached_property
    def incumbent(self) -> Incumbent | None:
        return find_incumbent(self.store, self.date)

    @property
    def why_no_update(self) -> str | None:
        return why_no_update(self.config, self.incumbent, self.date)

    @cached_property
    def parent(self) -> Incumbent:
        """The version that an update builds on."""
        if self.why_no_update or not self.incumbent:
            raise StoreError(f"{self.store.location}: can't update: {self.why_no_update}; use `adcore run`")
        return self.incumbent

    def fitted(self, days: list[Day]) -> list[Day]:
        """Those that it learns from: for an update, just the ones with rows after its parent's."""
        return [day for day in days if not self.update or day.stop > self.parent.trained_until]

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
        reviewed.good,
        extraction.days,
        reviewed.broken,
        extraction.cutoff,
        changes,
        holding,
        overruled,
        records,
        notes,
        name,
        verdict,
    )


def scheduled(tonight: Tonight) -> Tonight:
    """With nobody there to ask, an update that has nothing to build on becomes a full night."""
    if tonight.update and (reason := tonight.why_no_update):
        logger.info("training in full, since %s", reason)
        return replace(tonight, update=False)
    return tonight


def logs_are_late(tonight: Tonight) -> bool:
    """Whether the night would stop for a reason that logs still on their way could mend."""
    try:
        tonight = scheduled(replace(tonight, accept=False))
        holding = check_data(tonight, extract_days(tonight)).holding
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
    config, parent = tonight.config, tonight.parent if tonight.update else None
    settings = model_settings(config), config.train.discount, config.gate, parent and parent.version
    contents = [day.content for day in tonight.fitted(days)]
    return f"{tonight.date}-{digest(version('adcore'), settings, contents, changes)}"


def _retrained_already(tonight: Tonight, days: list[Day]) -> str | None:
    """The live version, if a full night has made it from this update's rows. An update could only be worse."""
    pointer = tonight.store.pointer() if tonight.update and days else None
    live = pointer and log_day(pointer.version) == tonight.date and tonight.store.manifest(pointer.version)
    if not live or live.parent or live.training.get("settings") != model_settings(tonight.config):
        return None
    learned = {day["content"] for day in live.training["days"]}
    new = {day.content for day in tonight.fitted(days)}
    return live.version if new <= learned else None
