"""Narrowing a log down to the few rows that matter to a join on keys: those whose key repeats or has an event.

The workers share the search, in three stages. Each hashes the keys of some of the files. Then each finds the repeats in
one range of the hashes. Then each picks the rows with the wanted hashes out of its files. A collision only adds rows,
and the join itself compares keys, so it gives what it would on the whole log.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

import numpy as np
import pyarrow as pa

from adcore import memory
from adcore.compiled import Integers
from adcore.days.drafts import DraftFolder
from adcore.days.plan import Events
from adcore.logs.calendar import DAY_LENGTH, Span
from adcore.logs.database import Connection
from adcore.logs.finding import LogFile, name_of
from adcore.logs.log import Log
from adcore.rows.workers import Cluster, Result, deal, spread_job_groups

_MIN_ROWS = 200_000
"""The fewest rows that are worth a search, or another share of one. More burdens one worker; fewer adds queries."""
_SORTED_AT_ONCE = 1 << 21
"""About how many hashes are sorted at a time. More takes more memory; fewer makes more runs to merge."""
_HASHES = pa.schema({"hash": pa.uint64()})

DefineView = Callable[[Connection, str, Sequence[LogFile]], list[LogFile]]
"""A function that does what `Log.define` does, but may leave out rows that don't matter to a join."""


@dataclass(frozen=True)
class KeySearch:
    """A search of some log files' rows in a span of time, for those whose keys have an event or, if wanted, repeat."""

    logs: Log
    files: Sequence[LogFile]
    span: Span
    events: Events | None
    wants_repeats: bool
    folder: DraftFolder
    name: str = field(default_factory=lambda: uuid4().hex)

    @property
    def rows(self) -> int:
        """Return the number of rows to search."""
        return self.rows_in(self.files)

    def rows_in(self, files: Sequence[LogFile]) -> int:
        """Return the number of rows in some of its files."""
        return sum(self.logs.files[log_file].rows_with_times for log_file in files)

    def share_files(self, shares: int) -> list[list[LogFile]]:
        """Divide the files into at most this many shares, by the time of day, as they were dealt to be parsed."""
        files = sorted(self.files, key=lambda log_file: self.logs.files[log_file].last % DAY_LENGTH)
        dealt = deal([self.rows_in([log_file]) for log_file in files], shares)
        return [[file for file, at in zip(files, dealt, strict=True) if at == share] for share in sorted(set(dealt))]

    def hash_keys(self, share: int, shares: Sequence[Sequence[LogFile]]) -> None:
        """Write the hashes of one share's keys in sorted runs, to a file for each share's range of the hashes."""
        paths = [str(self.folder.path(f"{self.name}-hashes-{share}-{other}")) for other in range(len(shares))]
        with self._database() as cursor, ExitStack() as stack:
            self._define_searched(cursor, shares[share])
            writers = [stack.enter_context(pa.ipc.new_stream(path, _HASHES)) for path in paths]
            for batch in cursor.sql("SELECT hash(key) FROM searched WHERE key IS NOT NULL").to_arrow_reader(
                _SORTED_AT_ONCE
            ):
                run = np.sort(batch[0].to_numpy())
                for writer, hashes in zip(writers, _split(run, range(1, len(shares)), len(shares)), strict=True):
                    writer.write_batch(pa.record_batch([hashes], _HASHES))

    def find_repeats(self, share: int, shares: Sequence[Sequence[LogFile]]) -> int:
        """Write the hashes that repeat in one share's range, and return their number."""
        runs = [
            batch[0].to_numpy()
            for other in range(len(shares))
            for batch in self._read_hashes(f"hashes-{other}-{share}")
        ]
        steps, found = sum(map(len, runs)) // _SORTED_AT_ONCE + 1, 0
        cuts = range(share * steps + 1, (share + 1) * steps)
        with pa.ipc.new_stream(str(self.folder.path(f"{self.name}-repeated-{share}")), _HASHES) as writer:
            for slices in zip(*(_split(run, cuts, len(shares) * steps) for run in runs), strict=True):
                hashes = np.sort(np.concatenate(slices))
                repeated = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])
                writer.write_batch(pa.record_batch([repeated], _HASHES))
                found += len(repeated)
                memory.release_pages()
        return found

    def pick_rows(self, share: int, shares: Sequence[Sequence[LogFile]], has_repeats: bool) -> list[LogFile]:
        """Write one share's wanted rows, and return its files in the order of their `file` column."""
        names = [f"repeated-{other}" for other in range(len(shares))] * has_repeats
        repeated = pa.Table.from_batches([batch for name in names for batch in self._read_hashes(name)], _HASHES)
        # Inputs only decide between rows that share a key, and are most of the reading.
        unread = "" if has_repeats else ", ".join(f"NULL::VARCHAR AS {alias}" for alias in self.logs.schema.aliases)
        with self._database() as cursor:
            files = self._define_searched(cursor, shares[share])
            cursor.register("repeated", repeated).execute("CREATE TEMP TABLE wanted AS FROM repeated")
            if self.events:
                self.events.create_table(cursor)
                cursor.execute("INSERT INTO wanted SELECT hash(key) FROM events")
            rows = "FROM searched SEMI JOIN wanted ON hash(key) = wanted.hash"
            columns = f"* REPLACE ({unread})" if unread else "*"
            self.folder.save_rows(cursor, f"SELECT {columns} {rows}", f"{self.name}-rows-{share}")
        return files

    def define(
        self, shares: Sequence[Sequence[LogFile]], cursor: Connection, view: str, log_files: Sequence[LogFile]
    ) -> list[LogFile]:
        """Define a view of the rows that were picked from these files, and return the files that it numbers."""
        ordered: list[LogFile] = []
        views = [f"{view}_share_{share}" for share in range(len(shares))]
        for share, files in enumerate(shares):
            numbered = f"* REPLACE (file + {len(ordered)} AS file)"
            self.folder.define_rows(cursor, views[share], f"{self.name}-rows-{share}", numbered)
            ordered += files
        self.logs.define_union(cursor, f"{view}_picked", views)
        wanted = set(log_files)
        others = [number for number, log_file in enumerate(ordered) if log_file not in wanted]
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS FROM {view}_picked WHERE file NOT IN {others}")
        return ordered

    def _database(self) -> AbstractContextManager[Connection]:
        """Open a connection for queries on the files."""
        return self.folder.database(self.logs.schema.inputs.timezone, name_of(self.files))

    def _define_searched(self, cursor: Connection, files: Sequence[LogFile]) -> list[LogFile]:
        """Define the view `searched` as these files' rows in the span, and return the files that it numbers."""
        ordered, (start, stop) = self.logs.define(cursor, "logged", files), self.span
        cursor.execute(f"CREATE TEMP VIEW searched AS FROM logged WHERE time >= {start} AND time < {stop}")
        return ordered

    def _read_hashes(self, name: str) -> list[pa.RecordBatch]:
        """Return the batches in one of the search's files of hashes, mapped from disk."""
        return list(pa.ipc.open_stream(pa.py_buffer(memory.map_file(self.folder.fetch(f"{self.name}-{name}")))))


