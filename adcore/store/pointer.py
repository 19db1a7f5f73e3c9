"""Moving the pointer, the record that names the live version: publishing, rolling back and resuming.

A rollback pins the pointer: no run moves it until someone resumes.
"""

from collections.abc import Callable, Collection
from datetime import date
from itertools import islice
from typing import Literal, NamedTuple
from uuid import uuid4

from adcore.errors import StoreError
from adcore.store.records import LogTime, Manifest, Move, Pointer, TrainingScope, log_day
from adcore.store.store import POINTER, POINTER_BACKUP, Store
from adcore.store.uploading import update_record

_MAX_HISTORY = 200
"""The latest moves that the pointer remembers, besides rollbacks.

More enlarge a file that bidders poll; fewer forget sooner which of a day's versions was live.
"""
_VERSIONS_SUGGESTED = 5
"""The versions that an error lists. More clutter it."""


class Promotion(NamedTuple):
    """The result of trying to make a version live, with the reason if it was only stored."""

    status: Literal["published", "unchanged", "stored"]
    reason: str = ""


def promote(store: Store, version: str, tainted: Collection[str] = ()) -> Promotion:
    """Make a version that has passed live, unless it was rolled back, the pointer is pinned or a later one is live.

    An hourly update gives the `tainted` versions that it replaces even if they are later. The hourly ones among those
    are marked as rolled back.
    """
    if not (store.has_passed(version) and (manifest := store.manifest(version))):
        raise StoreError(f"{store.location}: {version} has not passed, so it can't go live")
    restore(store)

    def forward(pointer: Pointer | None) -> Pointer | None:
        if pointer is None:
            return Pointer(version=version)
        if _reason_not_to_promote(pointer, manifest, tainted):
            return None
        undone = {*pointer.rolled_back, *(name for name in tainted if LogTime.of(name).is_hourly)}
        return pointer.model_copy(update={"version": version, "rolled_back": sorted(undone)})

    moved, pointer = _move_pointer(store, "publish", forward)
    if moved:
        return Promotion("published")
    return _reason_not_to_promote(pointer, manifest, tainted) or Promotion("unchanged")


def adopt(store: Store, night: str) -> None:
    """Record that hourly updates are to stem from a night's version, which counts as its going live."""

    def unless_adopted(pointer: Pointer | None) -> Pointer | None:
        names = (move.base or move.version for move in reversed(pointer.history if pointer else []))
        latest = next((name for name in names if LogTime.of(name) == LogTime.of(night)), None)
        return pointer.model_copy() if pointer and latest != night else None

    _move_pointer(store, "publish", unless_adopted, night)


def _reason_not_to_promote(pointer: Pointer, manifest: Manifest, tainted: Collection[str]) -> Promotion | None:
    """Return the result to report if the pointer shouldn't move to a version, or None if it should."""
    if pointer.version == (version := manifest.version):
        return Promotion("unchanged")
    if version in pointer.rolled_back:
        return Promotion("stored", "this version was rolled back; only a rollback to it can make it live")
    if manifest.base in pointer.rolled_back:
        return Promotion("stored", f"it stems from {manifest.base}, which was rolled back")
    if pointer.pinned:
        return Promotion("stored", f"a rollback has pinned {pointer.version}; a resume lifts the pin")
    if LogTime.of(version) < LogTime.of(pointer.version) and pointer.version not in tainted:
        later = "day" if log_day(version) < log_day(pointer.version) else "time"
        return Promotion("stored", f"the live version, {pointer.version}, is of a later {later}")
    return None


def rollback_target(store: Store, pointer: Pointer) -> str | None:
    """Return the version that a rollback goes to by default, or None if there is none.

    That is the last one that was live, is of no later log time and wasn't rolled back, or else the live version's
    incumbent.
    """
    present = set(store.versions()) - {pointer.version, *pointer.rolled_back}
    for move in reversed(pointer.history):
        if move.version in present and LogTime.of(move.version) <= LogTime.of(pointer.version):
            return move.version
    return next(store.trusted_before(log_day(pointer.version)), None)


def find_target(store: Store, wanted: str) -> str:
    """Return the version of this name or, given a log day, that day's last to be live. Raise if there is none."""
    versions = store.versions()
    if wanted in versions:
        return wanted
    # A day's version that wasn't rolled back is preferred.
    of_day = (
        name for name in [*store.candidates_before(LogTime(date.max)), *reversed(versions)] if name[:10] == wanted
    )
    if target := next(filter(store.has_passed, of_day), None):
        return target
    latest = ", ".join(islice(store.trusted_before(date.max), _VERSIONS_SUGGESTED)) or "none"
    raise StoreError(
        f"{store.location}: {wanted!r} is no version, nor the day of one that passed; the latest: {latest}"
    )


