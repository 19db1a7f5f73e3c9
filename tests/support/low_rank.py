"""A model with made-up low-rank terms, and a synthetic feed in which users meet items."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.special import expit

from adcore.features.factors import Factor
from adcore.features.inputs import Input
from adcore.model.low_rank import Embedding, LowRankTerm
from adcore.serving.vectors import make_vectors
from adcore.store.artifact import pack
from adcore.store.records import Description
from tests.support.project import WORLD, Project


def with_random_terms(artifact, rows, *pairs):
    """A version with a term for each pair of categories, in which half of the levels in `rows` have a vector."""

    def embedding(name, rank):
        hashes = model.inputs.encode(Input(name, "category"), pa.array(rows[name])).to_numpy()
        slots = np.unique(hashes % np.uint32(1 << model.weights.bits))[::2].copy()
        return Embedding(slots, random.normal(0, 0.4, (len(slots) + 1, rank)).astype(np.float32))

    model, random = artifact.model(), np.random.default_rng(0)
    terms = tuple(
        LowRankTerm(pair, tuple(embedding(name, 14 - 5 * number) for name in pair), model.weights.bits)
        for number, pair in enumerate(pairs)
    )
    factors = {*model.factors, *(Factor(name, Input(name, "category")) for pair in pairs for name in pair)}
    model = replace(model, factors=tuple(sorted(factors, key=lambda factor: factor.name)), low_rank=terms)
    description = Description(**{name: getattr(artifact.manifest, name) for name in Description.model_fields})
    return pack(model, artifact.posterior(), description, make_vectors(model))


@dataclass(frozen=True)
class Feed:
    """Log odds are an effect each for the user, the item and the position, plus the dot product of two tastes."""

    seed: int = 0
    users: int = 6000
    items: int = 4000
    rows_per_day: int = 100_000
    rank: int = 8
    interaction: float = 1.0
    """The standard deviation of that dot product."""
    intercept: float = -1.0
    skew: float = 0.3
    """The exponent of Zipf's law for users and items."""
    newcomers: float = 0.0
    """The share of the rows whose user is seen on that day only."""

    COLUMNS = ("user", "item", "position")

    def date(self, day):
        return WORLD.date(day)

    @cached_property
    def _traits(self):
        random = np.random.default_rng([self.seed, 0])
        return [random.standard_normal((size, 1 + self.rank)) for size in (self.users, self.items)]

    def day(self, day):
        def draw(size):
            shares = np.arange(1, size + 1) ** -float(self.skew)
            return random.choice(size, rows, p=shares / shares.sum())

        random, rows = np.random.default_rng([self.seed, 1, day]), self.rows_per_day
        user, item, position = draw(self.users), draw(self.items), random.integers(5, size=rows)
        is_new = random.random(rows) < self.newcomers
        of_user, of_item = self._traits[0][user], self._traits[1][item]
        of_user[is_new] = random.standard_normal(self._traits[0].shape)[user[is_new]]
        scores = self.intercept + 0.4 * (of_user[:, 0] + of_item[:, 0]) - 0.1 * position
        truth = expit(scores + self.interaction / np.sqrt(self.rank) * np.vecdot(of_user[:, 1:], of_item[:, 1:]))
        times = np.datetime64(self.date(day), "ms") + random.integers(86_400_000, size=rows).astype("timedelta64[ms]")
        return pa.table(
            {
                "ts": times,
                "user": user + is_new * (day + 1) * self.users,
                "item": item,
                "position": position,
                "click": (random.random(rows) < truth).astype(np.int8),
                "true_probability": truth,
            }
        )


SMALL_FEED = Feed(users=300, items=200, rows_per_day=8000, rank=2, interaction=1.3)


def feed_project(folder, feed=SMALL_FEED, days=5, **settings):
    project = Project(folder).write_days(days, feed)
    project.configure(features={"categorical": list(feed.COLUMNS)}, selection={"low_rank": True})
    return project.configure(**settings)
