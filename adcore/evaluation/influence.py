"""Measures of how much one factor says about the label.

`positives` and `negatives` have a count for each of the factor's levels. Dispersion, Shannon and Rényi influence are
from Pepelyshev et al. (2016), and reference mutual information is from Chapelle et al. (2014).
"""

import numpy as np
from scipy.special import rel_entr

from adcore.compiled import Floats
from adcore.days.contingency import MAX_RARE_ROWS, ContingencyTable


def pool_rare_levels(table: ContingencyTable, positives: float, negatives: float) -> tuple[Floats, Floats]:
    """Return each common level's positives and negatives, followed by those of all rare levels together.

    The pool also gets whatever the table lacks of the given totals.
    """
    common = table.rows > MAX_RARE_ROWS

    def with_pool(counts: Floats, total: float) -> Floats:
        return np.append(counts[common], max(total - counts[common].sum(), counts[~common].sum()))

    return with_pool(table.positives, positives), with_pool(table.negatives, negatives)


def dispersion(positives: Floats, negatives: Floats) -> float:
    """Return the variance of the levels' positive rates, with each level weighted by its traffic."""
    joint, _ = _joint_and_independent(positives, negatives)
    levels = joint.sum(axis=0)
    return float(np.sum(levels * np.square(joint[0] / levels - joint[0].sum())))


def shannon(positives: Floats, negatives: Floats) -> float:
    """Return the mutual information between the level and the label, in bits."""
    return max(float(rel_entr(*_joint_and_independent(positives, negatives)).sum() / np.log(2)), 0.0)


def renyi(positives: Floats, negatives: Floats, alpha: float) -> float:
    """Return the Rényi influence of the order α: log₂ Σ P(level, label)^α (P(level) P(label))^(1−α).

    The paper's formula has no factor 1/(α−1), so below α = 1 it is negative and lower means more.
    """
    joint, independent = _joint_and_independent(positives, negatives)
    seen = joint > 0
    return float(np.log2(np.sum(joint[seen] ** alpha * independent[seen] ** (1 - alpha))))


def reference_information(
    fit_table: ContingencyTable, reference_table: ContingencyTable, rate: float, traffic: float
) -> float:
    """Return the bits per reference row that the levels' rates in the fit rows gain over the overall `rate`.

    An unseen level gains nothing. A level's rate is smoothed towards the overall rate, by one positive's worth of rows
    or whichever larger amount does best. `traffic` is the reference rows' total.
    """
    indices = fit_table.indices_of(reference_table.levels)
    seen = indices >= 0
    positives, negatives = fit_table.positives[indices[seen]], fit_table.negatives[indices[seen]]

    def gain(prior: float) -> float:
        rates = (positives + prior) / (positives + negatives + prior / rate)
        return float(
            reference_table.positives[seen] @ np.log2(rates / rate)
            + reference_table.negatives[seen] @ np.log2((1 - rates) / (1 - rate))
        )

    return max(map(gain, (1, 4, 16, 64))) / traffic


def _joint_and_independent(positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
    """Return the joint distribution of label and level, and what it would be if the two were independent.

    Both have the shape (2, levels with rows), with the positives first.
    """
    counts = np.array([positives, negatives], float)[:, positives + negatives > 0]
    joint = counts / counts.sum()
    return joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))
