"""The indicator feature that lets a model be fitted across an accepted change.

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
    """A training-only feature that marks the rows that a change has superseded."""

    scope: Scope
    column: str | None
    """The column whose effects changed, if any. The marked rows' overall rate may always differ."""

    @classmethod
    def of(cls, change: Change) -> "ChangeIndicator":
        """Return the indicator of the rows that a change has superseded."""
        return cls(change.superseded, change.finding.column if change.finding.check in COLUMN_CHECKS else None)

    @property
    def factor(self) -> Factor:
        """The indicator's factor, with a name that no log column can have."""
        name = "\0superseded {} {} {} {} {}".format(*self.scope, self.column)
        return Factor(name, Input(name, "list"))

    def features(self, factors: Sequence[Factor], model_features: Sequence[Feature]) -> list[Feature]:
        """Return the features to add: the indicator, and its conjunction with each factor of the changed column.

        Only factors that are features in `model_features` are crossed.
        """
        own = self.factor.name
        changed = [
            factor.name for factor in factors if factor.input.name == self.column and (factor.name,) in model_features
        ]
        return [(own,), *((own, name) for name in changed)]

    def divides(self, shards: Sequence[Shard]) -> bool:
        """Return whether some of the shards' rows are in the indicator's scope, and some aren't."""
        scope = self.scope
        if scope.stop <= first_time(shards[0]):  # spares a pass for each change of the past
            return False
        return 0 < rows_of(shards).sum(lambda piece: piece.count_where(scope.contains(piece))) < sum(map(len, shards))

    def marked(self, shard: Shard) -> Shard:
        """Return the shard with the indicator's list column, which has one item in the scope and none outside."""
        starts = np.append(0, np.cumsum(self.scope.contains(shard)))
        column = pa.LargeListArray.from_arrays(starts, np.full(starts[-1], hash_key(self.factor.name)[1]))
        return Shard.from_batch(shard.batch.append_column(self.factor.input.encoded_name, column))
