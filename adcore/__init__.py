"""Nightly retraining of ad click and conversion models."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from adcore.serving.scorer import Scorer

__all__ = ["Scorer"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `adcore --help` doesn't wait for numba.
    if name == "Scorer":
        from adcore.serving.scorer import Scorer

        return Scorer
    raise AttributeError(f"module 'adcore' has no attribute {name!r}")
