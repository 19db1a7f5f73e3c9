"""Listing every version of a model and its state, for `adcore versions`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from pydantic import BaseModel

from adcore.errors import StoreError
from adcore.store.records import now
from adcore.store.store import Store


class VersionSummary(BaseModel):
    """One version's state, such as live, held or rolled back, with its holdout log loss and its verdict's reasons."""

    version: str
    state: str
    log_loss: float | None = None
    trained_until: datetime | None = None
    reasons: list[str] = []


class Listing(BaseModel):
    """A model's versions, oldest first, and which of them is live."""

    live: str | None
    pinned: bool
    age_seconds: float | None
    """The time since the last rows that the live version learned from."""
    versions: list[VersionSummary]


def list_versions(store: Store, names: Sequence[str] | None = None) -> Listing:
    """Return a summary of the named versions, or of every complete one. An unreadable version is listed as corrupt."""
    pointer = store.last_pointer()
    live = pointer.version if pointer and store.pointer() else None

    def summarise(version: str) -> VersionSummary:
        try:
            manifest, verdict = store.manifest(version), store.verdict(version)
        except StoreError as error:
            return VersionSummary(version=version, state="corrupt", reasons=[str(error)])
        state: str = verdict.verdict if verdict else "unfinished"
        if pointer and version == live:
            state = "live, pinned" if pointer.pinned else "live"
        elif pointer and version in pointer.rolled_back and state != "held":
            state = "rolled back"
        return VersionSummary(
            version=version,
            state=state,
            log_loss=manifest.metrics.log_loss if manifest else None,
            trained_until=manifest.trained_until if manifest else None,
            reasons=[finding.evidence for finding in verdict.findings] if verdict else [],
        )

    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(summarise, store.versions() if names is None else names))
    ages = [
        (now() - summary.trained_until).total_seconds()
        for summary in versions
        if summary.version == live and summary.trained_until
    ]
    return Listing(
        live=live, pinned=bool(pointer and pointer.pinned), age_seconds=next(iter(ages), None), versions=versions
    )
