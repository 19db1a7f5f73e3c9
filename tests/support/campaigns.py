"""Small synthetic worlds with known truths: campaigns that come and go, and ads that compete for positions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from tests.support.project import WORLD

LAUNCH_COLUMNS = ["campaign", "creative", "publisher", "device"]
FOLDED = {"training_only": ["device"], "conjunctions": [["campaign", "device"]]}
"""Features that leave a model of `Launches` everything to fold."""
AUCTION_COLUMNS = ["ad", "publisher", "device"]
_PLACES, _GENERATIONS, _ADS, _POSITIONS = 300, 40, 80, 5


def _log(day, random, columns, scores):
    seconds = np.sort(random.integers(0, 86_400, len(scores)))
    rows = pd.DataFrame({name: np.char.add(name[0], levels.astype(str)) for name, levels in columns.items()})
    truth = expit(scores)
    return rows.assign(
        ts=pd.Timestamp(WORLD.date(day)) + pd.to_timedelta(seconds, "s"),
        click=(random.random(len(truth)) < truth).astype(np.int8),
        true_probability=truth,
    )


def _context(fixed, random, rows):
    """Return a publisher and a device for each row, and their effect."""
    publisher, device = random.integers(0, 30, rows), random.integers(0, 3, rows)
    effect = fixed.normal(0, 0.3, 30)[publisher] + fixed.normal(0, 0.2, 3)[device]
    return {"publisher": publisher, "device": device}, effect


@dataclass(frozen=True)
class Launches:
    """300 campaigns run at a time, each for 4 to 16 days, so about a tenth of a day's rows are on new ones."""

    seed: int = 0
    rows_per_day: int = 20_000
    rate: float = 0.08
    novelty: float = 0.0
    """What a campaign's log odds gain on its first day. It halves with each day."""
    lasting: float = 0.0
    """What the campaigns that were launched after the first day gain for good."""
    favouritism: float = 0.0
    """The log of a campaign's traffic rises by this much for each unit of its log odds."""

    def day(self, day):
        """Return a day's rows, with each campaign's `age` in days."""
        fixed, random = np.random.default_rng([self.seed, 0]), np.random.default_rng([self.seed, 1, day])
        lifetime = fixed.integers(4, 17, _PLACES)
        generation, age = np.divmod(day + fixed.integers(0, lifetime), lifetime)
        campaigns = np.arange(_PLACES) + _PLACES * (generation % _GENERATIONS)
        quality = fixed.normal(0, 0.4, _PLACES * _GENERATIONS)[campaigns]
        traffic = np.exp(fixed.normal(0, 0.7, _PLACES * _GENERATIONS)[campaigns] + self.favouritism * quality)
        quality += self.novelty * 0.5**age + self.lasting * (generation > 0)
        place = random.choice(_PLACES, self.rows_per_day, p=traffic / traffic.sum())
        creative = 3 * campaigns[place] + random.integers(0, 3, len(place))
        context, scores = _context(fixed, random, len(place))
        scores += logit(self.rate) + quality[place] + fixed.normal(0, 0.15, 3 * _PLACES * _GENERATIONS)[creative]
        columns = {"campaign": campaigns[place], "creative": creative} | context
        return _log(day, random, columns, scores).assign(age=age[place])


@dataclass(frozen=True)
class Newcomer:
    """Forty campaigns that never change, and then one with three times the usual rate and a twentieth of the rows."""

    seed: int = 0
    spread: float = 0.0
    """The standard deviation of the others' effects, in log odds."""
    rows_per_day: int = 40_000
    rate: float = 0.04
    launch_day: int = 5
    launch_hour: int = 10

    def day(self, day):
        fixed, random = np.random.default_rng([self.seed, 0]), np.random.default_rng([self.seed, 1, day])
        campaign = random.integers(0, 40, self.rows_per_day)
        context, scores = _context(fixed, random, len(campaign))
        scores += logit(self.rate)
        rows = _log(day, random, {"campaign": campaign} | context, scores + fixed.normal(0, self.spread, 40)[campaign])
        launch = pd.Timestamp(WORLD.date(self.launch_day)) + pd.Timedelta(hours=self.launch_hour)
        is_new, truth = (rows.ts >= launch) & (random.random(len(rows)) < 0.05), 3 * expit(scores)
        clicks = (random.random(len(rows)) < truth).astype(np.int8)
        return rows.mask(is_new, rows.assign(campaign="new", true_probability=truth, click=clicks), axis=0)

    def write(self, project, days_after=1):
        """Give a project the logs up to some days after the launch."""
        return write_world(project, self, self.launch_day + days_after, ["campaign", "publisher", "device"])


@dataclass(frozen=True)
class Auctions:
    """80 ads get one of five positions by their quality and their bids, with some luck. The top one is clicked most."""

    seed: int = 0
    rows_per_day: int = 30_000
    sensitivity: float = 0.0
    """The standard deviation of a factor, around 1, by which position matters to each ad."""

    @property
    def quality(self):
        """Each ad's effect in log odds at the middle position, by its name."""
        return pd.Series(np.random.default_rng([self.seed, 2]).normal(0, 0.35, _ADS)).rename(lambda ad: f"a{ad}")

    def day(self, day):
        fixed, random = np.random.default_rng([self.seed, 0]), np.random.default_rng([self.seed, 1, day])
        ad, quality = random.integers(0, _ADS, self.rows_per_day), self.quality.to_numpy()
        rank = (quality + fixed.normal(0, 0.35, _ADS))[ad] + random.normal(0, 0.4, len(ad))
        position = _POSITIONS - 1 - pd.qcut(rank, _POSITIONS, labels=False)
        slope = 0.45 * fixed.normal(1, self.sensitivity, _ADS)
        context, scores = _context(fixed, random, len(ad))
        scores += logit(0.06) + quality[ad] + slope[ad] * (_POSITIONS // 2 - position)
        return _log(day, random, {"ad": ad, "position": position} | context, scores)


def write_world(project, world, days, columns, **features):
    """Give a project some days of a world's logs, with these categorical columns."""
    for day in range(days):
        project.write(day, world.day(day))
    return project.configure(features={"categorical": columns, **features})


def _ad_scores(scorer, world):
    """Return each ad's log odds on one request, which gives no position."""
    context, ads = {"publisher": "p0", "device": "d0", "position": None}, world.quality.index
    return pd.Series(logit(scorer.rank(context, [{"ad": ad} for ad in ads])), ads)


def ad_order(scorer, world):
    """Return the rank correlation between the ads' scores and their true quality."""
    return float(world.quality.corr(_ad_scores(scorer, world), method="spearman"))


def ad_error(scorer, world):
    """Return the standard deviation of the ads' errors in log odds."""
    return float((_ad_scores(scorer, world) - world.quality).std())
