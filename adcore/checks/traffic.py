"""Checks on how many rows a day has."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import pdtr

from adcore.checks.hours import describe_run, over_runs
from adcore.days.day import Day
from adcore.logs.calendar import Calendar
from adcore.store.records import Finding

_VOLUME_CHANGE = 1.65
_EMPTY_SHARE = 0.2
_CHANCE = 1e-5
_SIGMAS = 4


def check_traffic(day: Day, baseline: Sequence[Day], calendar: Calendar) -> Iterator[Finding]:
    partial = list(_partial(day, baseline, calendar))
    yield from partial or _volume(day, baseline)
    yield from _duplicates(day, baseline)


def _volume(day: Day, baseline: Sequence[Day]) -> Iterator[Finding]:
    """Against the median, or the same day of last week. Until that is known, any earlier day may be its like."""
    volumes = {past.date: float(day.exposure @ past.hourly_rows) for past in baseline}
    alike = [volume for past, volume in volumes.items() if past.weekday() == day.date.weekday()][-1:]
    usual = [float(np.median(list(volumes.values()))), *(alike or volumes.values())]
    low, high = min(usual) / _VOLUME_CHANGE, max(usual) * _VOLUME_CHANGE
    low, high = low - _SIGMAS * low**0.5, high + _SIGMAS * (high + 1) ** 0.5
    if not low <= day.rows <= high:
        limits = f"the limits are {max(low, 0):,.0f} and {high:,.0f}"
        yield Finding(check="volume", evidence=f"volume: {day.rows:,} rows where {usual[0]:,.0f} are usual; {limits}")


def _partial(day: Day, baseline: Sequence[Day], calendar: Calendar) -> Iterator[Finding]:
    """Hours that are nearly empty, where no earlier day was quiet then or an hour to either side."""
    shares = np.array([past.hourly_rows for past in baseline], float)
    shares = np.pad(shares / shares.sum(axis=1, keepdims=True), [(0, 0), (1, 1)], "edge")
    shares[:, 25:] = shares[:, 24:25]
    rows, exposure = np.array(day.hourly_rows, float), day.exposure
    volume = max(
        day.rows / max(shares[:, 1:-1].mean(axis=0) @ exposure, 1e-9), 0.5 * min(past.rows for past in baseline)
    )
    shifted = np.concatenate([shares[:, :-2], shares[:, 1:-1], shares[:, 2:]])
    expected, observed = volume * over_runs(shifted * exposure).min(axis=0), over_runs(rows)
    empty = (observed < _EMPTY_SHARE * expected) & (pdtr(observed, expected / 2) < _CHANCE)
    if empty.any():
        run = int(np.argmax(np.where(empty, _EMPTY_SHARE * expected - observed, -np.inf)))
        yield Finding(
            check="partial",
            evidence=f"partial day: {observed[run]:,.0f} rows {describe_run(run, day, calendar)}, where earlier "
            f"days predict at least {expected[run]:,.0f}; the limit is {_EMPTY_SHARE:.0%} of that",
        )


def _duplicates(day: Day, baseline: Sequence[Day]) -> Iterator[Finding]:
    def repeats(each: Day) -> tuple[int, int]:
        keyless = each.identical_positives, max(each.positives, 1)
        return (each.duplicates, each.rows + each.duplicates) if each.duplicates else keyless

    usual = max(repeated / among for repeated, among in map(repeats, baseline))
    repeated, among = repeats(day)
    limit = usual + max(0.1, min(usual, (1 - usual) / 2)) + _SIGMAS * (usual / among) ** 0.5
    if repeated / among > limit and repeated >= 10:
        yield Finding(
            check="duplicates",
            evidence=f"duplicates: {repeated / among:.0%} of rows repeat another, where at most {usual:.0%} did "
            f"before; the limit is {limit:.0%}",
        )
