"""The fault drill: what bidders get while something is wrong, who notices, and how soon fresh models flow again."""

import shutil
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks import faults
from benchmarks.common import say, table
from benchmarks.drill_logs import LABEL, OTHER_LABEL, PROBABILITY, SOURCES, write_log
from benchmarks.drill_runs import LEAK, PATIENCE, SOUND_NIGHTS, Trial, run_faultless
from benchmarks.replay import MODES, WINDOW, is_stopped, processes, run_jobs, subsets

_LEGEND = (
    "A cell has the worst live ratio, with the segment's in brackets; the night of the fault on which it was first "
    "held (H), opened an incident (I) or failed (F); and the sound night from which fresh models were published (+). "
    '"Lapsed" means that the fault later passed for sound, and "then" gives a ratio that was still off on the last '
    "sound night. Bold is off by over 10% (30% for the slide), or later than the second sound night. A blank means "
    "that the log is too short or lacks the column. By hours, each day has 24 updates and then its night, a ratio is "
    "the worst of any hour, and H and I count the fault's hours."
)
_BY_THE_HOUR = "synthetic-1000"
_NOT_BY_THE_HOUR = ("frozen-40", "lost-40", "publisher-40", "gap", "start", "leak", "label", "unseen", "backfill")
"""The faults that last for months, or that are about a first model, a config or a night's own commands."""


@dataclass(frozen=True)
class Scenario:
    title: str
    play: Callable
    """Takes the trial and the fault."""
    fault: Callable | None = None
    """Takes the trial, and then a day's rows and number, or a shard for a fault of the trainer."""
    segment: str | None = None
    days: int = 3
    shortens: bool = True
    """Whether a short log may have fewer days of it."""
    gap: int = 0
    """Days without logs before it."""
    is_first: bool = False
    """Whether it starts on the log's first day."""
    needs: str | None = None
    """A column that not every source has."""
    tolerance: float = 0.1

    def days_in(self, source):
        """Return the days of the fault, or None if the source can't have it."""
        first = 0 if self.is_first else source.start + self.gap
        days = min(self.days, source.days - SOUND_NIGHTS - first)
        fits = days >= (1 if self.shortens else self.days) and (not self.needs or getattr(source, self.needs))
        return range(first, first + days) if fits else None


def _frozen(trial, _):
    """Run no nights. This is what a faultless hold costs, as the healthy log moves on."""
    trial.copy_prefix()
    for day in trial.days:
        trial.measure(day)


def _faulty_nights(trial, damage=None):
    for day in trial.days:
        trial.deliver(day, damage)
        trial.watch(day)
        trial.measure(day)


def _bad_logs(trial, damage):
    trial.copy_prefix()
    for day in range(trial.log.source.start, trial.days.start):  # the schedule goes on through a gap
        trial.night(day)
    _faulty_nights(trial, damage)
    trial.recover()


def _bad_start(trial, damage):
    _faulty_nights(trial, damage)
    trial.recover(fewest=PATIENCE)  # only later days can show which were the broken ones


def _bad_trainer(trial, damage):
    trial.copy_prefix()
    with faults.damaged_trainer(damage):
        _faulty_nights(trial)
    trial.recover()


def _bad_config(trial, damage=None, **settings):
    trial.project.configure(**settings)
    _faulty_nights(trial, damage)
    trial.project.configure(**trial.log.settings)
    trial.recover()


def _other_label(trial, _):
    trial.copy_prefix()
    _bad_config(trial, label={"column": OTHER_LABEL})


def _leak(trial, damage):
    """Make a first model with the column, since a live one would hold it merely for being a new input."""
    for day in range(max(trial.days.start - WINDOW, 0), trial.days.start):
        trial.deliver(day, damage)
    column = LEAK if damage else trial.log.source.outcome
    _bad_config(trial, damage, features={"categorical": [*trial.log.settings["features"]["categorical"], column]})


def _unseen_finding(trial, damage):
    """Show a doubled volume, and deliver the day again with the fault before someone accepts. The volume lasts."""

    def doubled(rows, day):
        return faults.double_volume(rows, trial.log.time, day)

    def both(rows, day):
        return damage(doubled(rows, day), day)

    first = trial.days.start
    trial.copy_prefix()
    trial.deliver(first, doubled)
    trial.night(first)
    trial.deliver(first, both)
    trial.watch(first, accept=True)
    _faulty_nights(trial, both)
    trial.recover(doubled)


def _rollback(trial, damage):
    """Let a bad day go live, by an accept if it takes one, and roll it back. The nights after that are measured."""
    [day] = trial.days
    trial.copy_prefix()
    trial.deliver(day, damage)
    trial.accept(day, trial.watch(day))
    trial.command("rollback")
    trial.command("resume")
    trial.recover()
    trial.result.ratios += trial.result.sound_ratios


