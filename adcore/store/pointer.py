"""Moving the pointer: publish, roll back, resume."""

from collections.abc import Callable
from typing import Literal, NamedTuple
from uuid import uuid4

from adcore.errors import StoreError
from adcore.store.records import Move, Pointer, TrainingScope, log_day
from adcore.store.store import POINTER, POINTER_BACKUP, Store
from adcore.store.uploading import update_record

_HISTORY = 500


class Promotion(NamedTuple):
    status: Literal["published", "unchanged", "stored"]
    reason: str = ""


def promote(store: Store, version: str) -> Promotion:
    """Make a version that has passed live, unless something stands in the way."""
    if not store.has_passed(version):
        raise StoreError(f"{store.location}: {version} has not passed, so it can't go live")
    restore(store)

    def forward(pointer: Pointer | None) -> Pointer | None:
        if pointer is None:
            return Pointer(version=version)
        return None if _obstacle(pointer, version) else pointer.model_copy(update={"version": version})

    moved, pointer = _move(store, "publish", forward)
    return Promotion("published") if moved else _obstacle(pointer, version) or Promotion("unchanged")


def _obstacle(pointer: Pointer, version: str) -> Promotion | None:
    if pointer.version == version:
        return Promotion("unchanged")
    if version in pointer.rolled_back:
        return Promotion("stored", "this version was rolled back; `adcore rollback --to` can make it live")
    if pointer.pinned:
        return Promotion("stored", f"a rollback has pinned {pointer.version}; `adcore resume` lifts the pin")
    if log_day(version) < log_day(pointer.version):
        return Promotion("stored", f"the live version, {pointer.version}, is of a later day")
    return None


def rollback_target(store: Store, pointer: Pointer) -> str | None:
    """The last version that was live before this one, or else the one that would be its incumbent."""
    present = set(store.versions()) - {pointer.version, *pointer.rolled_back}
    for move in reversed(pointer.history):
        if move.version in present and log_day(move.version) <= log_day(pointer.version):
            return move.version
    return next(store.trusted_before(log_day(pointer.version)), None)


def rollback(store: Store, to: str | None = None) -> Pointer:
    """Make another version live, and pin it. The one it replaces, and any of later days, count as bad."""
    restore(store)
    before = store.live()
    if not (target := to or rollback_target(store, before)):
        raise StoreError(f"{store.location}: there is no earlier version to roll back to")
    store.artifact(target)
    if not store.has_passed(target):
        raise StoreError(f"{store.location}: {target} was held, so it can't go live; see `adcore run --accept`")
    later = {version for version in store.versions() if log_day(version) > log_day(target)}

    def back(pointer: Pointer | None) -> Pointer:
        pointer = pointer or before
        left = {pointer.version} if log_day(pointer.version) >= log_day(target) else set()
        bad = sorted({*pointer.rolled_back, *later, *left} - {target})
        return pointer.model_copy(update={"version": target, "pinned": True, "rolled_back": bad})

    return _move(store, "rollback", back)[1]


def resume(store: Store) -> bool:
    """Let nights move the pointer again. Returns whether it was pinned."""
    restore(store)
    store.live()

    def unpin(pointer: Pointer | None) -> Pointer | None:
        return pointer.model_copy(update={"pinned": False}) if pointer and pointer.pinned else None

    return _move(store, "resume", unpin)[0]


def learned_by(store: Store, live: str, target: str) -> tuple[TrainingScope, TrainingScope] | None:
    """Return what the two versions of a rollback had learned. A damaged one may be why it is made."""
    try:
        first, second = store.manifest(live), store.manifest(target)
    except StoreError:
        return None
    return (TrainingScope.of(first), TrainingScope.of(second)) if first and second else None


def restore(store: Store) -> None:
    """Put back a pointer that has been deleted, with its pin and what was rolled back."""
    update_record(store, Pointer, POINTER, lambda current: None if current else store.read(Pointer, POINTER_BACKUP))


def _move(
    store: Store, action: Literal["publish", "rollback", "resume"], decide: Callable[[Pointer | None], Pointer | None]
) -> tuple[bool, Pointer]:
    """Whether the move was made, and the pointer after it. `decide` returns None to leave one as it is."""
    move_id = uuid4().hex

    def has_moved(pointer: Pointer) -> bool:
        return any(move.id == move_id for move in pointer.history)

    def change(current: Pointer | None) -> Pointer | None:
        if (current and has_moved(current)) or (wanted := decide(current)) is None:
            return None
        wanted.revision = current.revision + 1 if current else 1
        between = learned_by(store, current.version, wanted.version) if current and action == "rollback" else None
        move = Move(version=wanted.version, action=action, id=move_id, between=between)
        wanted.history = [*wanted.history, move][-_HISTORY:]
        return wanted

    pointer = update_record(store, Pointer, POINTER, change) or store.live()
    update_record(
        store, Pointer, POINTER_BACKUP, lambda old: None if old and old.revision >= pointer.revision else pointer
    )
    return has_moved(pointer), pointer
