"""The peers. Each tries its settings on the last day of training, and trains again on all days with the best."""

import subprocess
import sys
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from string import ascii_letters
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from benchmarks.common import row_losses, say


@dataclass(frozen=True)
class Problem:
    """Frames with the label in `click`."""

    earlier: pd.DataFrame
    last: pd.DataFrame
    test: pd.DataFrame
    categorical: list[str]
    numeric: list[str] = field(default_factory=list)

    @property
    def columns(self):
        return [*self.categorical, *self.numeric]

    def binned(self):
        """For the linear peers: each number as 20 quantiles."""
        edges = {name: self.earlier[name].quantile(np.arange(1, 20) / 20) for name in self.numeric}
        frames = (self.earlier, self.last, self.test)
        return [rows.assign(**{name: np.searchsorted(at, rows[name]) for name, at in edges.items()}) for rows in frames]


def _tuned(name, grid, train_and_predict, earlier, last, test):
    losses = [row_losses(last.click, train_and_predict(settings, earlier, last)).mean() for settings in grid]
    best = grid[int(np.argmin(losses))]
    say(name, best)
    return train_and_predict(best, pd.concat([earlier, last]), test)


def scikit_learn(problem):
    def train_and_predict(strength, train, test):
        encoder = OneHotEncoder(handle_unknown="ignore")
        model = LogisticRegression(C=strength, tol=1e-5, max_iter=1000).fit(
            encoder.fit_transform(train[problem.columns]), train.click
        )
        return model.predict_proba(encoder.transform(test[problem.columns]))[:, 1]

    return _tuned("scikit-learn", [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3], train_and_predict, *problem.binned())


def light_gbm(problem):
    kinds = {
        name: pd.CategoricalDtype(pd.concat([problem.earlier, problem.last])[name].unique())
        for name in problem.categorical
    }

    def data(rows):
        codes = {name: kind.categories.get_indexer(rows[name]) for name, kind in kinds.items()}
        return rows[problem.columns].assign(**codes).to_numpy(np.float32)

    def dataset(rows, like=None):
        return lightgbm.Dataset(data(rows), rows.click, like, categorical_feature=list(range(len(kinds))))

    tries = []
    for leaves, smoothing in product((7, 31, 127), (10, 100, 500)):
        settings = {"objective": "binary", "learning_rate": 0.07, "feature_fraction": 0.5, "verbose": -1}
        settings |= {"num_leaves": leaves, "cat_smooth": smoothing, "cat_l2": smoothing}
        train = dataset(problem.earlier)
        stopping = lightgbm.early_stopping(25, verbose=False)
        booster = lightgbm.train(settings, train, 1500, [dataset(problem.last, train)], callbacks=[stopping])
        tries.append((booster.best_score["valid_0"]["binary_logloss"], booster.best_iteration, settings))
    _, trees, settings = min(tries, key=lambda each: each[0])
    say("LightGBM", trees, settings)
    return lightgbm.train(settings, dataset(pd.concat([problem.earlier, problem.last])), trees).predict(
        data(problem.test)
    )


def vowpal_lines(rows, columns):
    """A namespace for each column, so that any two can interact."""
    lines = pd.Series(np.where(rows.click, "1", "-1"), rows.index)
    for letter, name in zip(ascii_letters, columns, strict=False):
        lines += f" |{letter} v" + rows[name].astype(str).str.replace(r"[\s:|]", "_", regex=True)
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

        def train_and_predict(settings, train, test):
            command = [sys.executable, "-m", "vowpalwabbit", "--quiet"]
            model, out = f"{scratch}/model", f"{scratch}/out"
            options = f"-b 24 --loss_function logistic --ftrl {settings}".split()
            subprocess.run([*command, "-d", file(train), "-f", model, *options], check=True)
            subprocess.run([*command, "-d", file(test), "-i", model, "-t", "-p", out], check=True)
            return expit(np.loadtxt(out))

        grid = [f"--ftrl_alpha {alpha} --ftrl_beta 1 --l2 {l2}" for alpha, l2 in product((0.03, 0.1, 0.3), (0, 3, 30))]
        grid += [
            f"--ftrl_alpha {alpha} --ftrl_beta 1 --l1 {l1} -q ::" for alpha, l1 in product((0.01, 0.03, 0.1), (0, 3))
        ]
        return _tuned("Vowpal Wabbit", grid, train_and_predict, *problem.binned())


PEERS = {"Vowpal Wabbit": vowpal_wabbit, "scikit-learn": scikit_learn, "LightGBM": light_gbm}
