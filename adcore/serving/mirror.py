"""A verified local copy of a version, for bidders in any language.

The folder is a store of its own, and `current` in it is a link to the live version's files.
"""

import logging
import time
from pathlib import Path

from adcore.errors import AdcoreError, StoreError
from adcore.files import atomic_write, remove
from adcore.serving.scorer import Scorer
from adcore.store.records import Pointer
from adcore.store.store import POINTER, Store, version_key

logger = logging.getLogger(__name__)


def fetch(store: Store, name: str, folder: Path, version: str | None = None, posterior: bool = False) -> str:
    """Copy a version, by default the live one, into a folder, link `current` to it and return its name.

    The copy is verified first. Other copies are deleted, except the one that was current before.
    """
    version = version or store.live().version
    copy, link = Store.open(folder, name), folder / "current"
    if copy.backend.list("verdicts"):
        raise StoreError(f"{copy.location}: nights publish here; fetch into a folder of its own")
    previous = link.resolve().name
    try:
        copy.artifact(version, posterior)
    except StoreError:
        artifact = store.artifact(version, posterior)
        Scorer(artifact)  # checks it against its test vectors
        for file, content in artifact.files.items():
            copy.backend.put(version_key(version, file), content)
    target = Path(name, "versions", version)
    if link.resolve() != (folder / target).resolve():
        copy.backend.put(POINTER, Pointer(version=version).encoded())
        with atomic_write(link) as temporary:
            temporary.symlink_to(target)
        # The one before stays, since a bidder may be in the middle of reading it.
        for old in set(copy.versions()) - {version, previous}:
            remove(folder / name / "versions" / old)
        logger.info("%s is now %s", link, version)
    return version


def keep_current(store: Store, name: str, folder: Path, interval: float, posterior: bool = False) -> None:
    """Fetch the live version every `interval` seconds, until interrupted.

    Once there is a copy, faults are only logged.
    """
    problem = None
    while True:
        try:
            fetch(store, name, folder, posterior=posterior)
            problem = None
        except (AdcoreError, OSError) as error:
            if not (folder / "current").exists():
                raise
            if str(error) != problem:
                logger.warning("keeping %s: %s", (folder / "current").resolve().name, error)
            problem = str(error)
        time.sleep(interval)
