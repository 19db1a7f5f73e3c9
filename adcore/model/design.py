"""The design matrix, stored by column: for each feature and row, a code into the feature's own table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from adcore.compiled import Floats, Integers
from adcore.features.factors import Factor, factor_levels
from adcore.features.levels import Feature, Levels, conjoin
from adcore.memory import kept
from adcore.model.slots import Numbering, SlotSet
from adcore.rows.shard import Shard
from adcore.rows.sums import Rows, Shards


@dataclass
class Block:
    """What stays with one piece of a shard for as long as its rows are being fitted."""

    labels: Floats
    offsets: Floats
    factors: dict[str, Levels]
    day: int
    """Of its first row, as an ordinal."""
    weight: float = 1.0
    codes: dict[Feature, Levels] = field(default_factory=dict)
    exceptions: dict[tuple[Feature, Feature], Integers] = field(default_factory=dict)


@dataclass(frozen=True)
class Column:
    slots: Integers
    hits: Integers
    has_lists: bool
    # What `nesting` and `carrying` have found out about its relation to coarser features.
    refines: dict[Feature, bool] = field(default_factory=dict)
    parents: dict[Feature, Integers] = field(default_factory=dict)
    exceptions: dict[Feature, int] = field(default_factory=dict)


class Design:
    """Rows, with a column laid out for each feature when it is first asked for."""

    def __init__(self, rows: Rows, factors: Sequence[Factor], timezone: str, bits: int) -> None:
        def block(shard: Shard) -> Block:
            shard = shard.slice(0, len(shard))  # a copy, so that columns made on the way don't outlive this
            levels = factor_levels(factors, shard.columns, timezone)
            for factor in factors:  # a shard's own arrays are on disk already
                hashes, starts = levels[factor.name]
                levels[factor.name] = Levels(kept(hashes) if factor.is_derived else hashes, _kept_if_any(starts))
            day = datetime.fromtimestamp(shard.times[0] // 1_000_000, ZoneInfo(timezone)).toordinal()
            return Block(kept(shard.labels.astype(np.float32)), kept(shard.offsets.astype(np.float32)), levels, day)

        self.blocks = rows.map(block)
        self.bits = bits
        self._lists = {factor.name for factor in factors if factor.input.kind == "list"}
        self._columns: dict[Feature, Column] = {}
        self._extended: set[Feature] = set()

    def weigh(self, discount: float) -> None:
        """Each day counts `discount` times as much as the next."""

        def weigh(block: Block) -> None:
            block.weight = discount ** (newest - block.day)

        newest = max(self.blocks.sum(lambda block: [block.day]))
        self.blocks.map(weigh)

    def column(self, feature: Feature) -> Column:
        if feature not in self._columns:
            self._columns[feature] = self._lay_out(feature)
        return self._columns[feature]

    def extend_codes(self, feature: Feature, others: Shards[Block]) -> None:
        """Give one other set of rows these rows' codes. A level that these lack gets the code after the last."""

        def extend(block: Block) -> None:
            hashes, starts = conjoin(block.factors, feature)
            block.codes[feature] = Levels(kept(numbering.codes_or_none(hashes)), _kept_if_any(starts))

        if feature not in self._extended:
            numbering = Numbering(SlotSet.of(self.column(feature).slots, self.bits))
            others.map(extend)
            self._extended.add(feature)

    def keep_only(self, features: Iterable[Feature]) -> None:
        """Free the memory of every other column."""

        def forget(block: Block) -> None:
            for feature in unwanted:
                del block.codes[feature]
            block.exceptions = {pair: rows for pair, rows in block.exceptions.items() if pair[0] not in unwanted}

        unwanted = self._columns.keys() - features
        self._columns = {feature: column for feature, column in self._columns.items() if feature not in unwanted}
        self.blocks.map(forget)

    def _lay_out(self, feature: Feature) -> Column:
        def mark(block: Block, used: SlotSet) -> None:
            used.add(conjoin(block.factors, feature).values)

        def number(block: Block, hits: Integers) -> None:
            hashes, starts = conjoin(block.factors, feature)
            block.codes[feature] = Levels(kept(numbering.codes(hashes, hits)), _kept_if_any(starts))

        bits = self.bits
        numbering = Numbering(self.blocks.accumulate(mark, lambda: SlotSet.empty(bits)))
        hits = self.blocks.accumulate(number, lambda: np.zeros(len(numbering), np.int64))
        return Column(kept(numbering.slots()), kept(hits), not self._lists.isdisjoint(feature))


def _kept_if_any(starts: Integers | None) -> Integers | None:
    return starts if starts is None else kept(starts)
