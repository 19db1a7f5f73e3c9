"""Fitting across a lasting change.

Rows that are unlike today's would pull the model back to how things were. So they get an extra feature while it is
fitted, which absorbs the difference. No request ever has that feature.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from adcore.checks.incidents import COLUMN_CHECKS, Change
from adcore.checks.scope import Scope
from adcore.features.factors import Factor
from adcore.features.hashing import hash_key
from adcore.features.inputs import Input
from adcore.features.levels import Feature
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import first_time


@dataclass(frozen=True)
class ChangeIndicator:
    """The extra feature, which marks the rows of a scope."""

    scope: Scope
    column: str | None
    """One whose effects changed. The rate of the marked rows always may have."""

    @classmethod
    def of(cls, change: Change) -> "ChangeIndicator":
        return cls(change.superseded, change.finding.column if change.finding.check in COLUMN_CHECKS else None)

    @property
    def factor(self) -> Factor:
        name = "\0superseded {} {} {} {} {}".format(*self.scope, self.column)
        return Factor(name, Input(name, "list"))

    def features(self, factors: Sequence[Factor], others: Sequence[Feature]) -> list[Feature]:
        own = self.factor.name
        changed = [each.name for each in factors if each.input.name == self.column and (each.name,) in others]
        return [(own,), *((own, name) for name in changed)]

    def divides(self, shards: Sequence[Shard]) -> bool:
        scope = self.scope
        if scope.stop <= first_time(shards[0]):  # spares a pass for each change of the past
            return False
        return 0 < rows_of(shards).sum(lambda piece: piece.count_where(scope.contains(piece))) < sum(map(len, shards))

    def marked(self, shard: Shard) -> Shard:
        """Return the shard with a list column that has one item in the scope, and none outside it."""
        starts = np.append(0, np.cumsum(self.scope.contains(shard)))
        column = pa.LargeListArray.from_arrays(starts, np.full(starts[-1], hash_key(self.factor.name)[1]))
        return Shard.from_batch(shard.batch.append_column(self.factor.input.encoded_name, column))
