"""Deleting old versions."""

from collections import defaultdict
from datetime import timedelta
from pathlib import PurePosixPath

from adcore.store.artifact import MANIFEST
from adcore.store.pointer import rollback_target
from adcore.store.records import LogTime, log_day, now
from adcore.store.store import Store, report_key, verdict_key

KEEP_DAYS = 30
"""The log days whose versions are spared by default. More take space; fewer shorten the reach of a rollback."""
_KEEP_HOURLY_DAYS = 2
"""The log days whose hourly versions are all spared. More take space; fewer leave too few to undo an incident with."""
_MAX_UPLOAD_TIME = timedelta(days=1)
"""How long an unfinished upload is spared. Shorter could delete one that is under way; longer leaves litter."""


def prunable(store: Store, keep_days: int = KEEP_DAYS) -> dict[str, list[str]]:
    """Return the keys that may be deleted, by the name of their old version or abandoned upload.

    The live version, its rollback target, their bases and the versions of the last `keep_days` log days are spared.
    Hourly versions are spared only for the newest days, or as the last of a day that has no trusted night.
    """
    pointer, complete = store.last_pointer(), store.versions()
    protected = set(filter(None, [pointer.version, rollback_target(store, pointer)] if pointer else []))
    # An hourly version's incident is undone from these, and the next night is compared with them.
    for manifest in filter(None, map(store.manifest, [name for name in protected if LogTime.of(name).is_hourly])):
        protected |= {manifest.base, manifest.training.day_parent or manifest.base}
    # Counted from the newest log day, so that a store whose nights have stopped keeps its last month.
    newest = min(now().date(), log_day(complete[-1])) if complete else now().date()
    recent = [version for version in complete if (newest - log_day(version)).days < keep_days]
    trusted = set(store.trusted_before(newest))
    protected |= {
        version
        for version in recent
        if not LogTime.of(version).is_hourly
        or (newest - log_day(version)).days < _KEEP_HOURLY_DAYS
        or version in trusted
    }

    keys = defaultdict(list)
    for key, written in (store.backend.list("versions") | store.backend.list("uploads")).items():
        path = PurePosixPath(key)
        name = path.parts[1] if path.parts[0] == "versions" else path.stem
        keys[name].append(key)
        unfinished = name not in complete or path.parts[0] == "uploads"
        if unfinished and now() - written < _MAX_UPLOAD_TIME:
            protected.add(name)
    # With its manifest gone first, a version that is half deleted no longer counts as one.
    return {
        name: [
            *sorted(keys[name], key=lambda key: not key.endswith(MANIFEST)),
            *([verdict_key(name), report_key(name)] if name in complete else []),
        ]
        for name in sorted(keys)
        if name not in protected
    }


def prune(store: Store, agreed: list[str], keep_days: int = KEEP_DAYS) -> list[str]:
    """Delete the `agreed` versions and uploads that are still prunable, and return their names.

    They are checked again because the pointer may have moved while the user was asked.
    """
    deleted = []
    for name, keys in prunable(store, keep_days).items():
        pointer = store.pointer()
        if name in agreed and not (pointer and pointer.version == name):
            for key in keys:
                store.backend.delete(key)
            deleted.append(name)
    return deleted
