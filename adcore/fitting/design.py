"""The design matrix, stored by column: for each feature and row, a code into the feature's own table of weights.

The rows are split into blocks, whose arrays have an element for each stored row, or for each item where a feature
involves a list. A `FeatureColumn`'s arrays have an element for each code. The factors that a design is built from are
made here too.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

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

_MAX_SLOTS_PER_PASS = 1 << 27
"""The budget for features × 2^bits when encoding columns in one pass. Higher costs memory; lower costs passes."""
_SAMPLE_ROWS = 200_000
"""The most rows from which a number's buckets are learned. More cost time; fewer make the quantiles noisier."""


@dataclass
class Block:
    """One piece of a shard, prepared for fitting: its labels, offsets, and the codes of the features in use."""

    labels: Floats
    offsets: Floats
    """What subsampling adds to each row's log odds."""
    fixed_scores: Floats
    """What a fit adds its weights to: the offsets, and any low-rank terms."""
    counts: Integers | None
    """Each stored row's sample weight. None when all are 1."""
    sampler: Sampler
    factors: dict[str, Levels]
    """Each factor's hashed levels, by the factor's name."""
    day: int
    """The date of the first row, as an ordinal."""
    weight: float = 1.0
    """The recency weight of the block's day in the loss."""
    codes: dict[Feature, Levels] = field(default_factory=dict)
    exceptions: dict[tuple[Feature, Feature], Integers] = field(default_factory=dict)
    """For each (determinant, dependent), the rows that break the dependency: see `functional_dependencies`."""

    def times_counts(self, per_row: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Return per-row values times the rows' counts, so that their sum is over the expanded rows."""
        return per_row if self.counts is None else np.multiply(per_row, self.counts, dtype=dtype)


@dataclass(frozen=True)
class FeatureColumn:
    """The slots that a feature uses in a design, and what has been found of its relation to coarser features."""

    slots: Integers
    """The slot of each code, in ascending order."""
    hits: Integers
    """The number of expanded rows that have each code."""
    has_lists: bool
    refines: dict[Feature, bool] = field(default_factory=dict)
    """For each coarser factor tested, whether this factor's level nearly always determines its level."""
    parents: dict[Feature, Integers] = field(default_factory=dict)
    """For each parent feature, the parent's code at each of this feature's codes, or -1."""
    exceptions: dict[Feature, int] = field(default_factory=dict)
    """For each dependent feature, the number of stored rows that break the dependency."""


class Design:
    """The design matrix of some rows. A feature's column is encoded when it is first asked for."""

    def __init__(self, rows: Rows, factors: Sequence[Factor], timezone: str, bits: int) -> None:
        def make_block(shard: Shard) -> Block:
            shard = replace(shard)  # a copy, so that the columns that it caches are freed afterwards
            levels = factor_levels(factors, shard.columns, timezone)
            for factor in factors:  # a shard's own arrays are on disk already
                hashes, starts = levels[factor.name]
                levels[factor.name] = Levels(
                    spill_if_needed(hashes) if factor.is_derived else hashes, _spill_starts(starts)
                )
            labels, offsets = (spill_if_needed(values.astype(np.float32)) for values in (shard.labels, shard.offsets))
            counts = spill_if_needed(shard.counts.copy()) if shard.has_counts else None
            return Block(labels, offsets, offsets, counts, shard.sampler(), levels, shard.day(timezone))

        self.blocks = rows.map(make_block)
        self.bits = bits
        self._list_factors = {factor.name for factor in factors if factor.input.kind == "list"}
        self._columns: dict[Feature, FeatureColumn] = {}
        self._encoded_in_reference: set[Feature] = set()

    @cached_property
    def stored_rows(self) -> int:
        """The number of stored rows, which is what a pass costs.

        Anything that shapes the model goes by `len(blocks)`, the number of expanded rows.
        """
        return self.blocks.sum(lambda block: len(block.labels))

    def set_day_weights(self, discount: float) -> None:
        """Weight the blocks by recency, so that each day counts `discount` times as much as the next."""

        def weigh(block: Block) -> None:
            block.weight = discount ** (newest - block.day)

        newest = max(self.blocks.sum(lambda block: [block.day]))
        self.blocks.map(weigh)

    def column(self, feature: Feature) -> FeatureColumn:
        """Return a feature's column, encoding it first if need be."""
        return self._columns.get(feature) or self.columns([feature])[0]

    def columns(self, features: Sequence[Feature]) -> list[FeatureColumn]:
        """Return the features' columns, encoding those that are new.

        Several are encoded in each pass, since on a cluster every pass is a round trip.
        """
        new = [feature for feature in dict.fromkeys(features) if feature not in self._columns]
        per_pass = max(1, _MAX_SLOTS_PER_PASS >> self.bits)
        for first in range(0, len(new), per_pass):
            self._encode_columns(new[first : first + per_pass])
        return [self._columns[feature] for feature in features]

    def levels_per_row(self, features: Sequence[Feature]) -> dict[Feature, float]:
        """Return each feature's mean number of levels per row, which is 1 unless a list is involved."""
        columns = zip(features, self.columns(features), strict=True)
        return {feature: int(column.hits.sum()) / len(self.blocks) for feature, column in columns}

    def encoder(self, feature: Feature) -> Callable[[Block], Levels]:
        """Return a function that encodes a feature in a block of other rows with this design's codes.

        A level that this design lacks gets the code after the last.
        """

        def encode(block: Block) -> Levels:
            hashes, starts = conjoin(block.factors, feature)
            return Levels(slot_index.codes_or_unseen(hashes), starts)

        slot_index = SlotIndex(SlotSet.of(self.column(feature).slots, self.bits))
        return encode

    def encode_reference(self, feature: Feature, reference: Shards[Block]) -> None:
        """Encode a feature in the reference blocks with this design's codes, and store the codes there.

        Each feature is encoded just once, so a design can serve only one set of reference rows.
        """

        def store_codes(block: Block) -> None:
            codes, starts = encode(block)
            block.codes[feature] = Levels(spill_if_needed(codes), _spill_starts(starts))

        if feature not in self._encoded_in_reference:
            encode = self.encoder(feature)
            reference.map(store_codes)
            self._encoded_in_reference.add(feature)

    def keep_only(self, features: Iterable[Feature]) -> None:
        """Free the memory of every column but those of these features."""

        def forget(block: Block) -> None:
            for feature in unwanted:
                del block.codes[feature]
            block.exceptions = {pair: rows for pair, rows in block.exceptions.items() if pair[0] not in unwanted}

        unwanted = self._columns.keys() - features
        self._columns = {feature: column for feature, column in self._columns.items() if feature not in unwanted}
        self.blocks.map(forget)

    def _encode_columns(self, features: Sequence[Feature]) -> None:
        """Encode new features' columns in two passes: find the slots in use, then give each row its code."""

        def mark_slots(block: Block, used: tuple[SlotSet, ...]) -> None:
            for feature, slots in zip(features, used, strict=True):
                slots.add(conjoin(block.factors, feature).values)

        def assign_codes(block: Block, hits: tuple[Integers, ...]) -> None:
            for feature, slot_index, counts in zip(features, slot_indexes, hits, strict=True):
                hashes, starts = conjoin(block.factors, feature)
                block.codes[feature] = Levels(spill_if_needed(slot_index.codes(hashes, counts)), _spill_starts(starts))
                if block.counts is not None:  # each stored row has been counted once
                    scatter(*block.codes[feature], block.counts - 1, counts)

        bits = self.bits
        used = self.blocks.accumulate(mark_slots, lambda: tuple(SlotSet.empty(bits) for _ in features))
        slot_indexes = [SlotIndex(slots) for slots in used]
        hits = self.blocks.accumulate(
            assign_codes, lambda: tuple(np.zeros(len(slot_index), np.int64) for slot_index in slot_indexes)
        )
        for feature, slots, counts in zip(features, used, hits, strict=True):
            self._columns[feature] = FeatureColumn(
                spill_if_needed(slots.members()), spill_if_needed(counts), not self._list_factors.isdisjoint(feature)
            )


def _spill_starts(starts: Integers | None) -> Integers | None:
    """Return a list column's row starts, moved to disk if memory is short. None stays None."""
    return starts if starts is None else spill_if_needed(starts)


def learn_factors(inputs: Inputs, time_parts: Iterable[TimePart], rows: Rows) -> list[Factor]:
    """Return the factors of the input columns, with each number's buckets cut at quantiles of these rows."""

    def factors_of(column: Input) -> list[Factor]:
        if column.kind == "time":
            return [Factor(time_part, column, time_part) for time_part in sorted(time_parts)]
        if column.kind != "number":
            return [Factor(column.name, column)]
        stride = len(rows) // _SAMPLE_ROWS + 1
        samples = rows.sum(lambda shard: [shard.columns[column.encoded_name].to_numpy()[shard.sampler()(stride)]])
        return bucket_factors(column, np.concatenate(samples))

    return [factor for column in inputs.columns for factor in factors_of(column)]
