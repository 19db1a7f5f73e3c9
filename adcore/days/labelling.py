"""One day's labelled rows: one for each key, counted, and written to the cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from adcore.days import sampling
from adcore.days.day import FILES, HOURS, PROBE, RECORD, SHARD, TABLES, Day, stored_days
from adcore.days.delays import BINS_PER_DOUBLING
from adcore.days.digests import day_content, day_key
from adcore.days.plan import Plan
from adcore.days.sharding import Encoder, read_probe, write_shard
from adcore.days.tables import count_tables, write_tables
from adcore.errors import LogError
from adcore.files import remove, replacing
from adcore.logs.calendar import DAY_LENGTH
from adcore.logs.checksums import write_checksum
from adcore.logs.database import Connection, query, reading
from adcore.logs.sources import Source

_ROWS_PER_PLANNED_COLUMN = 1500


def extract_day(cursor: Connection, plan: Plan, negative_rate: float | None, folder: Path) -> Day:
    day, roles = plan.day.model_copy(), plan.logs.roles
    place = plan.own[0].location + (" and others" if len(plan.own) > 1 else "")
    day.folder = folder / day_key(day)
    with reading(place), replacing(day.folder) as draft:
        cursor.execute("SET preserve_insertion_order = false")
        files = _define_rows(cursor, plan, day)
        keyed = _count_hours(cursor, day, roles.rate, place)
        day.negative_rate = negative_rate or sampling.negative_rate(day.rows, day.positives)
        keyless = None if keyed == day.rows else day.rows - day.positives
        draft.mkdir()
        counted = count_tables(cursor, roles)
        encoder = Encoder(roles, files, counted.vocabularies)
        day.kept, day.identical_positives = write_shard(cursor, encoder, day.negative_rate, keyless, draft / SHARD)
        if counted.fault:  # in a negative that subsampling passed over, or the shard would have named its row
            raise LogError(f"{place}: {counted.fault}")
        write_tables(counted.tables, draft / TABLES)
        probe = read_probe(cursor, roles)
        with pa.ipc.new_file(str(draft / PROBE), probe.schema) as file:
            file.write_table(probe)
        day.content = day_content(day, draft / SHARD)
        (draft / RECORD).write_text(day.model_dump_json(), "utf-8")
        for name in FILES:
            write_checksum(draft / name)
        remove(day.folder)
    for copy, other in stored_days(folder).items():
        superseded = not other or (other.stop <= day.stop and other.labelled_at <= day.labelled_at)
        if superseded and copy != day.folder:
            remove(copy)
    return day


def _define_rows(cursor: Connection, plan: Plan, day: Day) -> Sequence[Source]:
    """Define `day_rows`. Returns the files that its `file` column numbers."""
    roles = plan.logs.roles
    if plan.events:
        _load_events(cursor, plan)
    files = plan.logs.define(cursor, "logged", plan.recent)
    surveys = [plan.logs.files[source] for source in files]
    conditions = [f"NOT (time >= {start} AND time < {stop})" for start, stop in day.gaps]
    if any(survey.first < day.start or survey.last >= day.stop for survey in surveys):
        # Naming the files lets DuckDB skip the others without reading their times.
        own = ", ".join(str(files.index(source)) for source in plan.own)
        conditions.append(f"file IN ({own}) AND time >= {day.start} AND time < {day.stop}")
    where = " AND ".join(conditions) or "true"
    rows = "logged"
    if roles.key:
        inputs = "".join(f", {alias}" for alias in roles.aliases)
        cursor.execute(query("repeats", inputs=inputs), {"since": day.start - DAY_LENGTH, "stop": day.stop})
        [(day.duplicates,)] = cursor.execute(f"SELECT count(*) FROM repeats WHERE {where}").fetchall()
        rows = "logged ANTI JOIN repeats USING (file, row)" if day.duplicates else rows
    if plan.events:
        cursor.execute(f"CREATE TEMP VIEW unlabelled AS FROM {rows} WHERE {where}")
        cursor.execute(query("labelled"), {"window": plan.window})
        day.delays = dict(sorted(cursor.execute(query("delays"), {"bins_per_doubling": BINS_PER_DOUBLING}).fetchall()))
        cursor.execute("CREATE TEMP VIEW day_rows AS FROM labelled")
    else:
        # A join is done once. A plain scan is quicker done again for each column, unless planning it costs more.
        logged = sum(survey.days.get(day.date, 0) for survey in surveys)
        small = logged < _ROWS_PER_PLANNED_COLUMN * len(roles.aliases) * len(files)
        kind = "TABLE" if day.duplicates or small else "VIEW"
        cursor.execute(f"CREATE TEMP {kind} day_rows AS FROM {rows} WHERE {where}")
    return files


def _load_events(cursor: Connection, plan: Plan) -> None:
    if plan.events and plan.event_files:
        plan.events.define(cursor, "logged_events", plan.event_files)
        cursor.execute(query("events"), {"start": plan.day.start, "stop": plan.day.labelled_at})
    else:
        cursor.execute("CREATE TEMP TABLE events (key VARCHAR, time BIGINT)")


def _count_hours(cursor: Connection, day: Day, rate: float | str, place: str) -> int:
    """Fill in the day's hourly counts, and return the number of rows with a key."""
    counts = cursor.execute(query("hours"), {"start": day.start}).fetchnumpy()
    rows, positives, negatives = (
        np.bincount(counts["hour"], counts[name], HOURS) for name in ("rows", "positives", "negatives")
    )
    day.hourly_rows, day.hourly_positives = rows.astype(int).tolist(), positives.astype(int).tolist()
    day.hourly_negatives = negatives.astype(float).tolist()
    sampled = counts["sampled_negatives"].sum() / max(day.rows - day.positives, 1)
    # The chance that every positive falls where nothing is sampled, were positives spread like negatives.
    if not counts["sampled_positives"].sum() and (1 - sampled) ** day.positives < 1e-3:
        raise LogError(
            f"{place}: {rate} is 1 on every positive but below 1 on negatives; on a positive it must be "
            "the rate that a negative like it would have had"
        )
    return int(counts["keyed"].sum())
