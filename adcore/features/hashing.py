"""The hashes of values and conjunctions. docs/format.md specifies them, so they can never change."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import mmh3
import numpy as np
from numpy import uint32, uint64

from adcore.compiled import Integers, inlined, kernel

_ZERO_FRACTION = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_RESPELLINGS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false", "-0": "0"}
_ZERO, _NINE, _POINT, _MINUS = b"09.-"


@cache
def hash_key(name: str, missing: tuple[str, ...] = ()) -> Integers:
    """Return a factor's hash key: the array that a kernel needs to hash the factor's values.

    It holds the seed, then the hash of "no value", then pairs: a spelling's hash and the hash that it stands for. So
    "TRUE" hashes as "true", and each text in `missing` as "no value".
    """
    seed = mmh3.hash(name, signed=False)
    stands_for = _RESPELLINGS | {_canonical_spelling(text): "" for text in missing}
    stands_for |= {text: "" for text, meaning in _RESPELLINGS.items() if stands_for.get(meaning) == ""}
    texts: Iterable[str] = ["", *(text for pair in stands_for.items() for text in pair)]
    return np.array([seed, *(mmh3.hash(text, seed, signed=False) for text in texts)], uint32)


def _canonical_spelling(text: str) -> str:
    """Return the spelling under which a text is hashed: "7.0" becomes "7", and "True" becomes "true"."""
    whole = _ZERO_FRACTION.fullmatch(text)
    text = whole[1] if whole else text
    return _RESPELLINGS.get(text, text)


@inlined
def hash_value(data: Any, start: int, stop: int, key: Integers) -> Any:
    """Return the hash of the value spelt by the UTF-8 bytes data[start:stop], under a factor's `hash_key`."""
    value = murmur3(data, start, _without_zero_fraction(data, start, stop), key[0])
    for pair in range(2, len(key), 2):
        if value == key[uint64(pair)]:
            value = key[uint64(pair + 1)]
    return value


@inlined
def _without_zero_fraction(data: Any, start: int, stop: int) -> int:
    """Return where data[start:stop] ends once "7.0" is cut to "7". "007.0" and "17.10" keep their ends."""
    if stop - start < 3:
        return stop
    last, before = data[uint64(stop - 1)], data[uint64(stop - 2)]
    if (last != _ZERO) | ((before != _ZERO) & (before != _POINT)):  # one branch, and nearly always taken
        return stop
    point = stop - 1
    while point > start and data[uint64(point)] == _ZERO:
        point -= 1
    if point <= start or data[uint64(point)] != _POINT:
        return stop
    first = start + 1 if data[uint64(start)] == _MINUS else start
    whole = first < point and (data[uint64(first)] != _ZERO or point - first == 1)
    for position in range(first, point):
        whole &= _ZERO <= data[uint64(position)] <= _NINE
    return point if whole else stop


@inlined
def murmur3(data: Any, start: int, stop: int, seed: Any) -> Any:
    """Return MurmurHash3 x86_32 of data[start:stop], as `mmh3` does, but without a Python call for each value."""
    state, length = uint32(seed), stop - start
    tail = stop - length % 4
    if (length < 12) & (start + 12 <= len(data)):
        # Ids are short and vary in length. Hashing both words regardless costs less than a wrong guess at a loop.
        one = _absorb(state, _read_word(data, start))
        two = _absorb(one, _read_word(data, start + 4))
        state = uint32(state * uint32(length < 4) + one * uint32(length >> 2 == 1) + two * uint32(length >= 8))
        word = uint32(_read_word(data, tail) & uint32((1 << 8 * (stop - tail)) - 1))
    else:
        for at in range(start, tail, 4):
            state = _absorb(state, _read_word(data, at))
        word = uint32(0)
        for byte in range(stop - tail):
            word = uint32(word | uint32(data[uint64(tail + byte)]) << uint32(8 * byte))
    return _avalanche(uint32(state ^ _scramble(word) ^ uint32(length)))


@inlined
def _read_word(data: Any, at: int) -> Any:
    """Return the four bytes at an offset as a little-endian 32-bit word."""
    first = uint64(at)
    low = uint32(data[first]) | uint32(data[first + uint64(1)]) << uint32(8)
    return uint32(low | uint32(data[first + uint64(2)]) << uint32(16) | uint32(data[first + uint64(3)]) << uint32(24))


@inlined
def _absorb(state: Any, word: Any) -> Any:
    """Return MurmurHash3's state after one more four-byte word."""
    return uint32(_rotate(uint32(state ^ _scramble(word)), 13) * uint32(5) + uint32(0xE6546B64))


@inlined
def mix(first: Any, second: Any) -> Any:
    """Combine two members' hashes into the hash of their conjunction. The order matters."""
    return _avalanche(uint32(uint32(first * uint32(0x9E3779B1)) + second))


@inlined
def _rotate(word: Any, bits: int) -> Any:
    """Rotate a 32-bit word to the left."""
    return uint32(word << uint32(bits) | word >> uint32(32 - bits))


@inlined
def _scramble(word: Any) -> Any:
    """Apply MurmurHash3's multiply, rotate and multiply to a word, before the word joins the state."""
    return uint32(_rotate(uint32(word * uint32(0xCC9E2D51)), 15) * uint32(0x1B873593))


@inlined
def _avalanche(word: Any) -> Any:
    """Apply MurmurHash3's finaliser (fmix32), which makes each bit depend on all the others."""
    word = uint32(uint32(word ^ word >> uint32(16)) * uint32(0x85EBCA6B))
    word = uint32(uint32(word ^ word >> uint32(13)) * uint32(0xC2B2AE35))
    return uint32(word ^ word >> uint32(16))


@kernel
def hash_values(data: Any, bounds: Integers, key: Integers) -> Integers:
    """Return the hash of each text, where text i is data[bounds[i]:bounds[i + 1]], as Arrow stores strings."""
    hashes = np.empty(len(bounds) - 1, uint32)
    for index in range(len(hashes)):
        hashes[index] = hash_value(data, bounds[index], bounds[index + 1], key)
    return hashes
