"""Playing a log to adcore night by night, and measuring its live model against that of a run without faults."""

import shutil
from dataclasses import dataclass, field
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np

from adcore.errors import StoreError
from benchmarks.common import say
from benchmarks.drill_logs import PROBABILITY
from benchmarks.faults import inside
from benchmarks.replay import WINDOW, first_alarm, is_stopped, opened, run_hour, run_night
from tests.support.project import Project

LEAK = "landing_page"
SOUND_NIGHTS, PATIENCE = 2, 6
"""The fewest and the most nights that are run after a fault has ended."""


@dataclass
class Result:
    """What a scenario measured. A ratio is a pair: overall, and in the segment. NaN stands for none."""

    ratios: list[tuple[float, float]] = field(default_factory=list)
    noticed: tuple[str, int] | None = None
    """How, and on which night of the fault or, by the hour, in which of its hours."""
    alarm: str = ""
    lapsed: bool = False
    """Whether a fault that had been noticed passed for sound on a later night."""
    sound_ratios: list[tuple[float, float]] = field(default_factory=list)
    """Of the nights after the fault."""
    fresh_from: int | None = None
    """The sound night from which on every night published a fresh model."""
    alarms_after_accept: int = 0


class Run:
    """A project that gets its logs a day at a time."""

    def __init__(self, log, mode, name):
        self.log, self.mode, self.by_hour = log, mode, {}
        self.project = Project(self.folder(name)).configure(**log.settings)
        (self.project.folder / "logs").mkdir(exist_ok=True)

    def folder(self, name):
        return self.log.folder / f"{self.mode}-{name}"

    def deliver(self, day, damage=None):
        """Put a day's log in place. A healthy one is linked, so that a copy of the project finds it in its cache."""
        path = self.project.folder / "logs" / self.log.file(day).name
        path.unlink(missing_ok=True)
        if damage:
            damage(self.log.rows(day), day).to_parquet(path, index=False)
        else:
            path.symlink_to(self.log.file(day))

    def night(self, day, accept=False):
        """Run a day's night. By the hour, its updates come first, from the last healthy day on."""
        if self.mode == "hours" and day >= self.log.source.start - 1 and day not in self.by_hour:
            requests, self.by_hour[day] = self.requests(day), []
            for hour in range(1, 25):
                self.after_update(day, hour, run_hour(self.project, self.log.dates[day], hour))
                self.by_hour[day].append(self.predictions(requests))
        # Updates get one full night once the window has filled, or they would all stem from a single day.
        return run_night(self.project, self.log.dates[day], self.mode == "updates" and day != WINDOW, accept)

    def after_update(self, day, hour, outcome):
        if alarm := first_alarm(outcome):
            say(f"{self.log.folder.name} without a fault, {self.log.dates[day]} {hour}:00: {alarm}")

    def served(self, day):
        """Return the predictions of the live model after each of a day's updates, if it had any, and as it is now."""
        return np.array([*self.by_hour.get(day, []), self.predictions(self.requests(day))])

    def requests(self, day):
        """Return the next day's healthy rows, without what is known only after a click. The last day stands in."""
        rows = self.log.rows(min(day + 1, len(self.log.dates) - 1)).assign(**{LEAK: None})
        return rows.assign(**{self.log.source.outcome: 0}) if self.log.source.outcome else rows

    def predictions(self, requests, version=None):
        try:
            return self.project.scorer(version).score_batch(requests)
        except StoreError:  # nothing is live
            return np.full(len(requests), np.nan)

    def faultless_file(self, day):
        return self.folder("faultless") / f"predictions-{day}.npy"


def run_faultless(log, mode, nights):
    """Run the healthy log, keeping its predictions and a copy from before the faults. Return each night's alarms."""
    run, alarms = Run(log, mode, "faultless"), []
    for day in range(nights):
        run.deliver(day)
        alarms.append(_alarms(outcome := run.night(day)))
        if alarms[-1]:
            say(f"{log.folder.name} {mode} without a fault, {log.dates[day]}: {first_alarm(outcome)}")
        if day == log.source.start - 1:
            shutil.copytree(run.project.folder, run.folder("prefix"), True, shutil.ignore_patterns("predictions-*"))
        np.save(run.faultless_file(day), run.served(day))
    return alarms


def _alarms(outcome):
    """Return what a night raised, in a form that two runs can compare."""
    return {(each.check, each.column) for each in opened(outcome)} | (
        {outcome.status} if is_stopped(outcome) else set()
    )


