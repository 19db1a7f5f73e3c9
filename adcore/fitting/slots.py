"""Numbering the slots that a feature uses, so that its weights form a small table that stays in cache.

A slot is an index into the 2^bits weight table: the low bits of a level's hash. Its code is its rank among the slots
that one feature uses. A set of slots is a bitset: `words` has 2^bits / 64 elements of uint64.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import uint32, uint64

from adcore.compiled import Floats, Integers, inlined, kernel
from adcore.memory import spill_if_needed

SMALL_TABLE = 2**16 - 1
"""The most slots for which a code fits in two bytes, with a code to spare for unseen levels."""


@dataclass
class SlotSet:
    """A set of slots, as one bit for each of 2^bits. `+` is union, so a set can be summed over shards."""

    words: Integers

    @classmethod
    def empty(cls, bits: int) -> "SlotSet":
        """Return the empty set for a table of 2^bits slots."""
        return cls(np.zeros(max(1, 2**bits // 64), uint64))

    @classmethod
    def of(cls, slots: Integers, bits: int) -> "SlotSet":
        """Return the set of the given slots."""
        (members := cls.empty(bits)).add(slots)
        return members

    def __add__(self, other: "SlotSet") -> "SlotSet":
        return SlotSet(self.words | other.words)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the set as its members where that is smaller, since most sets are nearly empty."""
        members = self.members()
        is_sparse = members.nbytes < self.words.nbytes
        return (
            (SlotSet.of, (members, (64 * len(self.words)).bit_length() - 1)) if is_sparse else (SlotSet, (self.words,))
        )

    def members(self) -> Integers:
        """Return the set's slots, in ascending order."""
        return _members(self.words, _members_before(self.words)[-1])

    def contains(self, slots: Integers) -> np.ndarray:
        """Return a mask of the slots that are in the set."""
        return np.asarray(self.words[slots >> 6] >> (slots & 63).astype(uint64) & uint64(1), bool)

    def add(self, hashes: Integers) -> None:
        """Add the slots of these hashes to the set, in place."""
        _set_bits(self.words, hashes)


class SlotIndex:
    """A lookup from each slot of a set to its code, which is its rank in the set."""

    def __init__(self, used: SlotSet) -> None:
        self._words, self._before = used.words, _members_before(used.words)
        self._size = int(self._before[-1])

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return SlotIndex, (SlotSet(self._words),)

    def codes(self, hashes: Integers, hits: Integers) -> Integers:
        """Return the code of each hash, and count the codes into `hits`. Every hash's slot must be in the set."""
        codes: Integers = np.empty(len(hashes), "u2" if self._size <= SMALL_TABLE else "u4")
        _write_codes(self._words, self._before, hashes, codes, hits)
        return codes

    def codes_or_unseen(self, hashes: Integers) -> Integers:
        """Return the code of each hash. A hash whose slot isn't in the set gets the code `len(self)`."""
        codes = self.codes(hashes, np.zeros(self._size + 1, np.int64))
        _mark_unseen(self._words, hashes, self._size, codes)
        return codes


def shared_slots(slots: Integers, hits: Sequence[Integers], bits: int) -> tuple[Integers, Integers]:
    """Find hash collisions: return the entries that lose their slot to another, and the entry that each loses to.

    Of the entries that share a slot, the one with the most hits wins. `slots` has every entry's slot, and `hits` the
    entries' row counts, as one array for each feature.
    """
    repeated = SlotSet.empty(bits)
    _mark_repeats(slots, SlotSet.empty(bits).words, repeated.words)
    slot_index = SlotIndex(repeated)
    entries = _entries_in(repeated.words, slots)
    groups = slot_index.codes(slots[entries], np.zeros(len(slot_index), np.int64))
    winners = _most_hit_entries(entries, groups, concatenate(hits, np.float32), len(slot_index))[groups]
    loses = winners != entries
    return spill_if_needed(entries[loses]), spill_if_needed(winners[loses])


