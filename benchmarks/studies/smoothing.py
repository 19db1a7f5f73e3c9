"""Regularisation against Laplace's smoothing, and a new campaign falling back on its advertiser."""

import numpy as np

from adcore.fitting.design import learn_factors
from adcore.fitting.fit import fit
from adcore.model.model import build_model
from adcore.rows.shard import rows_of
from adcore.serving.batches import score_table
from benchmarks.common import table
from tests.support.rows import categories, design_of, shard_of

STRENGTHS, CAMPAIGN_ROWS = (1, 10, 100, 1000, 10_000), (0, 10, 100, 1000, 10_000)


def run(_setting):
    # A mirrored level keeps the intercept at 0, which is where the paper's formula has it.
    regularised = [_rate(("level",), l2, {("a",): (100, 1000), ("b",): (900, 1000)}, ("a",)) for l2 in STRENGTHS]
    yield table(
        ("100 clicks in 1,000 rows, at λ =", *(f"{l2:,}" for l2 in STRENGTHS)),
        [
            ("Regularised", *(f"{rate:.3f}" for rate in regularised)),
            ("Laplace, with α = 2λ", *(f"{(100 + 2 * l2) / (1000 + 4 * l2):.3f}" for l2 in STRENGTHS)),
        ],
    )
    old = {(f"{percent}%", f"{percent}-{n}"): (50 * percent, 5000) for percent in (1, 2, 5, 10) for n in range(10)}
    rates = [
        _rate(("advertiser", "campaign"), 10, old | {("10%", "new"): (rows // 5, rows)}, ("10%", "new"))
        for rows in CAMPAIGN_ROWS
    ]
    yield table(
        ("Rows of a new campaign", *(f"{rows:,}" for rows in CAMPAIGN_ROWS)),
        [("Its predicted rate", *(f"{rate:.1%}" for rate in rates))],
    )


def _rate(names, l2, counts, asked):
    """`counts` has the clicks and rows of each combination of levels."""
    inputs, levels = categories(*names), np.repeat(list(counts), [rows for _, rows in counts.values()], axis=0)
    labels = np.concatenate([np.arange(rows) < clicks for clicks, rows in counts.values()])
    shard, features = shard_of(dict(zip(names, levels.T, strict=True)), inputs, labels), [(name,) for name in names]
    weights = fit(design_of([shard], inputs), dict.fromkeys(features, float(l2)), tolerance=1e-9).weights
    model = build_model(inputs, learn_factors(inputs, (), rows_of([shard])), features, weights)
    return score_table(model, {name: [level] for name, level in zip(names, asked, strict=True)})[0]