def _real_change(trial, change):
    """Accept the first alarm and no other, and measure from the next night on."""
    trial.copy_prefix()
    trial.is_real = True
    for day in trial.days:
        trial.deliver(day, change)
        if trial.accept_change(day, trial.watch(day)):
            trial.result.ratios.clear()
        elif day != trial.days.start:
            trial.measure(day, change)


def _sale(trial, change):
    _real_change(trial, change)
    trial.recover()


def _backfill(trial, change):
    """Run the nights round an accept again. Each version should have the rate of its own day."""
    _real_change(trial, change)
    for day in range(trial.days.start - 2, trial.days.stop):
        if not is_stopped(outcome := trial.watch(day)):
            trial.measure(day, change if day in trial.days else None, outcome.version)
    trial.measure(trial.days[-1], change)


def _lost(trial, rows, day):
    return faults.lose_clicks(rows, LABEL, 0.7, seed=day)


def _stopped(trial, rows, day):
    return faults.stop_clicks(rows, LABEL, trial.segment)


def _slide(trial, rows, day):
    return faults.slide(rows, LABEL, day - trial.days.start + 1, seed=day)


def _bots(trial, rows, day):
    return faults.add_bot_clicks(rows, LABEL, trial.log.time, trial.segment, seed=day)


def _filled(trial, rows, day):
    return faults.fill_after_click(rows, LABEL, LEAK, seed=day)


def _overwritten(trial, rows, day):
    return faults.overwrite_on_clicks(rows, LABEL, trial.segment.column, seed=day)


def _swapped(trial, rows, day):
    return faults.swap_columns(rows, *trial.log.source.pair)


def _other_unit(trial, rows, day):
    return faults.change_unit(rows, trial.log.source.price)


def _halved(trial, rows, day):
    return faults.scale_rate(rows, LABEL, PROBABILITY, 0.5, seed=day)


def _odds_times(factor):
    return lambda trial, rows, day: faults.scale_odds(rows, LABEL, PROBABILITY, factor, trial.segment, day)


def _in_trainer(title, fault, segment=None):
    return Scenario(f"Trainer: {title}", _bad_trainer, fault, segment, days=2)


SCENARIOS = {
    "frozen": Scenario("No fault: the model kept for 4 nights", _frozen, None, "publisher", days=4),
    "frozen-40": Scenario("The same for 40", _frozen, None, "publisher", days=40, shortens=False),
    "lost": Scenario("70% of clicks lost", _bad_logs, _lost),
    "lost-40": Scenario("The same for 40 days", _bad_logs, _lost, days=40, shortens=False),
    "gap": Scenario("The same for a day, after 30 without logs", _bad_logs, _lost, days=1, gap=30),
    "start": Scenario("The same on the first three days", _bad_start, _lost, is_first=True, tolerance=np.inf),
    "slide": Scenario("6% more lost each day, for 14", _bad_logs, _slide, days=14, shortens=False, tolerance=0.3),
    "publisher": Scenario("No clicks on a 4% publisher", _bad_logs, _stopped, "publisher", days=4),
    "publisher-40": Scenario("The same for 40 days", _bad_logs, _stopped, "publisher", days=40, shortens=False),
    "bots": Scenario("150 bot clicks on a 0.3% publisher", _bad_logs, _bots, "small publisher", days=1),
    "leak": Scenario("A column filled on 70% of clicks", _leak, _filled, days=2),
    "outcome": Scenario("`long_view` as an input", _leak, days=2, needs="outcome"),
    "overwritten": Scenario("A column overwritten on half of clicks", _bad_logs, _overwritten, "pair"),
    "swapped": Scenario("Two columns swapped", _bad_logs, _swapped, "pair", days=4),
    "unit": Scenario("A price's unit doubled", _bad_logs, _other_unit, days=4, needs="price"),
    "label": Scenario("`label.column` changed", _other_label, days=2),
    "unseen": Scenario("Volume accepted, an exchange dead", _unseen_finding, _stopped, "exchange"),
    "rollback": Scenario("A bad day rolled back, then resumed", _rollback, _lost, days=1),
    "shuffled": _in_trainer("labels shuffled", lambda _, shard: faults.shuffle_labels(shard), "unusual"),
    "correction": _in_trainer("sampling not corrected", lambda _, shard: faults.lose_correction(shard)),
    "feature": _in_trainer(
        "strongest feature lost", lambda trial, shard: faults.lose_feature(shard, trial.log.strongest), "unusual"
    ),
    "segment": _in_trainer(
        "a large segment off by 2x", lambda trial, shard: faults.double_segment(shard, trial.segment), "exchange"
    ),
    "halved": Scenario("Real: the rate halves", _real_change, _halved, days=4),
    "odds": Scenario("Real: a 4% publisher's odds × 5", _real_change, _odds_times(5), "publisher", days=4),
    "sale": Scenario("Real: odds × 2 in a sale that ends", _sale, _odds_times(2)),
    "backfill": Scenario("Real: a backfill across the halving", _backfill, _halved, days=2),
}


