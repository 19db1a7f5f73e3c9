"""Peers against the clock, on input that is ready in their own form."""

import multiprocessing
import warnings
from contextlib import suppress
from math import inf, isfinite
from string import ascii_letters
from unittest.mock import patch

import duckdb
import numpy as np
import pyarrow as pa
import scipy.sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model._linear_loss import LinearModelLoss

from adcore.synthetic.exchange import FACTORS
from benchmarks.common import Clock, clocked, measured, row_losses, say
from benchmarks.fitting import L2
from benchmarks.peers import vowpal_interactions

ONE_PASS = ("--ftrl", "--example_queue_limit", 8192)


class _Arrived(Exception):  # noqa: N818
    pass


SOLVERS = [(name, width) for name in ("lbfgs", "newton-cg") for width in ("float32", "float64")]
SOLVERS += [("liblinear", "float64"), ("saga", "float32")]


def race_scikit_learn(fitted, goal, solvers=SOLVERS):
    """The solver that first brings the objective under the goal, and its clock. One that has lost is stopped."""
    (matrix, labels), times = _matrix(fitted), {}
    for name, width in solvers:
        pool = multiprocessing.get_context("fork").Pool(1, _share, (matrix.astype(width, copy=False), labels))
        with pool, suppress(multiprocessing.TimeoutError):
            limit = min((clock.seconds for clock in times.values() if isfinite(clock.seconds)), default=None)
            times[name, width] = pool.apply_async(_solve, (name, goal)).get(limit)
        say(name, width, times.get((name, width), "stopped"))
    return min(times.items(), key=lambda item: item[1])


def _matrix(fitted):
    """With a column for just the slots in use."""
    layout = fitted.objective.layout
    slots, columns = np.unique(layout.slots, return_inverse=True)

    def rows(block):
        indices = [columns[table][block.codes[f].values].astype(np.int32) for f, table in layout.tables.items()]
        return [np.sort(np.column_stack(indices))], [block.labels]

    indices, labels = map(np.concatenate, layout.design.blocks.sum(rows))
    starts = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int32)
    return scipy.sparse.csr_array(
        (np.ones(indices.size, np.float32), indices.ravel(), starts), (len(labels), len(slots))
    ), labels


def _share(*problem):
    global _problem
    _problem = problem


def _solve(solver, goal):
    """Two solvers can be watched, and stop at the goal. The others try ever tighter tolerances, each timed alone."""
    matrix, labels = _problem
    real = LinearModelLoss.loss_gradient, LinearModelLoss.loss

    def watched(function):
        def call(*arguments, **options):
            result = function(*arguments, **options)
            if (result[0] if isinstance(result, tuple) else result) * len(labels) < goal:
                raise _Arrived
            return result

        return call

    warnings.simplefilter("ignore")
    for tolerance in (1e-12,) if solver in ("lbfgs", "newton-cg") else (1e-2, 1e-3, 1e-4, 1e-5):
        model = LogisticRegression(C=1 / L2, solver=solver, tol=tolerance, max_iter=10_000, intercept_scaling=100)
        started = Clock.now()
        try:
            with patch.multiple(LinearModelLoss, loss_gradient=watched(real[0]), loss=watched(real[1])):
                clock = clocked(lambda model=model: model.fit(matrix, labels))[0]
        except _Arrived:
            return Clock.now() - started
        if row_losses(labels, model.predict_proba(matrix)[:, 1]).sum() + L2 / 2 * np.sum(model.coef_**2) < goal:
            return clock
    return Clock(inf, inf)


class Vowpal:
    """Vowpal Wabbit on its own binary cache of some days."""

    def __init__(self, folder, days):
        # With a cache in place the text is passed over, but it must be named for anything to be read.
        self._folder = folder
        self._data = "-d", self._text(pa.concat_tables(days), "train"), "--cache_file", folder / "train.cache", "-b", 24
        self._run(*self._data, "-k")

    def train(self, conjunctions, *options):
        interactions = vowpal_interactions(FACTORS, conjunctions)
        return self._run(*self._data, "--loss_function", "logistic", *interactions, *options)

    def best_pass(self, conjunctions, test):
        """The quickest run, and the least next-day loss, of any of several settings."""
        model, out, text, tries = self._folder / "model", self._folder / "out", self._text(test, "test"), []
        for alpha, l1 in ((0.03, 0), (0.1, 3), (0.03, 3)):
            run = self.train(conjunctions, *ONE_PASS, "--ftrl_alpha", alpha, "--ftrl_beta", 1, "--l1", l1, "-f", model)
            self._run("-d", text, "-i", model, "-t", "-p", out)
            tries.append((run, row_losses(np.asarray(test["click"]), expit(np.loadtxt(out))).mean()))
        say("Vowpal Wabbit", tries)
        return [min(each) for each in zip(*tries, strict=True)]

    def _text(self, rows, name):
        fields = "".join(f" || ' |{letter} ' || {each}" for letter, each in zip(ascii_letters, FACTORS, strict=False))
        path = self._folder / f"{name}.txt"
        duckdb.from_arrow(rows).project(f"(2 * click - 1)::VARCHAR{fields}").write_csv(str(path), header=False)
        return path

    def _run(self, *arguments):
        return measured("-m", "vowpalwabbit", "--quiet", *arguments)
