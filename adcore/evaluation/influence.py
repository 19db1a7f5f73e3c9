"""How much one factor says about the label. Each measure takes the positives and negatives of every level.

The first three are from Pepelyshev et al. (2016), and the last from Chapelle et al. (2014).
"""

import numpy as np
from scipy.special import rel_entr

from adcore.compiled import Floats
from adcore.days.contingency import MAX_RARE_ROWS, ContingencyTable


def pool_rare_levels(table: ContingencyTable, positives: float, negatives: float) -> tuple[Floats, Floats]:
    """With rare levels as one, the last. It also gets whatever the table lacks of these totals."""
    common = table.rows > MAX_RARE_ROWS

    def with_pool(counts: Floats, total: float) -> Floats:
        return np.append(counts[common], max(total - counts[common].sum(), counts[~common].sum()))

    return with_pool(table.positives, positives), with_pool(table.negatives, negatives)


def dispersion(positives: Floats, negatives: Floats) -> float:
    joint, _ = _joint(positives, negatives)
    levels = joint.sum(axis=0)
    return float(np.sum(levels * np.square(joint[0] / levels - joint[0].sum())))


def shannon(positives: Floats, negatives: Floats) -> float:
    """Mutual information, in bits."""
    return max(float(rel_entr(*_joint(positives, negatives)).sum() / np.log(2)), 0.0)


def renyi(positives: Floats, negatives: Floats, order: float) -> float:
    """The paper's formula has no factor 1/(α−1), so below α = 1 it is negative and lower means more."""
    joint, independent = _joint(positives, negatives)
    seen = joint > 0
    return float(np.log2(np.sum(joint[seen] ** order * independent[seen] ** (1 - order))))


def reference_information(learned: ContingencyTable, judged: ContingencyTable, rate: float, traffic: float) -> float:
    """The bits that a row of `judged` gains from the rates in `learned`. An unseen level gains nothing.

    A level's rate is smoothed towards the overall `rate`, by one positive's worth of rows or whichever larger
    amount does best. `traffic` is the judged rows' total.
    """
    places = learned.indices_of(judged.levels)
    seen = places >= 0
    positives, negatives = learned.positives[places[seen]], learned.negatives[places[seen]]

    def gain(prior: float) -> float:
        rates = (positives + prior) / (positives + negatives + prior / rate)
        return float(
            judged.positives[seen] @ np.log2(rates / rate) + judged.negatives[seen] @ np.log2((1 - rates) / (1 - rate))
        )

    return max(map(gain, (1, 4, 16, 64))) / traffic


def _joint(positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
    """The joint shares of label and level, and what they would be if the two were independent."""
    counts = np.array([positives, negatives], float)[:, positives + negatives > 0]
    joint = counts / counts.sum()
    return joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))
