"""Gathering from, and scattering to, four tables at once.

Additions to one table wait for each other, since any two may meet. Four tables fill that wait.
"""

from collections.abc import Mapping

import numpy as np

from adcore.compiled import Floats, kernel
from adcore.features.levels import Feature

Four = tuple[np.ndarray, ...]


def in_fours(sizes: Mapping[Feature, int]) -> list[list[Feature]]:
    """Each with small tables and large ones, to share the cache. Up to three of the largest are left over."""
    count, ordered = len(sizes) // 4, sorted(sizes, key=sizes.__getitem__)
    return [ordered[first : 4 * count : count] for first in range(count)]


@kernel
def gather_four(codes: Four, tables: Four, per_row: Floats) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = codes, tables
    for row in range(len(per_row)):
        per_row[row] += (of_a[a[row]] + of_b[b[row]]) + (of_c[c[row]] + of_d[d[row]])


@kernel
def scatter_four(codes: Four, tables: Four, per_row: np.ndarray) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = codes, tables
    for row in range(len(per_row)):
        # All reads come before any write, or the processor makes each wait for the write before it.
        i, j, k, m, amount = a[row], b[row], c[row], d[row], per_row[row]
        of_a[i], of_b[j], of_c[k], of_d[m] = of_a[i] + amount, of_b[j] + amount, of_c[k] + amount, of_d[m] + amount