def _split(run: Integers, cuts: Sequence[int], ranges: int) -> list[Integers]:
    """Split sorted hashes at the start of each range in `cuts`, of this many equal ranges of all possible hashes."""
    return np.split(run, np.searchsorted(run, np.array([(cut << 64) // ranges for cut in cuts], np.uint64)))


def search_keys(cluster: Cluster | None, searches: Sequence[KeySearch]) -> list[DefineView]:
    """Run searches side by side on the workers, and return for each a function that defines a view of what it found.

    For a search of only a few rows, that view has them all.
    """
    workers, total = cluster.size if cluster else 1, sum(search.rows for search in searches)
    shares = [
        search.share_files(min(-(-workers * search.rows // total), search.rows // _MIN_ROWS))
        if search.rows >= _MIN_ROWS
        else []
        for search in searches
    ]

    def run(stages: Sequence[Callable[..., Result] | None]) -> list[list[Result]]:
        """Run each search's stage, if it has one, on each of its shares."""
        jobs = [
            [(search.rows_in(files), partial(stage, at, own)) for at, files in enumerate(own)] if stage else []
            for search, own, stage in zip(searches, shares, stages, strict=True)
        ]
        return spread_job_groups(cluster, jobs)

    run([search.hash_keys if search.wants_repeats else None for search in searches])
    repeats = run([search.find_repeats if search.wants_repeats else None for search in searches])
    picked = run([partial(s.pick_rows, has_repeats=any(found)) for s, found in zip(searches, repeats, strict=True)])
    return [partial(s.define, files) if files else s.logs.define for s, files in zip(searches, picked, strict=True)]
