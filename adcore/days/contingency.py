"""Contingency tables: for each level of an input, its rows and positives. Tables of days add up."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.compiled import Floats, Integers, kernel
from adcore.days.vocabulary import Vocabulary
from adcore.errors import InputError
from adcore.features.hashing import hash_key
from adcore.features.inputs import Input, Inputs, hash_column, input_errors, text_column
from adcore.logs.database import Connection, column_types, load_query
from adcore.logs.schema import LogSchema, as_items

MAX_LEVELS = 100_000
"""A day's table has its most frequent levels. The rest show as the difference from the day's totals."""
MAX_RARE_ROWS = 9
"""A level with at most this many rows is rare."""


class ContingencyTable(NamedTuple):
    levels: Integers
    """Distinct hashes, in order."""
    rows: Floats
    positives: Floats
    negatives: Floats
    """In traffic: corrected for subsampling upstream."""
    texts: pa.Array
    """Null for a rare level."""

    @staticmethod
    def of_rows(
        levels: Integers, labels: np.ndarray, counts: Integers | int = 1, weights: Floats | float = 1.0
    ) -> "ContingencyTable":
        """Return the table of stored rows. `weights` has the traffic that each stands for, with its count."""
        rows, texts = np.ones(len(labels)) * counts, pa.nulls(len(labels), pa.large_string())
        return add_tables([ContingencyTable(levels, rows, rows * labels, weights * (1.0 - labels), texts)])

    def without_rare(self) -> "ContingencyTable":
        return self.filter(self.rows > MAX_RARE_ROWS)

    def indices_of(self, levels: Integers) -> Integers:
        """Each level's index here, or -1."""
        if not len(self.levels):
            return np.full(len(levels), -1)
        places = np.minimum(np.searchsorted(self.levels, levels), len(self.levels) - 1)
        return np.where(self.levels[places] == levels, places, -1)

    def filter(self, chosen: np.ndarray) -> "ContingencyTable":
        return ContingencyTable._make([*(each[chosen] for each in self[:-1]), self.texts.filter(chosen)])


def add_tables(tables: Iterable[ContingencyTable]) -> ContingencyTable:
    *counts, texts = zip(*tables, strict=True)
    levels = np.concatenate(counts[0])
    # Each level with its place in one word, since NumPy sorts numbers several times as fast as it orders them.
    ordered = np.sort(levels.astype(np.uint64) << np.uint64(32) | np.arange(len(levels), dtype=np.uint64))
    largest, sums = _by_level(ordered, *(np.concatenate(each, dtype=float) for each in counts[1:]))
    return ContingencyTable._make([levels[largest], *sums, pa.concat_arrays(texts).take(largest)])


@kernel
def _by_level(ordered: Integers, rows: Floats, positives: Floats, negatives: Floats) -> tuple[Integers, Floats]:
    """The place of each level's largest entry, which has a text if any has; and its three sums."""
    count = min(len(ordered), 1)
    for at in range(1, len(ordered)):
        count += ordered[at] >> 32 != ordered[at - 1] >> 32
    largest, sums, level = np.empty(count, np.int64), np.zeros((3, count)), -1
    for at in range(len(ordered)):
        place = np.uint32(ordered[at])
        if not at or ordered[at] >> 32 != ordered[at - 1] >> 32:
            level += 1
            largest[level] = place
        elif rows[place] > rows[largest[level]]:
            largest[level] = place
        sums[0, level] += rows[place]
        sums[1, level] += positives[place]
        sums[2, level] += negatives[place]
    return largest, sums


def level_key(column: Input, inputs: Inputs) -> Integers:
    return hash_key(column.name, inputs.missing if column.kind != "number" else ())


class PartTables(NamedTuple):
    tables: dict[str, ContingencyTable]
    vocabularies: dict[str, Vocabulary]
    """By alias, for the categories whose tables have every value."""
    fault: InputError | None
    """The first value that can't be encoded. Its column has no table."""


def count_tables(cursor: Connection, schema: LogSchema) -> PartTables:
    """Count the tables of the view `part_rows`, with every level's text. A number's level is its first two digits."""
    types, tables, vocabularies, fault = column_types(cursor, "part_rows"), {}, {}, None
    sums = {
        "rows": "sum(count)::BIGINT" if schema.count else "count(*)",
        "positives": "sum(label::INTEGER * count)" if schema.count else "sum(label::INTEGER)",
        "negatives": "sum((NOT label)::INTEGER * count / rate)" if isinstance(schema.rate, str) else "NULL",
    }
    for alias, column in schema.aliases.items():
        sql = load_query("contingency", level=_level(alias, column, types[alias]), most=str(MAX_LEVELS), **sums)
        counts = cursor.sql(sql).to_arrow_table().combine_chunks()
        rows, positives = (counts[name].to_numpy().astype(float) for name in ("rows", "positives"))
        traffic = counts["negatives"].to_numpy() if isinstance(schema.rate, str) else (rows - positives) / schema.rate
        try:
            with input_errors(column.name):
                texts = text_column(counts["level"].combine_chunks()).cast(pa.large_string()).fill_null("")
                levels = hash_column(texts, level_key(column, schema.inputs))
        except InputError as error:
            fault = fault or error
            continue
        # Added, because several spellings may be one level.
        tables[column.name] = add_tables([ContingencyTable(levels, rows, positives, traffic, texts)])
        tags = counts["tag"].to_numpy()
        if column.kind == "category" and len(np.unique(tags)) == len(tags) < MAX_LEVELS:
            vocabularies[alias] = Vocabulary(tags, levels)
    return PartTables(tables, vocabularies, fault)


def day_table(parts: Sequence[ContingencyTable]) -> ContingencyTable:
    """Add up the tables of a day's parts, keeping the most frequent levels and no text of a rare one."""
    table = add_tables(parts) if len(parts) > 1 else parts[0]
    if len(table.levels) > MAX_LEVELS:
        table = table.filter(np.argsort(np.argsort(-table.rows, kind="stable")) < MAX_LEVELS)
    return table._replace(texts=pc.if_else(table.rows > MAX_RARE_ROWS, table.texts, None))


def _level(alias: str, column: Input, kind: str) -> str:
    if column.kind == "number":
        return f"two_digits({f'as_number({alias})' if kind == 'VARCHAR' else f'try_cast({alias} AS DOUBLE)'})"
    if column.kind == "list":
        return f"unnest(list_items({as_items(alias, kind)}))"
    return alias


def write_tables(tables: Mapping[str, ContingencyTable], path: Path) -> None:
    schema = pa.schema(
        zip(ContingencyTable._fields, [pa.uint32(), *[pa.float64()] * 3, pa.large_string()], strict=True)
    )
    with pa.ipc.new_file(str(path), schema) as file:
        for name, table in tables.items():
            file.write_batch(pa.record_batch(list(table), schema), {"input": name})


def read_tables(content: pa.Buffer) -> dict[str, ContingencyTable]:
    file = pa.ipc.open_file(content)
    batches = map(file.get_batch_with_custom_metadata, range(file.num_record_batches))
    return {
        metadata[b"input"].decode(): ContingencyTable._make([*map(np.asarray, batch.columns[:4]), batch["texts"]])
        for batch, metadata in batches
    }
