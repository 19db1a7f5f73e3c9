"""An approximate inverse of the Hessian.

The diagonal alone leaves the solver crawling, because nested features overlap: raise a campaign's weight and
lower those of its creatives, and no score changes. Only the penalty curves along such a direction. So each of
them gets a term of its own:

    M = D⁻¹ + Nᵀ S⁻¹ N

D is the diagonal. A row of N is +1 at a parent's entry and −h/(h+λ) at each of its children's, and S is the
curvature along that row.
"""

from collections.abc import Iterator

import numpy as np

from adcore.compiled import Floats, Integers, kernel
from adcore.fitting.hierarchies import child_parent_pairs, parent_codes
from adcore.fitting.layout import ParameterLayout
from adcore.memory import release_pages, spill_if_needed

_LEAST_SHARE = 0.1
_FLOOR = 1e-9


class Preconditioner:
    def __init__(self, layout: ParameterLayout, information: Floats, precision: Floats) -> None:
        diagonal = layout.with_copies(layout.without_copies(information.copy()) + precision) + np.float32(_FLOOR)
        owners = np.arange(layout.size, dtype=np.uint32)
        owners[layout.copies] = layout.originals
        shares = information / diagonal
        self.curvature = diagonal.copy()
        """For each entry, the least that it has along any direction known here."""
        self._inverse = 1 / diagonal
        self._terms: list[tuple[np.ndarray, ...]] = []
        for children, parents, table in _families(layout, shares > _LEAST_SHARE):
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


def _families(layout: ParameterLayout, well_known: np.ndarray) -> Iterator[tuple[Integers, Integers, slice]]:
    """Children's entries, the code of each one's parent, and the parents' table."""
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
