"""The folder of downloaded and parsed files, kept to a size."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from adcore.files import remove

_SURVEY_SECONDS = 90 * 86_400


@dataclass(frozen=True)
class FileCache:
    folder: Path
    most_bytes: float

    def path(self, name: str) -> Path:
        """Asking for a file counts as using it."""
        path = self.folder / "files" / name
        with suppress(FileNotFoundError):
            os.utime(path)
        return path

    def trim(self) -> None:
        """Let go of the files unused for longest. No query may be running."""
        kept = 0
        for path in sorted(self.folder.glob("files/*"), key=lambda path: -path.stat().st_mtime_ns):
            kept += path.stat().st_size
            if kept > self.most_bytes:
                remove(path)

    def sweep(self) -> None:
        """Remove what a killed run left behind, and surveys of files that are long gone."""
        for pattern in (".duckdb-*", ".text-*", "**/.*.draft"):
            for path in list(self.folder.glob(pattern)):
                remove(path)
        for path in self.folder.glob("surveys/*"):
            if path.stat().st_mtime < time.time() - _SURVEY_SECONDS:
                remove(path)