def concatenate(arrays: Sequence[np.ndarray], dtype: type) -> np.ndarray:
    """Join arrays into one of the given type, which is empty if there are none."""
    return np.concatenate([np.empty(0, dtype), *arrays], dtype=dtype, casting="unsafe")


@inlined
def _word_and_bit(words: Integers, slot: Any) -> tuple[Any, Any]:
    """Return the index of the word with a slot's bit, and that bit's mask. A hash's high bits are ignored."""
    return uint64(slot >> uint32(6)) & uint64(len(words) - 1), uint64(1) << uint64(slot & uint32(63))


@inlined
def _popcount(word: Any) -> Any:
    """Count the set bits of a word. The compiler recognises this as one population-count instruction."""
    word -= word >> uint64(1) & uint64(0x5555555555555555)
    word = (word & uint64(0x3333333333333333)) + (word >> uint64(2) & uint64(0x3333333333333333))
    return ((word + (word >> uint64(4)) & uint64(0x0F0F0F0F0F0F0F0F)) * uint64(0x0101010101010101)) >> uint64(56)


@kernel
def _set_bits(words: Integers, hashes: Integers) -> None:
    """Set the bit of each hash's slot."""
    for at in range(len(hashes)):
        word, bit = _word_and_bit(words, hashes[at])
        if not words[word] & bit:  # nearly all are set already, and a write would hold up the next read
            words[word] |= bit


@kernel
def _members_before(words: Integers) -> Integers:
    """Return the number of set bits before each word, followed by the total."""
    before = np.zeros(len(words) + 1, uint32)
    for at in range(len(words)):
        before[at + 1] = before[at] + _popcount(words[at])
    return before


@kernel
def _mark_unseen(words: Integers, hashes: Integers, unseen_code: int, codes: Integers) -> None:
    """Overwrite with `unseen_code` the code of each hash whose slot isn't in the set."""
    for at in range(len(hashes)):
        word, bit = _word_and_bit(words, hashes[at])
        codes[at] = codes[at] if words[word] & bit else unseen_code


@kernel
def _write_codes(words: Integers, before: Integers, hashes: Integers, codes: Integers, hits: Integers) -> None:
    """Write the rank of each hash's slot into `codes`, and count the codes into `hits`."""
    for at in range(len(hashes)):
        word, bit = _word_and_bit(words, hashes[at])
        codes[at] = before[word] + _popcount(words[word] & (bit - uint64(1)))
    for at in range(len(codes)):
        hits[codes[at]] += 1


@kernel
def _members(words: Integers, count: int) -> Integers:
    """Return the positions of the `count` set bits, in ascending order."""
    slots = np.empty(count, uint32)
    filled = 0
    for index in range(len(words)):
        word = words[index]
        while word:
            slots[filled] = uint64(index * 64) + _popcount((word ^ (word - uint64(1))) >> uint64(1))
            word &= word - uint64(1)
            filled += 1
    return slots


@kernel
def _mark_repeats(slots: Integers, seen: Integers, repeated: Integers) -> None:
    """Set the bit in `repeated` of each slot that occurs more than once. `seen` is an empty scratch bitset."""
    for at in range(len(slots)):
        word, bit = _word_and_bit(seen, slots[at])
        repeated[word] |= seen[word] & bit
        seen[word] |= bit


@kernel
def _entries_in(words: Integers, slots: Integers) -> Integers:
    """Return the indices of the elements of `slots` that are in the bitset."""
    entries = np.empty(len(slots) + 1, uint32)
    found = 0
    for at in range(len(slots)):
        word, bit = _word_and_bit(words, slots[at])
        entries[found] = at
        found += (words[word] & bit) != 0
    return entries[:found]


@kernel
def _most_hit_entries(entries: Integers, groups: Integers, hits: Floats, count: int) -> Integers:
    """Return the entry with the most hits in each of `count` groups. The first wins a tie."""
    winners, max_hits = np.empty(count, uint32), np.zeros(count, np.float32)
    for at in range(len(entries)):
        if hits[entries[at]] > max_hits[groups[at]]:
            winners[groups[at]], max_hits[groups[at]] = entries[at], hits[entries[at]]
    return winners