def run(setting):
    names, modes, chosen = subsets(setting, SOURCES, (*MODES, "hours"), SCENARIOS)
    days = {
        (name, fault): span
        for name in names
        for fault in chosen
        if (setting.data or SOURCES[name].positives) and (span := SCENARIOS[fault].days_in(SOURCES[name]))
    }
    if not days:
        yield "None of these logs can have these faults. The real logs need --data."
        return
    nights = {name: _nights(days, name, "nights") for name, _ in days}

    with processes() as pool:
        logs = run_jobs(pool, write_log, {name: (setting, name, count + 1) for name, count in nights.items()})
        healthy = {
            (name, mode): (logs[name], mode, _nights(days, name, mode))
            for mode in modes
            for name in logs
            if _plays(name, mode)
        }
        alarms = run_jobs(pool, run_faultless, healthy)
        # The longest go first, so that both processes finish together.
        trials = {
            (name, mode, fault): (logs[name], mode, fault, alarms[name, mode])
            for name, fault in sorted(days, key=lambda key: -len(days[key]))
            for mode in modes
            if _plays(name, mode, fault)
        }
        cells = run_jobs(pool, _try, trials)

    yield _LEGEND
    for mode in modes:
        played = [name for name in logs if _plays(name, mode)]
        noisy = [f"{sum(map(bool, alarms[name, mode]))} of {len(alarms[name, mode])}" for name in played]
        rows = [(SCENARIOS[fault].title, *(cells.get((name, mode, fault), "") for name in played)) for fault in chosen]
        header = (f"By {mode}", *(SOURCES[name].title for name in played))
        yield table(header, [("No fault: nights with an alarm", *noisy), *(row for row in rows if any(row[1:]))])


def _plays(name, mode, fault=None):
    """Return whether a log, or one of its faults, is played in a mode. Each day by the hour takes 25 runs."""
    return mode != "hours" or (name == _BY_THE_HOUR and fault not in _NOT_BY_THE_HOUR)


def _nights(days, name, mode):
    """Return how many nights of a log a mode's faults need."""
    stops = [span.stop + PATIENCE for (log, fault), span in days.items() if log == name and _plays(name, mode, fault)]
    return min(max([*stops, SOURCES[name].start]), SOURCES[name].days)


def _try(log, mode, name, faultless_alarms):
    """Play one scenario, and return its cell."""
    scenario, started = SCENARIOS[name], time.process_time()
    trial = Trial(log, mode, name, scenario.days_in(log.source), log.segments.get(scenario.segment), faultless_alarms)
    try:
        scenario.play(trial, scenario.fault and partial(scenario.fault, trial))
        cell = (
            _worst(trial.result.ratios, np.inf) if scenario.play is _frozen else _cell(trial.result, scenario.tolerance)
        )
    except Exception:  # one crash shouldn't cost the other scenarios' results
        say(traceback.format_exc())
        cell = "**crashed**"
    shutil.rmtree(trial.project.folder)
    say(f"{log.folder.name} {mode} {name} ({time.process_time() - started:.0f} s): {cell} | {trial.result.alarm}")
    return cell


def _cell(result, tolerance):
    parts = [_worst(result.ratios, tolerance)]
    parts.append(f"{result.noticed[0][0].upper()}{result.noticed[1]}" if result.noticed else "unnoticed")
    if result.lapsed:
        parts.append("lapsed")
    if result.sound_ratios:
        is_late = not result.fresh_from or result.fresh_from > SOUND_NIGHTS
        parts.append(_bold(f"+{result.fresh_from}" if result.fresh_from else f"+>{len(result.sound_ratios)}", is_late))
        if any(abs(ratio - 1) > Scenario.tolerance for ratio in result.sound_ratios[-1]):
            parts.append(f"then {_worst(result.sound_ratios[-1:], Scenario.tolerance)}")
    if result.alarms_after_accept:
        parts.append(_bold(f"{result.alarms_after_accept} more alarm{'s' * (result.alarms_after_accept > 1)}"))
    return " ".join(parts)


def _worst(ratios, tolerance):
    """Format the ratios that are furthest from one, overall and in the segment."""
    if not ratios:
        return "not measured"
    shown = []
    for values, form in zip(np.transpose(ratios), ("{}", "({})"), strict=True):
        if not np.isnan(values).all():
            worst = values[np.nanargmax(np.abs(np.log(values)))]
            shown.append(form.format(_bold(f"{worst:.2f}", abs(worst - 1) > tolerance)))
    return " ".join(shown) or "none live"


def _bold(text, is_bad=True):
    return f"**{text}**" if is_bad else text
