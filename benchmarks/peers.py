"""The peers. Each tries its settings on the day before the tests, and trains again for each test day with the best."""

import subprocess
import sys
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from string import ascii_letters
from tempfile import TemporaryDirectory

import lightgbm
import myfm
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, Pool
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from benchmarks.common import Clock, clocked, row_losses, say


@dataclass(frozen=True)
class Problem:
    """Frames in order of time, with the label in `click`."""

    earlier: pd.DataFrame
    last: pd.DataFrame
    tests: list[pd.DataFrame]
    categorical: list[str]
    crosses: list[tuple[str, str]]
    """The pairs of columns that someone who knows such logs would try."""
    numeric: list[str] = field(default_factory=list)

    @property
    def columns(self):
        return [*self.categorical, *self.numeric]

    def nights(self):
        """Yield each test day after all the rows before it."""
        for index, test in enumerate(self.tests):
            yield pd.concat([self.earlier, self.last, *self.tests[:index]]), test

    def binned(self):
        """For the linear peers: each number as 20 quantiles."""
        edges = {name: self.earlier[name].quantile(np.arange(1, 20) / 20) for name in self.numeric}
        earlier, last, *tests = (
            rows.assign(**{name: np.searchsorted(at, rows[name]) for name, at in edges.items()})
            for rows in (self.earlier, self.last, *self.tests)
        )
        return replace(self, earlier=earlier, last=last, tests=tests)


def _tuned(name, grid, predict_with_each, problem):
    """`predict_with_each` takes a list of settings, training rows and test rows, and yields predictions for each."""
    tries = predict_with_each(grid, problem.earlier, problem.last)
    best = grid[int(np.argmin([row_losses(problem.last.click, predicted).mean() for predicted in tries]))]
    say(name, best)
    return np.concatenate([next(predict_with_each([best], *night)) for night in problem.nights()])


def scikit_learn(problem):
    """One-hot logistic regression. Scaling the crosses gives them a penalty of their own, or turns them off."""

    def crossed(rows):
        texts = rows[problem.columns].astype(str).fillna("")
        return texts.assign(**{f"{a} x {b}": texts[a] + "|" + texts[b] for a, b in problem.crosses})

    def predict_with_each(grid, train, test):
        encoder = OneHotEncoder(handle_unknown="ignore")
        known, new = encoder.fit_transform(crossed(train)), encoder.transform(crossed(test))
        plain = sum(map(len, encoder.categories_[: len(problem.columns)]))
        for strength, scale in grid:
            scales = np.where(np.arange(known.shape[1]) < plain, 1, scale)
            model = LogisticRegression(C=strength, tol=1e-5, max_iter=1000)
            yield model.fit(known.multiply(scales).tocsr(), train.click).predict_proba(new.multiply(scales))[:, 1]

    grid = list(product((0.003, 0.01, 0.03, 0.1, 0.3, 1, 3), (0, 0.4, 1)))
    return _tuned("scikit-learn", grid, predict_with_each, problem.binned())


def light_gbm(problem):
    """Return its settings to try, and a function that trains with one."""

    def train_and_predict(settings, trees, train, test, stops_early):
        kinds = {name: pd.Index(train[name].unique()) for name in problem.categorical}
        known, new = (
            rows[problem.columns].assign(**{name: kind.get_indexer(rows[name]) for name, kind in kinds.items()})
            for rows in (train, test)
        )
        known, new, categorical = known.to_numpy(np.float32), new.to_numpy(np.float32), list(range(len(kinds)))
        rows = lightgbm.Dataset(known, train.click, categorical_feature=categorical)
        watched = [lightgbm.Dataset(new, test.click, rows, categorical_feature=categorical)] if stops_early else []
        stopping = [lightgbm.early_stopping(25, verbose=False)] if stops_early else []
        booster = lightgbm.train(settings, rows, trees, watched, callbacks=stopping)
        return booster.predict(new), booster.best_iteration

    common = {"objective": "binary", "learning_rate": 0.07, "feature_fraction": 0.5, "verbose": -1}
    grid = [
        common | {"num_leaves": leaves, "cat_smooth": smoothing, "cat_l2": smoothing}
        for leaves, smoothing in product((7, 31, 127), (10, 100, 500))
    ]
    return grid, train_and_predict


