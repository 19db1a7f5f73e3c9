"""`adcore backtest`: replaying nights in a scratch store, and scoring what bidders would have had on each next day."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, get_args

from adcore.checks.rulings import read_rulings, record_accepts
from adcore.config.schema import Cache, Config, Weekday
from adcore.errors import LogError, StoreError, UnreachableError
from adcore.logs.calendar import DAY, Calendar
from adcore.night.plan import plan_run
from adcore.night.records import record_announced
from adcore.night.schedule import backfill_days
from adcore.night.timeline import Timeline
from adcore.offline.results import Evaluation, ReplayedNight
from adcore.offline.scoring import EvaluatedModel, Grouping, evaluate_days
from adcore.offline.scratch_cache import scratch_cache
from adcore.offline.shared_rows import days_to_exclude, log_settings, rows_for_all
from adcore.runs.sequence import checked_data, train_and_publish
from adcore.runs.steps import StepRunner
from adcore.store.store import Store
from adcore.tables import listed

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
    with ExitStack() as stack:
        configs = list(_with_scratch_caches(configs, stack))
        labelled, mismatches = rows_for_all(configs, start + DAY, end + DAY, by)  # first, since it may be refused
        if excluded := days_to_exclude([config for _, config in configs], start, end):
            configs = [(name, _excluding(config, excluded)) for name, config in configs]
            mismatches.append(f"neither config trains on {listed(excluded)}, whose logs have expired for one of them")
        stores = Path(stack.enter_context(TemporaryDirectory(prefix="adcore-backtest-")))
        replays = [_replay(*named, dates, stores / str(index)) for index, named in enumerate(configs)]
        models = [
            EvaluatedModel(name, replay.timeline.predictor, f"are from before {name} had a version")
            for (name, _), replay in zip(configs, replays, strict=True)
        ]
        timeline, days = replays[0].timeline, labelled.days
        evaluation = evaluate_days(days, models, timeline, Grouping.of(by, days, max_groups))
        warnings = [*mismatches, *evaluation.warnings, *labelled.recorded_warnings(timeline.store)]
    nights = sorted((night for replay in replays for night in replay.nights), key=lambda night: night.date)
    notes = list(dict.fromkeys([*labelled.notes, *(note for replay in replays for note in replay.notes)]))
    return evaluation.model_copy(update={"nights": nights, "warnings": warnings, "notes": notes})


def _with_scratch_caches(configs: Sequence[tuple[str, Config]], stack: ExitStack) -> Iterator[tuple[str, Config]]:
    """Yield the named configs with scratch caches, which two share if they have the same cache and the same logs."""
    caches: dict[str, Cache] = {}
    for name, config in configs:
        key = repr((config.cache_folder, config.cluster, log_settings(config)))
        if key not in caches:
            caches[key] = stack.enter_context(scratch_cache(config, len(caches))).cache
        yield name, config.model_copy(update={"cache": caches[key]})


def _excluding(config: Config, days: Sequence[date]) -> Config:
    """Return a config with more days under train.exclude."""
    train = config.train.model_copy(update={"exclude": (*config.train.exclude, *days)})
    return config.model_copy(update={"train": train})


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
            plan = plan_run(config, day, update=is_update, scheduled=True)
            plan = replace(plan, may_evict=False, has_upgraded_bidders=True)
            outcome = train_and_publish(step, plan, checked_data(step, plan))
        except LogError as error:
            return ReplayedNight(config=name, date=day, status="failed", reasons=[str(error)])
    record_announced(plan.store, plan.time)
    return ReplayedNight(
        **outcome.model_dump(include={"date", "status", "version", "reasons", "conjunctions", "low_rank"}),
        config=name,
        warnings=outcome.announcements,
        seconds=round(sum(step.seconds.values()), 3),
    )
