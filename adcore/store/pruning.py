"""Deleting old versions."""

from collections import defaultdict
from datetime import timedelta
from pathlib import PurePosixPath

from adcore.store.artifact import MANIFEST
from adcore.store.pointer import rollback_target
from adcore.store.records import log_day, now
from adcore.store.store import Store, report_key, verdict_key

KEEP_DAYS = 30
_UPLOAD_TIME = timedelta(days=1)


def prunable(store: Store, keep_days: int = KEEP_DAYS) -> dict[str, list[str]]:
    """The keys that could go, under the name of their version or of the scrap that they are."""
    pointer, complete = store.last_pointer(), store.versions()
    kept = {pointer.version, rollback_target(store, pointer)} if pointer else set()
    # Counted from the newest log day, so that a store whose nights have stopped keeps its last month.
    newest = min(now().date(), log_day(complete[-1])) if complete else now().date()
    kept |= {version for version in complete if (newest - log_day(version)).days < keep_days}

    keys = defaultdict(list)
    for key, written in (store.backend.list("versions") | store.backend.list("uploads")).items():
        path = PurePosixPath(key)
        name = path.parts[1] if path.parts[0] == "versions" else path.stem
        keys[name].append(key)
        unfinished = name not in complete or path.parts[0] == "uploads"
        if unfinished and now() - written < _UPLOAD_TIME:
            kept.add(name)
    # With its manifest gone first, a version that is half deleted no longer counts as one.
    return {
        name: [
            *sorted(keys[name], key=lambda key: not key.endswith(MANIFEST)),
            *([verdict_key(name), report_key(name)] if name in complete else []),
        ]
        for name in sorted(keys)
        if name not in kept
    }


def prune(store: Store, agreed: list[str], keep_days: int = KEEP_DAYS) -> list[str]:
    """Delete those of the agreed that can still go: the pointer may have moved while the user was asked."""
    deleted = []
    for name, keys in prunable(store, keep_days).items():
        pointer = store.pointer()
        if name in agreed and not (pointer and pointer.version == name):
            for key in keys:
                store.backend.delete(key)
            deleted.append(name)
    return deleted
