"""A seeded, simulated ad exchange. Every day is a function of the settings and the day's number alone.

A row's true log odds are an intercept, plus an effect for each factor's level, plus an effect for each planted
conjunction's level, plus any optional terms. A planted conjunction is one that selection ought to find.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import combinations
from pathlib import Path
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.optimize import brentq
from scipy.special import expit

from adcore.compiled import Floats, Integers
from adcore.features.levels import Feature

_CHAINS = (
    (("creative", 4000, 0.15), ("campaign", 800, 0.25), ("advertiser", 120, 0.3), ("industry", 14, 0.15)),
    (("placement", 20_000, 0.2), ("site", 3000, 0.25), ("publisher", 250, 0.25), ("exchange", 6, 0.1)),
    (("city", 2500, 0.1), ("region", 150, 0.1), ("country", 20, 0.15)),
    (("device_model", 900, 0.1), ("os", 12, 0.15), ("device_type", 3, 0.2)),
    (("browser_version", 200, 0.0), ("browser", 9, 0.1)),
    (("ad_size", 15, 0.2),),
    (("position", 5, 0.3),),
    (("age_band", 7, 0.1),),
    (("gender", 3, 0.05),),
    (("segment", 60, 0.2),),
    (("language", 25, 0.1),),
    (("connection", 4, 0.05),),
    (("carrier", 80, 0.0),),
    (("data_centre", 8, 0.0),),
    (("test_group", 10, 0.0),),
    (("referrer", 10_000, 0.0),),
)
"""Hierarchies in which each factor determines the next, as (name, levels, standard deviation of its effects)."""
_SIZES = {name: size for chain in _CHAINS for name, size, _ in chain}
_EFFECT_STDS = {name: std for chain in _CHAINS for name, _, std in chain}
_GENERATIONS = 32
"""How many campaigns follow one another in the same place, before their ids are used again."""
_SHORT_LIVED = ("campaign", "creative")
_TAGS = 60

FACTORS = tuple(_SIZES)
FIRST_DAY = date(2026, 3, 2)


@dataclass(frozen=True)
class Exchange:
    """A generator of click logs whose true probabilities are known. The defaults are the benchmarks' workload."""

    seed: int = 0
    rows_per_day: int = 250_000
    click_rate: float = 0.13
    pairs: int = 6
    triples: int = 0
    interaction: float = 0.4
    """The standard deviation of a planted conjunction's effects, in log odds."""
    zipf: float = 1.0
    heavy_tails: bool = False
    drift: float = 0.0
    """A day's random step in every factor's effects, as a share of their standard deviation."""
    low_rank: float = 0.0
    """The standard deviation of a rank-four interaction between sites and campaigns."""
    numbers: bool = False
    """Adds `floor_price` and `viewability`, with smooth effects."""
    tags: bool = False
    """Adds the list column `tags`."""
    seasons: bool = False
    """Busy evenings, quiet weekends and 1% growth a day, with click rates that follow the clock."""

    @cached_property
    def planted(self) -> tuple[Feature, ...]:
        """The conjunctions that truly affect clicks.

        No two share the same pair of hierarchies, where one could stand in for the other.
        """
        random = self._random("planted")
        chains = [[name for name, size, std in chain if std and size <= 250] for chain in _CHAINS]
        chains = [chain for chain in chains if chain]
        planted: list[Feature] = []
        taken: set[tuple[int, int]] = set()
        while len(planted) < self.triples + self.pairs:
            members = 3 if len(planted) < self.triples else 2
            chosen = sorted(random.choice(len(chains), members, replace=False).tolist())
            feature = tuple(sorted(str(random.choice(chains[index])) for index in chosen))
            links = set(combinations(chosen, 2))
            if not links & taken and np.prod([_SIZES[name] for name in feature]) <= 20_000:
                taken |= links
                planted.append(feature)
        return tuple(planted)

    def date(self, day: int) -> date:
        """Return the date of a day's number, counted from 0 at FIRST_DAY."""
        return FIRST_DAY + timedelta(days=day)

    def day(self, day: int) -> pa.Table:
        """Generate one day's log, with the `true_probability` of each row's `click`."""
        rows = self.rows_per_day
        if self.seasons:
            rows = round(rows * 1.01**day * (0.7 if self.date(day).weekday() >= 5 else 1.0))
        columns, scores = self._requests(day, rows)
        truth = expit(self._intercept + scores)
        clicks = self._random("clicks", day).random(rows) < truth
        return pa.table(columns | {"click": clicks.astype(np.int8), "true_probability": truth})

    def write_day(self, folder: Path, day: int) -> Path:
        """Write one day's log as Parquet in a `date=` partition of a folder, and return the file's path."""
        path = folder / f"date={self.date(day)}" / "part-0.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(self.day(day), path, row_group_size=125_000)
        return path

    def _requests(self, day: int, rows: int) -> tuple[dict[str, pa.Array], Floats]:
        """Generate a day's request columns, and each row's true log odds without the intercept."""
        random = self._random("requests", day)
        levels = self._draw_levels(day, rows, random)
        scores = np.zeros(rows)
        for name in FACTORS:
            scores += self._effects(name, day)[levels[name]]
        for feature in self.planted:
            effects = self._unit_effects(" ".join(feature), *(_SIZES[name] for name in feature))
            scores += self.interaction * effects[tuple(levels[name] for name in feature)]
        if self.low_rank:
            sites = self._unit_effects("site traits", _SIZES["site"], 4)[levels["site"]]
            ads = self._unit_effects("campaign traits", _SIZES["campaign"] * _GENERATIONS, 4)[levels["campaign"]]
            scores += self.low_rank / 2 * (sites * ads).sum(axis=1)

        day_fractions = random.random(rows)
        if self.seasons:
            day_fractions += 0.6 * np.sin(2 * np.pi * day_fractions) / (2 * np.pi)
            scores += 0.2 * np.sin(2 * np.pi * day_fractions) + 0.1 * (self.date(day).weekday() >= 5)
        times = np.datetime64(self.date(day), "ms") + (day_fractions * 86_400_000).astype("timedelta64[ms]")
        columns = {"ts": pa.array(times), "request_id": _level_names(f"r{day}", np.arange(rows))}
        for name in FACTORS:
            columns[name] = _level_names(name[:3], np.arange(_level_count(name))).take(levels[name])
        if self.numbers:
            price, viewability = np.round(random.lognormal(0, 1, rows) + 0.01, 2), random.beta(2, 2, rows)
            scores += 0.35 * np.log(price) + 0.5 * np.sin(5 * viewability)
            columns |= {"floor_price": pa.array(price), "viewability": pa.array(viewability)}
        if self.tags:
            has_tag = random.random((rows, _TAGS)) < 0.5 / np.arange(1, _TAGS + 1)
            scores += 0.3 * has_tag @ self._unit_effects("tags", _TAGS)
            starts = np.concatenate([[0], np.cumsum(has_tag.sum(axis=1))])
            columns["tags"] = pc.binary_join(
                pa.ListArray.from_arrays(starts, _level_names("t", has_tag.nonzero()[1])), ","
            )
        return columns, scores

    def _draw_levels(self, day: int, rows: int, random: np.random.Generator) -> dict[str, Integers]:
        """Draw each row's level of each factor, as an index, in keeping with the hierarchies."""
        levels: dict[str, Integers] = {}
        for chain in _CHAINS:
            child, size, _ = chain[0]
            levels[child] = self._draw_zipf(size, rows, random)
            for parent, parent_size, _ in chain[1:]:
                parents = self._draw_zipf(parent_size, size, self._random(f"parent {child}"))
                levels[parent] = parents[levels[child]]
                child, size = parent, parent_size
        # A campaign that ends is followed by a new one, with new creatives, from the same advertiser.
        lives = self._random("lifetimes")
        lifetime = lives.integers(10, 60, _SIZES["campaign"])
        generation = ((day + lives.integers(0, lifetime)) // lifetime % _GENERATIONS)[levels["campaign"]]
        return levels | {name: levels[name] + generation * _SIZES[name] for name in _SHORT_LIVED}

    def _draw_zipf(self, levels: int, draws: int, random: np.random.Generator) -> Integers:
        """Draw level indices whose frequencies follow Zipf's law, with level 0 the most common."""
        shares = np.cumsum(np.arange(1, levels + 1) ** -float(self.zipf))
        return np.asarray(np.searchsorted(shares, random.random(draws) * shares[-1]))

    def _effects(self, name: str, day: int) -> Floats:
        """Return the effect in log odds of each of a factor's levels on a day, after any drift."""
        effects = self._unit_effects(name, _level_count(name))
        for step in range(day if self.drift else 0):
            effects = np.sqrt(1 - self.drift**2) * effects + self.drift * self._unit_effects(
                f"{name} {step}", len(effects)
            )
        return _EFFECT_STDS[name] * effects

    def _unit_effects(self, purpose: str, *shape: int) -> Floats:
        """Return random effects of mean 0 and variance 1, which are the same whenever `purpose` is."""
        random = self._random(purpose)
        return random.standard_t(3, shape) / np.sqrt(3) if self.heavy_tails else random.standard_normal(shape)

    @cached_property
    def _intercept(self) -> float:
        """The intercept that makes the first day's mean probability equal `click_rate`."""
        _, scores = self._requests(0, 50_000)
        return float(brentq(lambda shift: expit(shift + scores).mean() - self.click_rate, -30, 30))

    def _random(self, purpose: str, day: int = 0) -> np.random.Generator:
        """Return a new random generator, seeded by the exchange's seed, a purpose and a day."""
        return np.random.default_rng([self.seed, crc32(purpose.encode()), day])


def _level_count(name: str) -> int:
    """Return how many levels a factor can have, over all generations of campaigns."""
    return _SIZES[name] * (_GENERATIONS if name in _SHORT_LIVED else 1)


def _level_names(prefix: str, numbers: Integers) -> pa.Array:
    """Return the text "<prefix>-<number>" for each number."""
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "-")