def rollback(store: Store, to: str | None = None) -> Pointer:
    """Make another version live and pin it, and return the new pointer. `to` is a version or a log day.

    The versions that came after the target are marked as rolled back, and so is the one replaced, unless it is earlier.
    """
    restore(store)
    before = store.live()
    if not (target := find_target(store, to.strip()) if to and to.strip() else rollback_target(store, before)):
        raise StoreError(f"{store.location}: there is no earlier version to roll back to")
    base, live_base = store.artifact(target).manifest.base, store.base_of(before.version)
    if not store.has_passed(target):
        raise StoreError(f"{store.location}: {target} was held, so it can't go live until its night is accepted")
    later = {version for version in store.versions() if _came_after(version, target, base)}
    later |= {live_base} if LogTime.of(live_base) >= LogTime.of(base) else set()

    def back(pointer: Pointer | None) -> Pointer:
        pointer = pointer or before
        left = {pointer.version} if LogTime.of(pointer.version) >= LogTime.of(target) else set()
        bad = sorted({*pointer.rolled_back, *later, *left} - {target, base})
        return pointer.model_copy(update={"version": target, "pinned": True, "rolled_back": bad})

    return _move_pointer(store, "rollback", back)[1]


def _came_after(version: str, target: str, base: str) -> bool:
    """Return whether a version came after a rollback's target, whose base is `base`.

    An hourly target may be of a later time than a night that it doesn't stem from. Such a night came after it all the
    same, and the next update would build on it.
    """
    time = LogTime.of(version)
    if target == base:
        return time > LogTime.of(target)
    return time >= LogTime.of(target if time.is_hourly else base)


def resume(store: Store) -> bool:
    """Lift a rollback's pin, so that runs publish again, and return whether there was a pin."""
    restore(store)
    store.live()

    def unpin(pointer: Pointer | None) -> Pointer | None:
        return pointer.model_copy(update={"pinned": False}) if pointer and pointer.pinned else None

    return _move_pointer(store, "resume", unpin)[0]


def training_scopes(store: Store, live: str, target: str) -> tuple[TrainingScope, TrainingScope] | None:
    """Return what a rollback's live and target versions were trained on, or None if either can't be read.

    A damaged version may be the reason for the rollback, so it is no error.
    """
    try:
        first, second = store.manifest(live), store.manifest(target)
    except StoreError:
        return None
    return (TrainingScope.of(first), TrainingScope.of(second)) if first and second else None


def restore(store: Store) -> None:
    """Put back a deleted pointer from its backup, with its pin and its list of versions rolled back."""
    update_record(store, Pointer, POINTER, lambda current: None if current else store.read(Pointer, POINTER_BACKUP))


def _move_pointer(
    store: Store,
    action: Literal["publish", "rollback", "resume"],
    decide: Callable[[Pointer | None], Pointer | None],
    base: str | None = None,
) -> tuple[bool, Pointer]:
    """Replace the pointer with what `decide` makes of it, record the move in its history, and back it up.

    Return whether the move was made, and the pointer after it. `decide` returns None to leave the pointer as it is.
    """
    move_id = uuid4().hex

    def has_moved(pointer: Pointer) -> bool:
        return any(move.id == move_id for move in pointer.history)

    def change(current: Pointer | None) -> Pointer | None:
        if (current and has_moved(current)) or (wanted := decide(current)) is None:
            return None
        wanted.revision = current.revision + 1 if current else 1
        between = training_scopes(store, current.version, wanted.version) if current and action == "rollback" else None
        move = Move(version=wanted.version, action=action, id=move_id, between=between, base=base)
        wanted.history = _trimmed([*wanted.history, move])
        return wanted

    pointer = update_record(store, Pointer, POINTER, change) or store.live()
    update_record(
        store, Pointer, POINTER_BACKUP, lambda old: None if old and old.revision >= pointer.revision else pointer
    )
    return has_moved(pointer), pointer


def unbroken_history(store: Store) -> list[Move]:
    """Return the pointer's latest moves, as far back as none has been forgotten."""
    return pointer.history[-_MAX_HISTORY:] if (pointer := store.last_pointer()) else []


def _trimmed(history: list[Move]) -> list[Move]:
    """Return the latest moves, and each earlier rollback with the move before it, since a rollback is a ruling."""
    older, latest = history[:-_MAX_HISTORY], history[-_MAX_HISTORY:]
    pairs = zip(older, history[1:], strict=False)
    return [*(move for move, following in pairs if "rollback" in (move.action, following.action)), *latest]