class Trial(Run):
    """A run with a fault on these days."""

    def __init__(self, log, mode, name, days, segment, faultless_alarms):
        super().__init__(log, mode, name)
        self.days, self.segment, self.result = days, segment, Result()
        self._faultless_alarms, self._incidents, self._has_accepted = faultless_alarms, set(), False
        self.is_real = False

    def copy_prefix(self):
        shutil.copytree(self.folder("prefix"), self.project.folder, symlinks=True, dirs_exist_ok=True)

    def alarms(self, day, outcome):
        """Return what a night raised and the faultless run's didn't, so that false alarms earn no credit."""
        return _alarms(outcome) - self._faultless_alarms[day]

    def watch(self, day, accept=False):
        """Run a night, and note whether it noticed anything."""
        return self._note(day, self.night(day, accept), day - self.days.start + 1)

    def after_update(self, day, hour, outcome):
        if day in self.days:
            self._note(day, outcome, 24 * (day - self.days.start) + hour, is_night=False)
            if self.is_real:
                self.accept_change(day, outcome, hour)

    def _note(self, day, outcome, count, is_night=True):
        """Note whether a run noticed anything, and return its outcome. It is the fault's `count`-th night or hour."""
        alarms, result = self.alarms(day, outcome), self.result
        self._incidents |= {each.id for each in opened(outcome) if (each.check, each.column) in alarms}
        if self._has_accepted:
            result.alarms_after_accept += bool(alarms)
        elif result.noticed:
            is_open = any(each.is_open and each.id in self._incidents for each in outcome.incidents)
            result.lapsed |= is_night and day in self.days and not (is_open or is_stopped(outcome))
        elif self._incidents or (alarms and day in self.days):  # holding a sound night isn't noticing
            how = outcome.status if outcome.status in alarms and day in self.days else "incident"
            result.noticed = how, count * (24 if is_night and self.mode == "hours" else 1)
            result.alarm = first_alarm(outcome)
        return outcome

    def accept(self, day, outcome, hour=None):
        """Accept once: the hold if there is one, or else a new incident, by preference on the segment's column."""
        if is_stopped(outcome):
            run_hour(self.project, self.log.dates[day], hour, accept=True) if hour else self.night(day, accept=True)
        elif incidents := opened(outcome):
            column = self.segment and self.segment.column
            self.command("accept", max(incidents, key=lambda each: each.column == column).id)

    def accept_change(self, day, outcome, hour=None):
        """Accept a real change if this is its first alarm, and return whether it was."""
        if self._has_accepted or not self.alarms(day, outcome):
            return False
        self.accept(day, outcome, hour)
        self._has_accepted = True
        return True

    def command(self, *arguments):
        if (ran := self.project.command(*arguments)).exit_code:
            raise RuntimeError(f"adcore {arguments[0]}: {ran.output}")

    def ratio(self, day, change=None, version=None):
        """Return the mean prediction over the faultless run's, which is first scaled by any real change.

        By the hour, it is the ratio of the day's worst hour.
        """
        requests = self.requests(day)
        ours = self.predictions(requests, version)[None] if version else self.served(day)
        faultless = np.load(self.faultless_file(day))[-len(ours) :]
        before, after = requests[PROBABILITY], (change(requests, day) if change else requests)[PROBABILITY]

        def within(mask):
            if not before[mask].sum():
                return np.nan
            ratios = ours[:, mask].sum(axis=1) / faultless[:, mask].sum(axis=1) * before[mask].sum() / after[mask].sum()
            return float(ratios[np.argmax(np.abs(np.log(ratios)))])

        return within(inside(requests, None)), within(inside(requests, self.segment)) if self.segment else np.nan

    def measure(self, day, change=None, version=None):
        self.result.ratios.append(self.ratio(day, change, version))

    def recover(self, damage=None, fewest=SOUND_NIGHTS):
        """Run sound nights until fresh models flow. `damage` is what stays changed."""
        result = self.result
        for day in range(self.days.stop, min(self.days.stop + PATIENCE, len(self._faultless_alarms))):
            self.deliver(day, damage)
            outcome = self.watch(day)
            result.sound_ratios.append(self.ratio(day))
            nights = len(result.sound_ratios)
            result.fresh_from = (result.fresh_from or nights) if self._is_fresh(day, outcome) else None
            if result.fresh_from and nights >= fewest:
                break

    def _is_fresh(self, day, outcome):
        """Return whether the night published a model that has learned from its own day."""
        if outcome.status != "published":
            return False
        newest = self.project.scorer().manifest.trained_until - timedelta(seconds=1)
        return newest.astimezone(ZoneInfo(self.project.config.logs.timezone)).date() >= self.log.dates[day]
