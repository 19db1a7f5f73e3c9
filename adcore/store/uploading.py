"""Writing versions, verdicts and other records, so that a kill at any point or a rival publisher does no harm."""

import io
from collections.abc import Callable
from typing import TypeVar
from zipfile import ZipFile

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from adcore.store.artifact import FOLDING, POSTERIOR, Artifact, parse, unpack
from adcore.store.backends.base import LostRaceError, OutcomeUnknownError
from adcore.store.records import Record, Verdict
from adcore.store.store import Store, upload_key, verdict_key, version_key

StoredRecord = TypeVar("StoredRecord", bound=Record)

retry_on_conflict = retry(
    retry=retry_if_exception_type((LostRaceError, OutcomeUnknownError)),
    stop=stop_after_attempt(20),
    wait=wait_random_exponential(0.01, 1),
    reraise=True,
)
"""Retries a function that reads, decides and writes conditionally, after a lost race or a lost reply.

Reading again resolves both.
"""


@retry_on_conflict
def upload(store: Store, artifact: Artifact) -> None:
    """Write a version's files to the store, unless a rival run has written or claimed the same version.

    Two runs on the same inputs may differ in their bytes, so their files must never mix. The first to put its zip
    bundle in place wins, and every run completes the version from that bundle.
    """
    backend, version = store.backend, artifact.manifest.version
    backend.prepare_to_write()
    if not store.manifest(version):
        if claimed := backend.get(upload_key(version)):
            with ZipFile(io.BytesIO(claimed.content)) as bundle:
                artifact = unpack(bundle.read, f"{store.location}/{upload_key(version)}", [POSTERIOR, FOLDING])
        else:
            backend.put_if(upload_key(version), _bundle(artifact), None)
        # A bundle is deleted once unpacked, so this one may have come after the winner's had gone.
        if not store.manifest(version):
            for name, content in artifact.files.items():
                backend.put(version_key(version, name), content)


@retry_on_conflict
def update_record(
    store: Store, kind: type[StoredRecord], key: str, change: Callable[[StoredRecord | None], StoredRecord | None]
) -> StoredRecord | None:
    """Replace a stored document with `change(document)` by compare-and-swap, and return the document then stored.

    `change` gets None if there is no document, and returns None to write nothing. It is called again after a conflict.
    """
    stored = store.backend.get(key)
    current = parse(kind, stored.content, f"{store.location}/{key}") if stored else None
    if (wanted := change(current)) is None:
        return current
    store.backend.prepare_to_write()
    store.backend.put_if(key, wanted.encoded(), stored.tag if stored else None)
    return wanted


def record_verdict(store: Store, version: str, verdict: Verdict) -> Verdict:
    """Store a version's verdict, delete its upload bundle, and return the verdict then in force.

    An earlier verdict stays, unless it is a hold and the new verdict accepts it.
    """

    def first_or_overruled(standing: Verdict | None) -> Verdict | None:
        return verdict if standing is None or (verdict.verdict == "accepted" and not standing.passed) else None

    standing = update_record(store, Verdict, verdict_key(version), first_or_overruled)
    store.backend.delete(upload_key(version))
    return standing or verdict


def _bundle(artifact: Artifact) -> bytes:
    """Return an artifact's files as one zip archive."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as bundle:
        for name, content in artifact.files.items():
            bundle.writestr(name, content)
    return buffer.getvalue()