def cat_boost(problem):
    """Return its settings to try, and a function that trains with one.

    It crosses up to `max_ctr_complexity` columns, which is so slow on wide logs that they get fewer settings.
    """

    def pool(rows):
        texts = {name: rows[name].astype(str).fillna("") for name in problem.categorical}
        return Pool(rows[problem.columns].assign(**texts), rows.click, problem.categorical)

    def train_and_predict(settings, trees, train, test, stops_early):
        model, new = CatBoostClassifier(iterations=trees, verbose=0, allow_writing_files=False, **settings), pool(test)
        model.fit(pool(train), **{"eval_set": new, "early_stopping_rounds": 25} if stops_early else {})
        return model.predict_proba(new)[:, 1], model.tree_count_

    if len(problem.columns) > 20:
        rate, shapes = 0.2, [(4, 1, False), (7, 1, False), (5, 2, False)]
    else:
        rate, shapes = 0.08, [*product((4, 6), (1, 4), [False]), (8, 2, False), (4, 2, True), (6, 4, True)]
    grid = [
        {"learning_rate": rate, "depth": depth, "max_ctr_complexity": members, "has_time": in_order}
        for depth, members, in_order in shapes
    ]
    return grid, train_and_predict


def tune_booster(name, problem):
    """Try each setting, and yield the tuning's clock so far with a function that trains by the best of them yet.

    The number of trees comes from stopping early on the last day. The function takes training rows and test rows.
    """

    def predict(settings, trees, train, test):
        return train_and_predict(settings, trees, train, test, False)[0]

    grid, train_and_predict = BOOSTERS[name](problem)
    spent, least = Clock(0, 0), np.inf
    for settings in grid:
        clock, (predicted, trees) = clocked(
            partial(train_and_predict, settings, 1500, problem.earlier, problem.last, True)
        )
        if (loss := row_losses(problem.last.click, predicted).mean()) < least:
            least, best = loss, partial(predict, settings, trees)
            say(name, trees, settings)
        yield (spent := spent + clock), best


def _boosted(name, problem):
    *_, (_, predict) = tune_booster(name, problem)
    return np.concatenate([predict(*night) for night in problem.nights()])


def vowpal_lines(rows, columns):
    """A namespace for each column, so that any two can interact."""
    lines = pd.Series(np.where(rows.click, "1", "-1"), rows.index)
    for letter, name in zip(ascii_letters, columns, strict=False):
        lines += f" |{letter} v" + rows[name].astype(str).fillna("").str.replace(r"[\s:|]", "_", regex=True)
    return lines.tolist()


def vowpal_interactions(columns, conjunctions):
    letters = dict(zip(columns, ascii_letters, strict=False))
    return [f"--interactions={''.join(map(letters.get, members))}" for members in conjunctions]


def vowpal_wabbit(problem):
    """FTRL, with and without every pair of columns."""
    with TemporaryDirectory() as scratch:
        written = {}

        def file(rows):
            if (key := (len(rows), rows.click.sum())) not in written:
                written[key] = Path(scratch, f"{len(written)}.txt")
                written[key].write_text("\n".join(vowpal_lines(rows, problem.columns)) + "\n")
            return written[key]

        def predict_with_each(grid, train, test):
            command = [sys.executable, "-m", "vowpalwabbit", "--quiet"]
            model, out = f"{scratch}/model", f"{scratch}/out"
            for settings in grid:
                options = f"-b 24 --loss_function logistic --ftrl {settings}".split()
                subprocess.run([*command, "-d", file(train), "-f", model, *options], check=True)
                subprocess.run([*command, "-d", file(test), "-i", model, "-t", "-p", out], check=True)
                yield expit(np.loadtxt(out))

        grid = [f"--ftrl_alpha {alpha} --ftrl_beta 1 --l2 {l2}" for alpha, l2 in product((0.03, 0.1, 0.3), (0, 3, 30))]
        grid += [
            f"--ftrl_alpha {alpha} --ftrl_beta 1 --l1 {l1} -q ::" for alpha, l1 in product((0.01, 0.03, 0.1), (0, 3))
        ]
        return _tuned("Vowpal Wabbit", grid, predict_with_each, problem.binned())


def my_fm(problem, sweeps=200, start=0.1):
    """A Bayesian factorisation machine of rank 8, by Gibbs sampling. It learns a prior for each column by itself."""

    def train_and_predict(train, test):
        encoder = OneHotEncoder(handle_unknown="ignore")
        known = encoder.fit_transform(train[problem.columns].astype(str).fillna(""))
        groups = [*map(len, encoder.categories_)]
        model = myfm.MyFMClassifier(8, init_stdev=start)
        model.fit(known, train.click.to_numpy(), n_iter=sweeps, n_kept_samples=sweeps * 3 // 4, group_shapes=groups)
        return model.predict_proba(encoder.transform(test[problem.columns].astype(str).fillna("")))

    return np.concatenate([train_and_predict(*night) for night in problem.binned().nights()])


BOOSTERS = {"LightGBM": light_gbm, "CatBoost": cat_boost}
PEERS = {
    "Vowpal Wabbit": vowpal_wabbit,
    "scikit-learn": scikit_learn,
    **{name: partial(_boosted, name) for name in BOOSTERS},
    "myfm": my_fm,
}
