"""The solver's preconditioner: an approximate inverse of the Hessian.

The diagonal alone leaves the solver crawling, because nested features overlap: raise a campaign's weight and
lower those of its creatives, and no score changes. Only the penalty curves along such a direction. So each of
them gets a term of its own:

    M = D⁻¹ + Nᵀ S⁻¹ N

D is the diagonal. A row of N is +1 at a parent's entry and −h/(h+λ) at each of its children's, and S is the
curvature along that row. h = Σ p(1−p) is an entry's information, and λ its prior precision.
"""

from collections.abc import Iterator

import numpy as np

from adcore.compiled import Floats, Integers, kernel
from adcore.fitting.hierarchies import child_parent_pairs, parent_codes
from adcore.fitting.layout import ParameterLayout
from adcore.memory import release_pages, spill_if_needed

_MIN_INFORMATION_SHARE = 0.1
"""The h/(h+λ) that a child needs to be in its parent's term. Lower makes steps dearer; higher needs more steps."""
_DIAGONAL_FLOOR = 1e-9
"""Added to the diagonal, so that an entry without information or penalty causes no division by zero."""


class Preconditioner:
    """An approximate inverse Hessian that allows for nested features. Calling it multiplies a vector by it."""

    def __init__(self, layout: ParameterLayout, information: Floats, precision: Floats) -> None:
        diagonal = layout.with_copies(layout.without_copies(information.copy()) + precision) + np.float32(
            _DIAGONAL_FLOOR
        )
        owners = np.arange(layout.size, dtype=np.uint32)
        owners[layout.copies] = layout.originals
        shares = information / diagonal
        self.curvature = diagonal.copy()
        """For each entry, its least curvature along any of the directions that are modelled here."""
        self._inverse = 1 / diagonal
        self._terms: list[tuple[np.ndarray, ...]] = []
        for children, parents, table in _nested_entries(layout, shares > _MIN_INFORMATION_SHARE):
            explained = np.bincount(parents, (shares[children] * information[children]), table.stop - table.start)
            curvature = np.maximum(diagonal[table] - explained, precision[table] + 1e-6 * diagonal[table])
            flat = curvature < diagonal[table] / 2
            np.minimum(self.curvature[table], curvature, out=self.curvature[table])
            children, parents = children[flat[parents]], parents[flat[parents]]
            if len(children):
                inverse = np.where(flat, 1 / curvature, 0).astype(np.float32)
                term = owners[table].copy(), inverse, owners[children], parents.view(np.uint32), shares[children]
                self._terms.append(tuple(map(spill_if_needed, term)))
            release_pages()

    def __call__(self, gradient: Floats) -> Floats:
        direction = gradient * self._inverse
        for term in self._terms:
            _add_term(*term, gradient, direction)  # type: ignore[call-arg]
            release_pages()
        return direction


def _nested_entries(layout: ParameterLayout, well_known: np.ndarray) -> Iterator[tuple[Integers, Integers, slice]]:
    """Yield for each pair of nested features the child's entries, their parents' codes, and the parent's table.

    Only entries in the mask `well_known` are children. The intercept counts as a parent of every feature without lists.
    """
    known = {feature: np.flatnonzero(well_known[table]).astype(np.int32) for feature, table in layout.tables.items()}
    pairs = list(child_parent_pairs(layout.design, list(layout.tables)))
    for (child, parent), parents in zip(pairs, parent_codes(layout.design, pairs), strict=True):
        codes = known[child][parents[known[child]] >= 0]
        yield codes + layout.tables[child].start, parents[codes], layout.tables[parent]
    for feature, codes in known.items():
        if not layout.design.column(feature).has_lists:
            intercept = slice(layout.size - 1, layout.size)
            yield codes + layout.tables[feature].start, np.zeros(len(codes), np.int32), intercept


@kernel
def _add_term(
    parents: Integers,
    inverse: Floats,
    children: Integers,
    parent_of: Integers,
    shares: Floats,
    gradient: Floats,
    direction: Floats,
) -> None:
    """Add Nᵀ S⁻¹ N · gradient to `direction`, for one pair of nested features. `inverse` is S⁻¹."""
    along = np.empty(len(parents))
    for code in range(len(parents)):
        along[code] = gradient[parents[code]]
    for at in range(len(children)):
        along[parent_of[at]] -= shares[at] * gradient[children[at]]
    for code in range(len(parents)):
        along[code] *= inverse[code]
        direction[parents[code]] += along[code]
    for at in range(len(children)):
        direction[children[at]] -= shares[at] * along[parent_of[at]]
