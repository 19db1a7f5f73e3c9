"""Nightly retraining of ad click and conversion models."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from adcore.estimator.classifier import Classifier as Classifier
    from adcore.runs.direct import run as run
    from adcore.serving.scorer import Scorer

__all__ = ["Scorer"]  # a bidder's `import *` must not load the trainer

_MODULES = {"Scorer": "serving.scorer", "run": "runs.direct", "Classifier": "estimator.classifier"}
"""Where each public name is defined. They are imported on first use, so that each caller loads only what it needs."""


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'adcore' has no attribute {name!r}")
    if name not in __all__:
        from adcore.distributions import require_trainer

        require_trainer(f"adcore.{name}")
    return getattr(import_module(f"adcore.{_MODULES[name]}"), name)
