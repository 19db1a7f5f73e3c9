"""The scikit-learn estimator."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import logit

from adcore.compiled import Floats, Integers
from adcore.config.loading import parse_config
from adcore.config.schema import Config
from adcore.errors import ConfigError, InputError, did_you_mean
from adcore.estimator import summary, training
from adcore.estimator.columns import columns_of, features_by_type
from adcore.limits import MAX_COUNT, MAX_TRAINING_DAYS
from adcore.serving.nested_fields import enclosing_key
from adcore.serving.scorer import Scorer
from adcore.store.artifact import POSTERIOR, Artifact, unpack

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_random_state, column_or_1d
    from sklearn.utils.multiclass import type_of_target
    from sklearn.utils.validation import check_is_fitted
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("adcore.Classifier needs scikit-learn, which adcore's extra `sklearn` has") from error

Names = Sequence[str] | str | None


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A night's selection and fit on a pandas, Polars or Arrow table, as a binary scikit-learn classifier.

    Give it columns as they are logged: it needs no encoding, scaling or imputation.

    Args:
        categorical: The columns of ids and other categories. With no column named here, in `numeric` or in `lists`,
            floats and decimals are numeric, lists are lists, times are left out, and the rest are categorical.
        numeric: The columns of numbers.
        lists: The columns of lists, each with the separator that it has as text.
        time: The column with each row's time. With it, features are selected on the latest days, as in a night.
            Without it, the rows are split at random.
        time_factors: "hour_of_day", "day_of_week" or both, read from `time`.
        timezone: The zone of the days, and of times without an offset.
        training_only: Columns that are fitted and then averaged out, since they are unknown when predicting.
        conjunctions: Feature crosses that the model always has.
        max_conjunctions: The most crosses that selection may add.
        low_rank: Whether selection may give pairs of many-level columns a low-rank term.
        l2: One λ for all features. By default each has its own, which is learned.
        bits: The weight table has 2^bits slots. By default the size is chosen.
        negative_rate: The share of the negatives that the rows have, if they were sampled. Predictions undo it.
        random_state: The seed of the split, where there is no `time`.

    Attributes:
        classes_: The two labels, of which the second is the positive.
        scorer_: The `Scorer` of the fitted model, as a bidder would have it.
        conjunctions_: The model's feature crosses, as tuples of names.
        low_rank_: The pairs of columns that have a low-rank term.
        l2_: Each feature's λ, by name.
        dropped_: Why each feature that selection dropped was dropped, by name.
        holdout_: The metrics on the held-out rows, from before the last fit learned those too.
    """

    def __init__(
        self,
        categorical: Names = None,
        numeric: Names = None,
        *,
        lists: Mapping[str, str] | None = None,
        time: str | None = None,
        time_factors: Names = None,
        timezone: str = "UTC",
        training_only: Names = None,
        conjunctions: Sequence[Sequence[str]] | None = None,
        max_conjunctions: int = 50,
        low_rank: bool = False,
        l2: float | None = None,
        bits: int | None = None,
        negative_rate: float = 1.0,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.categorical = categorical
        self.numeric = numeric
        self.lists = lists
        self.time = time
        self.time_factors = time_factors
        self.timezone = timezone
        self.training_only = training_only
        self.conjunctions = conjunctions
        self.max_conjunctions = max_conjunctions
        self.low_rank = low_rank
        self.l2 = l2
        self.bits = bits
        self.negative_rate = negative_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        """Select features and fit the model. A `sample_weight` is the whole number of rows that each stands for."""
        columns = columns_of(X)
        config = self._config(columns)
        classes, labels = _binary_labels(y)
        counts = None if sample_weight is None else _counts(sample_weight)
        if len(sizes := {*map(len, columns.values()), len(labels), len(labels if counts is None else counts)}) > 1:
            raise InputError(f"the columns, labels and weights have inconsistent numbers of samples: {sorted(sizes)}")
        if counts is not None and not counts.any():
            raise InputError("sample_weight is zero for every row")
        times = training.read_times(config, columns) if self.time else check_random_state(self.random_state)
        artifact = training.train(config, columns, labels, counts, times)

        manifest = artifact.manifest
        self.classes_, self.n_features_in_, self.feature_names_in_ = classes, len(columns), np.array([*columns], object)
        self.conjunctions_ = [feature for feature in manifest.features if len(feature) > 1]
        self.low_rank_ = list(manifest.low_rank)
        self.l2_, self.holdout_ = dict(manifest.training.l2), manifest.metrics
        self.dropped_ = {name: manifest.training.dropped[name] for name in manifest.training.dropped_features}
        self._files, self._facts = dict(artifact.files), self._facts_of(config, labels, counts)
        self._scorer: Scorer | None = None
        return self

    @property
    def scorer_(self) -> Scorer:
        """The scorer of the fitted model, with its posterior."""
        check_is_fitted(self)
        self._scorer = self._scorer or Scorer(self._artifact(), posterior=True)
        return self._scorer

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """Return the probabilities of the two classes, with the shape (rows, 2)."""
        positive = self.scorer_.score_batch(columns_of(X, list(self.feature_names_in_)))
        return np.column_stack([1 - positive, positive])

    def decision_function(self, X: Any) -> Floats:  # noqa: N803
        """Return each row's log odds of being positive."""
        return np.asarray(logit(self.predict_proba(X)[:, 1]))

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        """Return each row's likelier class. Where positives are rare that says little, so use `predict_proba`."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def summary(self) -> str:
        """Return the fitted model's rows, holdout metrics, features and λs as text."""
        check_is_fitted(self)
        return summary.as_text(self._artifact().manifest, self._facts)

    def _repr_html_(self) -> str:
        """Return what a notebook shows: the summary or, before fitting, scikit-learn's diagram."""
        if not hasattr(self, "classes_"):
            return str(super()._repr_html_())
        return summary.as_html(self._artifact().manifest, self._facts)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """Return scikit-learn's forms for a notebook, with `_repr_html_` as the HTML."""
        forms = dict(super()._repr_mimebundle_(**options))
        return forms | {"text/html": self._repr_html_()} if "text/html" in forms else forms

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model's files and not its scorer, so that a pickle opens wherever a stored version does."""
        return {name: None if name == "_scorer" else value for name, value in super().__getstate__().items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _artifact(self) -> Artifact:
        """Return the fitted model as a version's files."""
        return unpack(self._files.__getitem__, "the fitted model", [POSTERIOR])

    def _config(self, columns: dict[str, Any]) -> Config:
        """Return the parameters as a config for these columns, or raise `InputError` if they don't suit those."""
        if self.time_factors and not self.time:
            raise InputError("time_factors are read from `time`, which isn't set")
        named = {"categorical": self.categorical, "numeric": self.numeric, "lists": self.lists}
        if all(names is None for names in named.values()):
            named = features_by_type({name: column for name, column in columns.items() if name != self.time})
        features = named | {"time": self.time_factors, "training_only": self.training_only}
        logs = {"path": "-", "time": self.time or "-", "timezone": self.timezone, "negative_rate": self.negative_rate}
        settings = {
            "logs": logs,
            "label": {"column": "(y)"},
            "features": features | {"conjunctions": self.conjunctions},
            "selection": {"max_conjunctions": self.max_conjunctions, "low_rank": self.low_rank},
            "train": {"days": MAX_TRAINING_DAYS, "l2": self.l2, "bits": self.bits},
        }
        try:
            config = parse_config({"name": "classifier", "store": "-"} | _plain(settings), Path())
        except ConfigError as error:
            raise InputError(re.sub(r"^\w+\.", "", str(error).replace("features.time", "time_factors"))) from None
        wanted = [*config.features.categorical, *config.features.numeric, *config.features.lists]
        for name in filter(None, [*wanted, self.time]):
            if name not in columns and not enclosing_key(name, columns):
                raise InputError(f"no column {name!r}{did_you_mean(name, columns)}")
        return config

    def _facts_of(self, config: Config, labels: Integers, counts: Integers | None) -> list[tuple[str, str]]:
        """Return what the summary says of the rows and the columns, as labels with texts."""
        split = f"by {self.time}" if self.time else "at random"
        unused = [name for name in self.feature_names_in_ if name not in (*config.features.names, self.time)]
        negatives, positives = np.bincount(labels, counts)
        facts = {
            "rows": f"{negatives + positives:,.0f}, of which {positives:,.0f} are positive; split {split}",
            "numeric": ", ".join(config.features.numeric),
            "not read": ", ".join(unused),
        }
        return [(label, fact) for label, fact in facts.items() if fact]


def _plain(value: Any) -> Any:
    """Return a parameter as a config file would give it: with lists and numbers of Python's own, and no None."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    return value.tolist() if hasattr(value, "tolist") else value


def _binary_labels(y: Any) -> tuple[np.ndarray, Integers]:
    """Return the two classes in order, and 1 for each row that has the second. Any other target raises."""
    y = column_or_1d(np.asarray(y), warn=True)
    if (kind := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
        raise InputError(f"Only binary classification is supported, and y is {kind}")
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"y has {len(classes)} class in {len(y):,} samples, and a model needs two")
    return classes, labels


def _counts(sample_weight: Any) -> Integers:
    """Return weights as counts of rows, or raise unless they are whole numbers."""
    weights = column_or_1d(np.asarray(sample_weight, float))
    if not np.all((weights >= 0) & (weights <= MAX_COUNT) & (weights == np.floor(weights))):
        raise InputError(
            f"sample_weight counts rows, so it takes whole numbers from 0 to {MAX_COUNT:,}; for sampled negatives, "
            "set negative_rate"
        )
    return np.asarray(weights, np.int64)
