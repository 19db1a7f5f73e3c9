"""A seeded ad exchange. Every day is a function of the settings and the day's number alone."""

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

# Each chain runs from a factor to the ones it determines: (name, levels, spread of its effects).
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
_SIZES = {name: size for chain in _CHAINS for name, size, _ in chain}
_SPREADS = {name: spread for chain in _CHAINS for name, _, spread in chain}
_GENERATIONS = 32
_SHORT_LIVED = ("campaign", "creative")
_TAGS = 60

FACTORS = tuple(_SIZES)
FIRST_DAY = date(2026, 3, 2)


@dataclass(frozen=True)
class Exchange:
    """The defaults are the reference workload of the benchmarks."""

    seed: int = 0
    rows_per_day: int = 250_000
    click_rate: float = 0.13
    pairs: int = 6
    triples: int = 0
    interaction: float = 0.4
    """The spread of a planted conjunction's effects, in log odds."""
    zipf: float = 1.0
    heavy_tails: bool = False
    drift: float = 0.0
    """A day's random step in every factor's effects, as a share of their spread."""
    low_rank: float = 0.0
    """The spread of a rank-four interaction between sites and campaigns."""
    numbers: bool = False
    """Adds `floor_price` and `viewability`, with smooth effects."""
    tags: bool = False
    """Adds the list column `tags`."""
    seasons: bool = False
    """Busy evenings, quiet weekends and 1% growth a day, with click rates that follow the clock."""

    @cached_property
    def planted(self) -> tuple[Feature, ...]:
        """No two share the same pair of hierarchies, where one could stand in for the other."""
        random = self._random("planted")
        chains = [[name for name, size, spread in chain if spread and size <= 250] for chain in _CHAINS]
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
        return FIRST_DAY + timedelta(days=day)

    def day(self, day: int) -> pa.Table:
        """One day's log, with the `true_probability` of each row's `click`."""
        rows = self.rows_per_day
        if self.seasons:
            rows = round(rows * 1.01**day * (0.7 if self.date(day).weekday() >= 5 else 1.0))
        columns, scores = self._requests(day, rows)
        truth = expit(self._intercept + scores)
        clicks = self._random("clicks", day).random(rows) < truth
        return pa.table(columns | {"click": clicks.astype(np.int8), "true_probability": truth})

    def write_day(self, folder: Path, day: int) -> Path:
        path = folder / f"date={self.date(day)}" / "part-0.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(self.day(day), path, row_group_size=125_000)
        return path

    def _requests(self, day: int, rows: int) -> tuple[dict[str, pa.Array], Floats]:
        random = self._random("requests", day)
        codes = self._codes(day, rows, random)
        scores = np.zeros(rows)
        for name in FACTORS:
            scores += self._effects(name, day)[codes[name]]
        for feature in self.planted:
            effects = self._draw(" ".join(feature), *(_SIZES[name] for name in feature))
            scores += self.interaction * effects[tuple(codes[name] for name in feature)]
        if self.low_rank:
            sites = self._draw("site traits", _SIZES["site"], 4)[codes["site"]]
            ads = self._draw("campaign traits", _SIZES["campaign"] * _GENERATIONS, 4)[codes["campaign"]]
            scores += self.low_rank / 2 * (sites * ads).sum(axis=1)

        days = random.random(rows)
        if self.seasons:
            days += 0.6 * np.sin(2 * np.pi * days) / (2 * np.pi)
            scores += 0.2 * np.sin(2 * np.pi * days) + 0.1 * (self.date(day).weekday() >= 5)
        times = np.datetime64(self.date(day), "ms") + (days * 86_400_000).astype("timedelta64[ms]")
        columns = {"ts": pa.array(times), "request_id": _named(f"r{day}", np.arange(rows))}
        for name in FACTORS:
            columns[name] = _named(name[:3], np.arange(_level_count(name))).take(codes[name])
        if self.numbers:
            price, viewability = np.round(random.lognormal(0, 1, rows) + 0.01, 2), random.beta(2, 2, rows)
            scores += 0.35 * np.log(price) + 0.5 * np.sin(5 * viewability)
            columns |= {"floor_price": pa.array(price), "viewability": pa.array(viewability)}
        if self.tags:
            held = random.random((rows, _TAGS)) < 0.5 / np.arange(1, _TAGS + 1)
            scores += 0.3 * held @ self._draw("tags", _TAGS)
            starts = np.concatenate([[0], np.cumsum(held.sum(axis=1))])
            columns["tags"] = pc.binary_join(pa.ListArray.from_arrays(starts, _named("t", held.nonzero()[1])), ",")
        return columns, scores

    def _codes(self, day: int, rows: int, random: np.random.Generator) -> dict[str, Integers]:
        codes: dict[str, Integers] = {}
        for chain in _CHAINS:
            child, size, _ = chain[0]
            codes[child] = self._zipf(size, rows, random)
            for parent, parent_size, _ in chain[1:]:
                parents = self._zipf(parent_size, size, self._random(f"parent {child}"))
                codes[parent] = parents[codes[child]]
                child, size = parent, parent_size
        # A campaign that ends is followed by a new one, with new creatives, from the same advertiser.
        lives = self._random("lifetimes")
        lifetime = lives.integers(10, 60, _SIZES["campaign"])
        generation = ((day + lives.integers(0, lifetime)) // lifetime % _GENERATIONS)[codes["campaign"]]
        return codes | {name: codes[name] + generation * _SIZES[name] for name in _SHORT_LIVED}

    def _zipf(self, levels: int, draws: int, random: np.random.Generator) -> Integers:
        shares = np.cumsum(np.arange(1, levels + 1) ** -float(self.zipf))
        return np.asarray(np.searchsorted(shares, random.random(draws) * shares[-1]))

    def _effects(self, name: str, day: int) -> Floats:
        effects = self._draw(name, _level_count(name))
        for step in range(day if self.drift else 0):
            effects = np.sqrt(1 - self.drift**2) * effects + self.drift * self._draw(f"{name} {step}", len(effects))
        return _SPREADS[name] * effects

    def _draw(self, purpose: str, *shape: int) -> Floats:
        random = self._random(purpose)
        return random.standard_t(3, shape) / np.sqrt(3) if self.heavy_tails else random.standard_normal(shape)

    @cached_property
    def _intercept(self) -> float:
        _, scores = self._requests(0, 50_000)
        return float(brentq(lambda shift: expit(shift + scores).mean() - self.click_rate, -30, 30))

    def _random(self, purpose: str, day: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, crc32(purpose.encode()), day])


def _level_count(name: str) -> int:
    return _SIZES[name] * (_GENERATIONS if name in _SHORT_LIVED else 1)


def _named(prefix: str, numbers: Integers) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "-")
