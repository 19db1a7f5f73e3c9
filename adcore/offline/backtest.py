"""`adcore backtest`: replaying nights in a scratch store, and scoring what bidders would have had on each next day."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, get_args

from adcore.checks.rulings import read_rulings, record_accepts
from adcore.config.schema import Config, Weekday
from adcore.errors import LogError, StoreError, UnreachableError
from adcore.logs.calendar import DAY, Calendar
from adcore.night.plan import plan_run
from adcore.night.records import record_announced
from adcore.night.schedule import backfill_days
from adcore.offline.results import Evaluation, ReplayedNight
from adcore.offline.scoring import Contender, Grouping, evaluate_days
from adcore.offline.shared_rows import rows_for_all
from adcore.offline.timeline import Timeline
from adcore.runs.sequence import extract_and_check, train_and_publish
from adcore.runs.steps import StepRunner
from adcore.store.store import Store

logger = logging.getLogger(__name__)


class _Replay(NamedTuple):
    """One config's replayed nights, the versions that they left live, and notes on how they differ from real ones."""

    nights: list[ReplayedNight]
    timeline: Timeline
    notes: list[str]


def backtest(
    configs: Sequence[tuple[str, Config]], start: date, end: date, by: str | None = None, max_groups: int = 20
) -> Evaluation:
    """Replay the nights from `start` to `end` for one named config or two, and score each night on its next day."""
    dates = backfill_days(configs[0][1], start, end)
    labelled, mismatches = rows_for_all(configs, start + DAY, end + DAY, by)  # first, since it may be refused
    with TemporaryDirectory(prefix="adcore-backtest-") as scratch:
        replays = [_replay(*named, dates, Path(scratch) / str(index)) for index, named in enumerate(configs)]
        contenders = [
            Contender(name, replay.timeline.predictor, f"are from before {name} had a version")
            for (name, _), replay in zip(configs, replays, strict=True)
        ]
        timeline, days = replays[0].timeline, labelled.days
        evaluation = evaluate_days(days, contenders, timeline, Grouping.of(by, days, max_groups))
        warnings = [*mismatches, *evaluation.warnings, *labelled.incident_warnings(timeline.store)]
    nights = sorted((night for replay in replays for night in replay.nights), key=lambda night: night.date)
    notes = list(dict.fromkeys([*labelled.notes, *(note for replay in replays for note in replay.notes)]))
    return evaluation.model_copy(update={"nights": nights, "warnings": warnings, "notes": notes})


def _replay(name: str, config: Config, dates: Sequence[date], folder: Path) -> _Replay:
    """Run a config's nights in order, with their store in a new folder. Raise `LogError` if none publishes."""
    scratch = config.model_copy(update={"store": str(folder)})
    store, calendar, nights, live = Store.of(scratch), Calendar(config.logs.timezone), [], dict[int, str | None]()
    notes = list(_copy_accepts(config, store))
    for day in dates:
        nights.append(night := _run_night(name, scratch, day))
        logger.info("%s, night of %s: %s", name, day, night.status)
        live[calendar.end(day)] = pointer.version if (pointer := store.pointer()) else None
    if not store.pointer():
        last = nights[-1]
        raise LogError(f"{name}: no night would publish; that of {last.date} {last.status}: {' '.join(last.reasons)}")
    if any(night.status in ("held", "failed") for night in nights):
        notes.append("the day after a held or failed night is scored by the version that bidders would have kept")
    if config.schedule.update_every:
        notes.append("hourly updates aren't replayed")
    return _Replay(nights, Timeline(store, live), notes)


def _copy_accepts(config: Config, scratch: Store) -> Iterator[str]:
    """Give a scratch store the real one's accepts, lest a change that is known to be real hold it, and yield a note."""
    try:
        accepts = read_rulings(Store.of(config), Calendar(config.logs.timezone)).accepts
    except (StoreError, UnreachableError) as error:  # a backtest needs nothing else from it
        yield f"no incident counts as accepted, since the real store can't be read: {error}"
        return
    record_accepts(scratch, accepts)
    if accepts:
        yield f"as in the real store, these incidents are accepted: {', '.join(each.incident.id for each in accepts)}"


def _run_night(name: str, config: Config, day: date) -> ReplayedNight:
    """Run a night, or the update that the schedule has in its place, with no report and no eviction from the cache."""
    is_update = get_args(Weekday)[(day + DAY).weekday()] not in config.schedule.retrain
    with StepRunner() as step:
        try:
            plan = replace(plan_run(config, day, update=is_update, scheduled=True), may_evict=False)
            outcome = train_and_publish(step, plan, extract_and_check(step, plan))
        except LogError as error:
            return ReplayedNight(config=name, date=day, status="failed", reasons=[str(error)])
    record_announced(plan.store, plan.time)
    return ReplayedNight(
        **outcome.model_dump(include={"date", "status", "version", "reasons", "conjunctions"}),
        config=name,
        warnings=outcome.announcements,
        seconds=round(sum(step.seconds.values()), 3),
    )
