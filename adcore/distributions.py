"""Telling `adcore` from `adcore-scorer`. They have the same files, but only the first has the trainer's libraries."""

from functools import cache
from importlib import metadata

from adcore.errors import NoTrainerError


@cache
def installed_versions() -> dict[str, str]:
    """Return the version of each of the two distributions that is installed."""
    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in ("adcore", "adcore-scorer"))
    return {name: distribution.version for name, distribution in found if distribution}


def is_scorer_only() -> bool:
    """Return whether `adcore-scorer` is installed without `adcore`."""
    return list(installed_versions()) == ["adcore-scorer"]


def require_trainer(name: str) -> None:
    """Raise NoTrainerError if the trainer isn't installed, or another version's scorer may have replaced its files."""
    if is_scorer_only():
        raise NoTrainerError(f"{name} needs the trainer, and only adcore-scorer is installed; install adcore instead")
    if len(set(installed_versions().values())) > 1:
        both = " and ".join(map(" ".join, installed_versions().items()))
        raise NoTrainerError(f"{both} share their files; uninstall both, and install adcore, which has the scorer too")
