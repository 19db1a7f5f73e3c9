"""Lasting changes that a user has accepted.

Rows from before one would pull the model back to how things were. So they get an extra feature while it is
fitted, which absorbs the difference. No request ever has that feature.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from adcore.checks.records import DayRecord
from adcore.days.day import Day
from adcore.features.factors import Factor
from adcore.features.hashing import hash_key
from adcore.features.inputs import Input
from adcore.features.levels import Feature
from adcore.rows.cuts import rows_before
from adcore.rows.shard import Shard

_VOLUME = ("volume", "partial", "duplicates")
_SEEN_BY_GATE = ("calibration", "segment", "constant")


@dataclass(frozen=True)
class Change:
    start: int
    columns: tuple[str, ...]
    """Those whose effects changed. The overall rate always may have."""
    only_volume: bool = False
    """Whether it was seen just in the number of rows."""

    @property
    def factor(self) -> Factor:
        name = f"\0before {self.start}"
        return Factor(name, Input(name, "list"))

    def features(self, others: Sequence[Feature]) -> list[Feature]:
        own = self.factor.name
        return [(own,), *((own, name) for name in self.columns if (name,) in others)]

    def divides(self, shards: Sequence[Shard]) -> bool:
        return 0 < sum(rows_before(shard, self.start) for shard in shards) < sum(map(len, shards))

    def marked(self, shard: Shard) -> Shard:
        """With a list that has one item before the change, and none after."""
        before = int(np.searchsorted(shard.times, self.start))
        items = np.full(before, hash_key(self.factor.name)[1])
        column = pa.LargeListArray.from_arrays(np.minimum(np.arange(len(shard) + 1), before), items)
        return Shard.holding(shard.batch.append_column(self.factor.input.key, column))


def accepted_changes(records: Mapping[date, DayRecord], days: Sequence[Day]) -> list[Change]:
    """What the gate found counts from the next night on: the version that was accepted is as it was."""
    changes = []
    for day in days:
        findings = records[day.date].accepted_changes(day)
        if findings := [each for each in findings if each.check not in _SEEN_BY_GATE or day is not days[-1]]:
            columns = tuple(sorted({each.column for each in findings if each.column}))
            changes.append(Change(day.start, columns, all(each.check in _VOLUME for each in findings)))
    return changes
