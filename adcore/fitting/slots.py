"""Numbering the slots that a feature uses, so that its weights form a small table that stays in cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import uint32, uint64

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.memory import spill_if_needed

SMALL_TABLE = 2**16 - 1
"""Up to this many slots, a code takes two bytes."""


@dataclass
class SlotSet:
    """One bit for each of 2^bits slots. Sets add by union, so a set is a sum over shards."""

    words: Integers

    @classmethod
    def empty(cls, bits: int) -> "SlotSet":
        return cls(np.zeros(max(1, 2**bits // 64), uint64))

    @classmethod
    def of(cls, slots: Integers, bits: int) -> "SlotSet":
        (members := cls.empty(bits)).add(slots)
        return members

    def __add__(self, other: "SlotSet") -> "SlotSet":
        return SlotSet(self.words | other.words)

    def __reduce__(self) -> tuple[Any, ...]:
        """Most sets are nearly empty, and travel as their members."""
        members = self.members()
        few = members.nbytes < self.words.nbytes
        return (SlotSet.of, (members, (64 * len(self.words)).bit_length() - 1)) if few else (SlotSet, (self.words,))

    def members(self) -> Integers:
        return _members(self.words, _members_before(self.words)[-1])

    def add(self, hashes: Integers) -> None:
        _set_bits(self.words, hashes)


class SlotIndex:
    """Gives each slot of a set its rank in the set."""

    def __init__(self, used: SlotSet) -> None:
        self._words, self._before = used.words, _members_before(used.words)
        self._size = int(self._before[-1])

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return SlotIndex, (SlotSet(self._words),)

    def codes(self, hashes: Integers, hits: Integers) -> Integers:
        """Also counts them into `hits`."""
        codes: Integers = np.empty(len(hashes), "u2" if self._size <= SMALL_TABLE else "u4")
        _ranks(self._words, self._before, hashes, codes, hits)
        return codes

    def codes_or_none(self, hashes: Integers) -> Integers:
        """A slot outside the set gets the set's size."""
        codes = self.codes(hashes, np.zeros(self._size + 1, np.int64))
        _mark_strangers(self._words, hashes, self._size, codes)
        return codes


def shared_slots(slots: Integers, hits: Sequence[Integers], bits: int) -> tuple[Integers, Integers]:
    """Where several entries have one slot: the entries that give way, and for each the one hit most.

    `hits` has the entries' counts, a table at a time.
    """
    repeated = SlotSet.empty(bits)
    _mark_repeats(slots, SlotSet.empty(bits).words, repeated.words)
    numbering = SlotIndex(repeated)
    entries = _entries_in(repeated.words, slots)
    groups = numbering.codes(slots[entries], np.zeros(len(numbering), np.int64))
    leaders = _leaders(entries, groups, concatenate(hits, np.float32), len(numbering))[groups]
    gives_way = leaders != entries
    return spill_if_needed(entries[gives_way]), spill_if_needed(leaders[gives_way])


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
def _members_before(words: Integers) -> Integers:
    """Each word, and the end."""
    before = np.zeros(len(words) + 1, uint32)
    for at in range(len(words)):
        before[at + 1] = before[at] + _ones(words[at])
    return before


@kernel
def _mark_strangers(words: Integers, hashes: Integers, none: int, codes: Integers) -> None:
    for at in range(len(hashes)):
        word, bit = _place(words, hashes[at])
        codes[at] = codes[at] if words[word] & bit else none


@kernel
def _ranks(words: Integers, before: Integers, hashes: Integers, codes: Integers, hits: Integers) -> None:
    for at in range(len(hashes)):
        word, bit = _place(words, hashes[at])
        codes[at] = before[word] + _ones(words[word] & (bit - uint64(1)))
    for at in range(len(codes)):
        hits[codes[at]] += 1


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
def _mark_repeats(slots: Integers, seen: Integers, repeated: Integers) -> None:
    for at in range(len(slots)):
        word, bit = _place(seen, slots[at])
        repeated[word] |= seen[word] & bit
        seen[word] |= bit


@kernel
def _entries_in(words: Integers, slots: Integers) -> Integers:
    entries = np.empty(len(slots) + 1, uint32)
    found = 0
    for at in range(len(slots)):
        word, bit = _place(words, slots[at])
        entries[found] = at
        found += (words[word] & bit) != 0
    return entries[:found]


@kernel
def _leaders(entries: Integers, groups: Integers, hits: Floats, count: int) -> Integers:
    """Each group's entry with the most hits, and of those the first."""
    leaders, most = np.empty(count, uint32), np.zeros(count, np.float32)
    for at in range(len(entries)):
        if hits[entries[at]] > most[groups[at]]:
            leaders[groups[at]], most[groups[at]] = entries[at], hits[entries[at]]
    return leaders
