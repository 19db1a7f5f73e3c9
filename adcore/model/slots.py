"""Numbering the slots that a feature uses, so that its weights form a small table that stays in cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import uint32, uint64

from adcore.compiled import Integers, inlined, kernel

SMALL_TABLE = 2**16
"""Up to this many slots, a code takes two bytes."""


@dataclass
class SlotSet:
    """One bit for each of 2^bits slots. Sets add by union, so a set is a sum over shards."""

    words: Integers

    @classmethod
    def empty(cls, bits: int) -> "SlotSet":
        return cls(np.zeros(max(1, 2**bits // 64), uint64))

    def __iadd__(self, other: "SlotSet") -> "SlotSet":
        self.words |= other.words
        return self

    def add(self, hashes: Integers) -> None:
        _set_bits(self.words, hashes)


class Numbering:
    """Gives each slot of a set its rank in the set."""

    def __init__(self, used: SlotSet) -> None:
        self._words = used.words
        counts = np.bitwise_count(used.words)
        self._before = np.cumsum(counts, dtype=uint32) - counts
        self.slots = _members(used.words, int(self._before[-1]) + int(counts[-1]))

    def codes(self, hashes: Integers) -> Integers:
        codes: Integers = np.empty(len(hashes), "u2" if len(self.slots) <= SMALL_TABLE else "u4")
        _ranks(self._words, self._before, hashes, codes)
        return codes


def shared_slots(slots: Integers, hits: Integers, bits: int) -> tuple[Integers, Integers]:
    """Where several entries have one slot: the entries that give way, and for each the one hit most."""
    shared = _repeats(slots, SlotSet.empty(bits).words, SlotSet.empty(bits).words)
    order = np.argsort(
        slots[shared].astype(np.int64) << 32 | (2**32 - 1 - np.minimum(hits[shared], 2**32 - 1)), kind="stable"
    )
    shared = shared[order]
    leads = np.diff(slots[shared].astype(np.int64), prepend=-1) != 0
    return shared[~leads], shared[leads][np.cumsum(leads) - 1][~leads]


def concatenate(arrays: Sequence[np.ndarray], dtype: type) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *arrays], dtype=dtype, casting="unsafe")


@inlined
def _place(words: Integers, slot: Any) -> tuple[Any, Any]:
    return uint64(slot >> uint32(6)) & uint64(len(words) - 1), uint64(1) << uint64(slot & uint32(63))


@inlined
def _ones(word: Any) -> Any:
    """The compiler recognises this as one population-count instruction."""
    word -= word >> uint64(1) & uint64(0x5555555555555555)
    word = (word & uint64(0x3333333333333333)) + (word >> uint64(2) & uint64(0x3333333333333333))
    return ((word + (word >> uint64(4)) & uint64(0x0F0F0F0F0F0F0F0F)) * uint64(0x0101010101010101)) >> uint64(56)


@kernel
def _set_bits(words: Integers, hashes: Integers) -> None:
    for at in range(len(hashes)):
        word, bit = _place(words, hashes[at])
        words[word] |= bit


@kernel
def _ranks(words: Integers, before: Integers, hashes: Integers, codes: Integers) -> None:
    for at in range(len(hashes)):
        word, bit = _place(words, hashes[at])
        codes[at] = before[word] + _ones(words[word] & (bit - uint64(1)))


@kernel
def _members(words: Integers, count: int) -> Integers:
    slots = np.empty(count, uint32)
    filled = 0
    for index in range(len(words)):
        word = words[index]
        while word:
            slots[filled] = uint64(index * 64) + _ones((word ^ (word - uint64(1))) >> uint64(1))
            word &= word - uint64(1)
            filled += 1
    return slots


@kernel
def _repeats(slots: Integers, seen: Integers, repeated: Integers) -> Integers:
    for at in range(len(slots)):
        word, bit = _place(seen, slots[at])
        repeated[word] |= seen[word] & bit
        seen[word] |= bit
    entries = np.empty(len(slots), np.int64)
    found = 0
    for at in range(len(slots)):
        word, bit = _place(seen, slots[at])
        entries[found] = at
        found += (repeated[word] & bit) != 0
    return entries[:found]
