"""The design matrix, stored by column: for each feature and row, a code into the feature's own table."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from adcore.compiled import Floats, Integers
from adcore.features.factors import Factor, TimePart, bucket_factors, factor_levels
from adcore.features.inputs import Input, Inputs
from adcore.features.levels import Feature, Levels, conjoin, scatter
from adcore.fitting.slots import SlotIndex, SlotSet
from adcore.memory import spill_if_needed
from adcore.rows.counts import Sampler
from adcore.rows.map_reduce import Shards
from adcore.rows.shard import Rows, Shard

_SLOTS_IN_A_PASS = 1 << 27


@dataclass
class Block:
    """What stays with one piece of a shard for as long as its rows are being fitted."""

    labels: Floats
    offsets: Floats
    counts: Integers | None
    """Each stored row's sample weight. None when all are 1."""
    sampler: Sampler
    factors: dict[str, Levels]
    day: int
    """Of its first row, as an ordinal."""
    weight: float = 1.0
    codes: dict[Feature, Levels] = field(default_factory=dict)
    exceptions: dict[tuple[Feature, Feature], Integers] = field(default_factory=dict)

    def times_counts(self, per_row: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Return what each stored row adds to a sum over the expanded rows."""
        return per_row if self.counts is None else np.multiply(per_row, self.counts, dtype=dtype)


@dataclass(frozen=True)
class FeatureColumn:
    slots: Integers
    hits: Integers
    """By expanded rows."""
    has_lists: bool
    # What `nesting` and `carrying` have found out about its relation to coarser features.
    refines: dict[Feature, bool] = field(default_factory=dict)
    parents: dict[Feature, Integers] = field(default_factory=dict)
    exceptions: dict[Feature, int] = field(default_factory=dict)


class Design:
    """Rows, with a column laid out for each feature when it is first asked for."""

    def __init__(self, rows: Rows, factors: Sequence[Factor], timezone: str, bits: int) -> None:
        def block(shard: Shard) -> Block:
            shard = replace(shard)  # a copy, so that columns made on the way don't outlive this
            levels = factor_levels(factors, shard.columns, timezone)
            for factor in factors:  # a shard's own arrays are on disk already
                hashes, starts = levels[factor.name]
                levels[factor.name] = Levels(
                    spill_if_needed(hashes) if factor.is_derived else hashes, _kept_if_any(starts)
                )
            day = datetime.fromtimestamp(shard.times[0] // 1_000_000, ZoneInfo(timezone)).toordinal()
            labels, offsets = (spill_if_needed(each.astype(np.float32)) for each in (shard.labels, shard.offsets))
            counts = spill_if_needed(shard.counts.copy()) if shard.has_counts else None
            return Block(labels, offsets, counts, shard.sampler(), levels, day)

        self.blocks = rows.map(block)
        self.bits = bits
        self._lists = {factor.name for factor in factors if factor.input.kind == "list"}
        self._columns: dict[Feature, FeatureColumn] = {}
        self._extended: set[Feature] = set()

    @cached_property
    def stored_rows(self) -> int:
        """What a pass costs. Anything that shapes the model goes by `len(blocks)`, the expanded rows."""
        return self.blocks.sum(lambda block: len(block.labels))

    def set_day_weights(self, discount: float) -> None:
        """Each day counts `discount` times as much as the next."""

        def weigh(block: Block) -> None:
            block.weight = discount ** (newest - block.day)

        newest = max(self.blocks.sum(lambda block: [block.day]))
        self.blocks.map(weigh)

    def column(self, feature: Feature) -> FeatureColumn:
        return self._columns.get(feature) or self.columns([feature])[0]

    def columns(self, features: Sequence[Feature]) -> list[FeatureColumn]:
        """Several are laid out in each pass, since on a cluster every pass is a round."""
        new = [feature for feature in dict.fromkeys(features) if feature not in self._columns]
        at_once = max(1, _SLOTS_IN_A_PASS >> self.bits)
        for first in range(0, len(new), at_once):
            self._lay_out(new[first : first + at_once])
        return [self._columns[feature] for feature in features]

    def levels_per_row(self, features: Sequence[Feature]) -> dict[Feature, float]:
        """On average. It is 1 unless a list is involved."""
        columns = zip(features, self.columns(features), strict=True)
        return {feature: int(column.hits.sum()) / len(self.blocks) for feature, column in columns}

    def encoder(self, feature: Feature) -> Callable[[Block], Levels]:
        """Gives other rows these rows' codes. A level that these lack gets the code after the last."""

        def codes(block: Block) -> Levels:
            hashes, starts = conjoin(block.factors, feature)
            return Levels(numbering.codes_or_none(hashes), starts)

        numbering = SlotIndex(SlotSet.of(self.column(feature).slots, self.bits))
        return codes

    def encode_reference(self, feature: Feature, others: Shards[Block]) -> None:
        """The same, kept with one other set of rows."""

        def extend(block: Block) -> None:
            codes, starts = coder(block)
            block.codes[feature] = Levels(spill_if_needed(codes), _kept_if_any(starts))

        if feature not in self._extended:
            coder = self.encoder(feature)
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

    def _lay_out(self, features: Sequence[Feature]) -> None:
        def mark(block: Block, used: tuple[SlotSet, ...]) -> None:
            for feature, slots in zip(features, used, strict=True):
                slots.add(conjoin(block.factors, feature).values)

        def number(block: Block, hits: tuple[Integers, ...]) -> None:
            for feature, numbering, counts in zip(features, numberings, hits, strict=True):
                hashes, starts = conjoin(block.factors, feature)
                block.codes[feature] = Levels(spill_if_needed(numbering.codes(hashes, counts)), _kept_if_any(starts))
                if block.counts is not None:  # each stored row has been counted once
                    scatter(*block.codes[feature], block.counts - 1, counts)

        bits = self.bits
        used = self.blocks.accumulate(mark, lambda: tuple(SlotSet.empty(bits) for _ in features))
        numberings = [SlotIndex(slots) for slots in used]
        hits = self.blocks.accumulate(number, lambda: tuple(np.zeros(len(each), np.int64) for each in numberings))
        for feature, slots, counts in zip(features, used, hits, strict=True):
            self._columns[feature] = FeatureColumn(
                spill_if_needed(slots.members()), spill_if_needed(counts), not self._lists.isdisjoint(feature)
            )


def _kept_if_any(starts: Integers | None) -> Integers | None:
    return starts if starts is None else spill_if_needed(starts)


_SAMPLE_ROWS = 200_000


def learn_factors(inputs: Inputs, time_parts: Iterable[TimePart], rows: Rows) -> list[Factor]:
    """Only a number has anything to learn: its buckets."""

    def factors_of(column: Input) -> list[Factor]:
        if column.kind == "time":
            return [Factor(part, column, part) for part in sorted(time_parts)]
        if column.kind != "number":
            return [Factor(column.name, column)]
        stride = len(rows) // _SAMPLE_ROWS + 1
        pieces = rows.sum(lambda shard: [shard.columns[column.encoded_name].to_numpy()[shard.sampler()(stride)]])
        return bucket_factors(column, np.concatenate(pieces))

    return [factor for column in inputs.columns for factor in factors_of(column)]
