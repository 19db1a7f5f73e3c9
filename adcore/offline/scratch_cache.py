"""A scratch copy of a model's cache, so that offline work can use its days and never replace one.

A cached day may be the only copy of logs that have expired, and extraction deletes the copies that it supersedes.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from adcore.config.schema import Config
from adcore.days.extraction import cluster_of
from adcore.files import remove
from adcore.logs.cache import FileCache, cache_lock
from adcore.resources import set_resource_limits
from adcore.rows.workers import run_everywhere

_ENTRIES = {"days": "*/*", "files": "*", "surveys": "*"}
"""The cache's folders, each with the pattern of the entries in it that stand alone."""


@contextmanager
def scratch_cache(config: Config, number: int = 0) -> Iterator[Config]:
    """Yield the config with a scratch copy of its cache, and afterwards give the real cache any entries that it lacks.

    The copy is made of hard links. Configs that read other logs need different `number`s.
    """
    folder = config.cache_folder.parent / f".offline-{number}"
    scratch = config.model_copy(update={"cache": config.cache.model_copy(update={"path": str(folder)})})
    cluster, real, copy = cluster_of(config), FileCache.of(config), FileCache.of(scratch)
    with cache_lock(scratch):
        set_resource_limits(config.memory.bytes, scratch.cache_folder)
        with cache_lock(config):
            run_everywhere(cluster, partial(_link_entries, real, copy))
        try:
            yield scratch
            with cache_lock(config, wait=False) as is_free:
                if is_free:
                    run_everywhere(cluster, partial(_move_new_entries, copy, real))
        finally:
            run_everywhere(cluster, partial(_clear, copy))


def _link_entries(real: FileCache, copy: FileCache) -> None:
    """Make a cache into a copy of the real one, in place of whatever a killed command left there."""
    _clear(copy)
    for name in _ENTRIES:
        if (real.folder / name).exists():
            shutil.copytree(real.folder / name, copy.folder / name, copy_function=_link_or_copy)


def _link_or_copy(source: str, target: str) -> None:
    """Make a hard link to a file or, on a file system that has none, a copy."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _move_new_entries(copy: FileCache, real: FileCache) -> None:
    """Move to the real cache each entry that it lacks: a parsed file, or a day for settings with no copy of it."""
    for name, pattern in _ENTRIES.items():
        for entry in list((copy.folder / name).glob(pattern)):
            if not (target := real.folder / entry.relative_to(copy.folder)).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(entry, target)


def _clear(copy: FileCache) -> None:
    """Delete all of a scratch cache but its lock."""
    for name in _ENTRIES:
        remove(copy.folder / name)
