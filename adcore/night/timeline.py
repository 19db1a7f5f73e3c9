"""Timelines, which say which version scores the rows of each moment."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from adcore.compiled import Floats
from adcore.config.schema import Config
from adcore.days.day import Day
from adcore.evaluation.predictions import Predictor
from adcore.features.inputs import Input
from adcore.logs.calendar import DAY, MICROSECOND, Calendar, instant
from adcore.night.schedule import instant_at
from adcore.rows.shard import Shard
from adcore.store.pointer import unbroken_history
from adcore.store.records import LogTime, Manifest
from adcore.store.store import Store


@dataclass(frozen=True)
class Timeline:
    """A store's versions, each of which scores the rows from its instant until the next one's."""

    store: Store
    starts: Mapping[int, str | None]
    """The version that takes over at each instant. None stands for a time without a version."""

    def version_at(self, time: int) -> str | None:
        """Return the version that scores the rows of an instant, if any does."""
        instants = sorted(self.starts)
        return self.starts[instants[index - 1]] if (index := bisect_right(instants, time)) else None

    def spans(self, start: int, stop: int) -> list[tuple[int, int, str]]:
        """Return the start, the stop and the version of each span between two instants that has a version."""
        cuts = [start, *sorted(time for time in self.starts if start < time < stop)]
        spans = zip(cuts, [*cuts[1:], stop], map(self.version_at, cuts), strict=True)
        return [(first, end, version) for first, end, version in spans if version]

    def versions(self, start: int, stop: int) -> list[str]:
        """Return the versions that score rows between two instants, in order."""
        return list(dict.fromkeys(version for *_, version in self.spans(start, stop)))

    def inputs(self, start: int, stop: int) -> list[Input]:
        """Return the inputs that the factors of the versions between two instants read."""
        manifests = filter(None, map(self.store.manifest, self.versions(start, stop)))
        return [Input(each.name, each.kind, each.separator) for manifest in manifests for each in manifest.used_inputs]

    def predictor(self, day: Day) -> Predictor:
        """Return a predictor that scores each of a day's rows with its version, and gives NaN where there is none."""
        models = {version: self.store.artifact(version).model() for version in self.versions(day.start, day.stop)}
        spans = self.spans(day.start, day.stop)

        def score(piece: Shard) -> Floats:
            scores = np.full(piece.stored_rows, np.nan)
            for *span, version in spans:
                first, end = np.searchsorted(piece.times, span).tolist()
                if first < end:
                    columns = {name: column[first:end] for name, column in piece.columns.items()}
                    scores[first:end] = models[version].scores(columns, end - first)
            return scores

        return score


@dataclass(frozen=True)
class ServedVersions:
    """The versions that were live over some time, as far as the store knows, and the fallbacks for the rest."""

    live: Timeline
    fallbacks: Timeline

    @classmethod
    def of(cls, config: Config, start: int, stop: int) -> "ServedVersions":
        """Read the versions of the config's label that can score the rows between two instants."""
        store = Store.of(config)

        @cache
        def usable(version: str) -> Manifest | None:
            manifest = store.manifest(version)
            return manifest if manifest and manifest.meaning == config.label.meaning else None

        return cls(_live_timeline(store, usable, start, stop), _fallbacks(config, store, usable, start, stop))

    @property
    def timeline(self) -> Timeline:
        """The live version for each instant, or else its fallback."""
        instants = {*self.live.starts, *self.fallbacks.starts}
        return Timeline(
            self.live.store, {time: self.live.version_at(time) or self.fallbacks.version_at(time) for time in instants}
        )

    def has_fallbacks(self, day: Day) -> bool:
        """Return whether a fallback scores any of a day's time."""
        return any(not self.live.version_at(first) for first, *_ in self.timeline.spans(day.start, day.stop))


def _live_timeline(store: Store, usable: Callable[[str], Manifest | None], start: int, stop: int) -> Timeline:
    """Return the pointer's history between two instants, without versions that are gone or had seen later rows."""
    moves = Timeline(store, {instant(move.at): move.version for move in unbroken_history(store)})
    starts: dict[int, str | None] = {}
    for first, _, version in moves.spans(start, stop):
        starts[first] = version if (manifest := usable(version)) and manifest.cutoff <= first else None
    return Timeline(store, starts)


def _fallbacks(
    config: Config, store: Store, usable: Callable[[str], Manifest | None], start: int, stop: int
) -> Timeline:
    """Return, for each instant, the latest version that passed, wasn't rolled back, and hadn't seen its rows.

    A run has seen all the rows up to its log time, even those whose windows were still open: no bidder could have had
    its version for them. Only the first version also takes those rows, since no other can.
    """
    calendar, starts, earliest = Calendar(config.logs.timezone), dict[int, str | None](), None
    after = LogTime(calendar.day_of(stop + config.label.window // MICROSECOND) + DAY, 0)
    for version in store.candidates_before(after):
        if store.has_passed(version) and (manifest := usable(version)):
            read_until = max(instant_at(calendar, LogTime.of(version)), manifest.cutoff)
            if starts.setdefault(read_until, version) == version:
                earliest = manifest
            if read_until <= start:
                break
    return Timeline(store, starts | ({earliest.cutoff: earliest.version} if earliest else {}))
