"""The fit with 50 conjunctions on 2M rows, against scikit-learn; and the screen of all pairs, against SQL."""

from itertools import combinations

import duckdb
import numpy as np
import pyarrow as pa
import scipy.sparse
from sklearn.linear_model import LogisticRegression

from adcore.config.inputs import configured_inputs
from adcore.model.design import Design
from adcore.model.factoring import learn_factors
from adcore.model.fit import ROUGH, fit
from adcore.model.objective import total_loss
from adcore.rows.sums import rows_of
from adcore.selection.screen import screen
from adcore.synthetic.exchange import FACTORS
from benchmarks.common import REFERENCE, REFERENCE_DAYS, fifty_conjunctions, row_losses, say, table, timed

L2, CLOSE = 100.0, 1e-4


def run(setting):
    project = setting.project(REFERENCE, REFERENCE_DAYS, train={"negative_rate": 1.0})
    shards, inputs = [day.shard for day in project.extract(8).days], configured_inputs(project.config)
    factors, rows = learn_factors(inputs, (), rows_of(shards)), rows_of(shards[:8])
    l2 = dict.fromkeys([*((name,) for name in FACTORS), *fifty_conjunctions()], L2)

    def design(part=rows):
        return Design(part, factors, "UTC", 24)

    def objective(fitted):
        return total_loss(fitted.rows) + L2 / 2 * np.sum(np.square(fitted.weights.values, dtype=float))

    best = fit(design(), l2, tolerance=1e-7)
    optimum = objective(best)
    for tolerance in (ROUGH, ROUGH / 2, ROUGH / 4, ROUGH / 10):
        ours, fitted = timed(lambda tolerance=tolerance: fit(design(), l2, tolerance=tolerance))
        if objective(fitted) < optimum * (1 + CLOSE):
            break
    say("adcore", ours, objective(fitted) / optimum - 1)
    theirs = _scikit_learn(best, optimum)

    base = fit(design(), {(name,): 10.0 for name in FACTORS}, tolerance=ROUGH)
    pairs, sizes = (
        list(combinations(sorted(FACTORS), 2)),
        {name: len(base.objective.layout.design.column((name,)).slots) for name in FACTORS},
    )
    reference = fit(design(rows_of(shards[8:])), {}).rows
    screening = timed(lambda: screen(pairs, sizes, base.rows, reference), 2)[0]
    grouping = _group_by(shards, pairs)
    yield table(
        ("Work", "adcore", "Peer", "Ratio"),
        [
            (
                "Fit to 1e-4 of the optimum, layout included",
                f"{ours:.1f} s",
                f"scikit-learn `lbfgs`, {theirs:.0f} s",
                f"{theirs / ours:.1f}",
            ),
            (
                "Score 351 candidates",
                f"{screening:.1f} s",
                f"DuckDB `GROUP BY`s, {grouping:.0f} s",
                f"{grouping / screening:.1f}",
            ),
        ],
    )


def _scikit_learn(best, optimum):
    """On a ready matrix of just the slots in use, at the loosest tolerance that gets close enough."""
    layout = best.objective.layout
    _, columns = np.unique(layout.slots, return_inverse=True)
    columns = columns.astype(np.int32)

    def indices(block):
        return np.column_stack(
            [columns[table][block.codes[feature].values] for feature, table in layout.tables.items()]
        )

    parts = layout.design.blocks.sum(lambda block: [(indices(block), block.labels)])
    entries, labels = np.vstack([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    starts = np.arange(0, entries.size + 1, entries.shape[1], dtype=np.int32)
    matrix = scipy.sparse.csr_matrix((np.ones(entries.size), entries.ravel(), starts))
    for tolerance in (1e-4, 3e-5, 1e-5, 3e-6):
        model = LogisticRegression(C=1 / L2, tol=tolerance, max_iter=2000)
        seconds = timed(lambda model=model: model.fit(matrix, labels))[0]
        value = row_losses(labels, model.predict_proba(matrix)[:, 1]).sum() + L2 / 2 * np.sum(model.coef_**2)
        say("scikit-learn", tolerance, seconds, value / optimum - 1)
        if value < optimum * (1 + CLOSE):
            return seconds
    raise AssertionError("scikit-learn did not get close enough")


def _group_by(shards, pairs):
    rows = pa.Table.from_batches([shard.batch for shard in shards])
    rows = rows.rename_columns([name.removeprefix("category:") for name in rows.column_names])
    with duckdb.connect() as database:
        database.execute("CREATE TABLE t AS SELECT *, label - 0.13::FLOAT AS g, 0.11::FLOAT AS h FROM rows")
        queries = [
            f'SELECT sum(g * g / (h + 10)) FROM (SELECT sum(g) g, sum(h) h FROM t GROUP BY "{a}", "{b}")'
            for a, b in pairs
        ]
        return timed(lambda: [database.execute(query).fetchall() for query in queries])[0]
