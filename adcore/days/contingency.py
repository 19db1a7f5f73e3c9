"""Contingency tables: for each level of an input, its rows, positives and negatives before subsampling.

A table is parallel arrays of shape (levels,), sorted by the level's 32-bit hash. Tables of parts and of days add up.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.compiled import Floats, Integers, kernel
from adcore.features.hashing import hash_key
from adcore.features.inputs import Input, Inputs, hash_column, input_errors, text_column
from adcore.logs.database import Connection, column_types, load_query
from adcore.logs.schema import LogSchema, as_items

MAX_LEVELS = 100_000
"""How many of its most frequent levels a day's table has. The rest show as the difference from the day's totals.

More takes memory and disk; fewer hides more levels from whatever reads the tables.
"""
MAX_RARE_ROWS = 9
"""A level with at most this many rows is rare, and a day's table omits its text.

Higher leaves more levels without a name; lower exposes raw values that may identify a person.
"""


class ContingencyTable(NamedTuple):
    """The counts of rows, positives and negatives for each level of one input."""

    levels: Integers
    """The levels' hashes, distinct and sorted."""
    rows: Floats
    positives: Floats
    negatives: Floats
    """The negatives in traffic: corrected for subsampling upstream."""
    texts: pa.Array
    """Each level's value as text, or null for a rare level."""

    @staticmethod
    def of_rows(
        levels: Integers, labels: np.ndarray, counts: Integers | int = 1, weights: Floats | float = 1.0
    ) -> "ContingencyTable":
        """Count a table, without texts, from stored rows. `weights` is the traffic of each row, its count included."""
        rows, texts = np.ones(len(labels)) * counts, pa.nulls(len(labels), pa.large_string())
        return add_tables([ContingencyTable(levels, rows, rows * labels, weights * (1.0 - labels), texts)])

    def without_rare(self) -> "ContingencyTable":
        """Return the table without the levels that have at most `MAX_RARE_ROWS` rows."""
        return self.filter(self.rows > MAX_RARE_ROWS)

    def indices_of(self, levels: Integers) -> Integers:
        """Return the index in this table of each of the given levels, or -1 where it is absent."""
        if not len(self.levels):
            return np.full(len(levels), -1)
        indices = np.minimum(np.searchsorted(self.levels, levels), len(self.levels) - 1)
        return np.where(self.levels[indices] == levels, indices, -1)

    def filter(self, chosen: np.ndarray) -> "ContingencyTable":
        """Return the table of the levels that a boolean mask chooses."""
        return ContingencyTable._make([*(column[chosen] for column in self[:-1]), self.texts.filter(chosen)])


def add_tables(tables: Iterable[ContingencyTable]) -> ContingencyTable:
    """Return the sum of the tables, by level. Their own levels may be unsorted or repeated."""
    *counts, texts = zip(*tables, strict=True)
    levels = np.concatenate(counts[0])
    # Each level is packed with its index in one word, since NumPy's sort is several times as fast as its argsort.
    ordered = np.sort(levels.astype(np.uint64) << np.uint64(32) | np.arange(len(levels), dtype=np.uint64))
    largest, sums = _sum_by_level(ordered, *(np.concatenate(column, dtype=float) for column in counts[1:]))
    return ContingencyTable._make([levels[largest], *sums, pa.concat_arrays(texts).take(largest)])


@kernel
def _sum_by_level(ordered: Integers, rows: Floats, positives: Floats, negatives: Floats) -> tuple[Integers, Floats]:
    """Return, for each level, the index of its record with the most rows, and its rows, positives and negatives.

    `ordered` is sorted, with a record's level in the high 32 bits and its index in the low. The record with the most
    rows has a text if any has. The sums have the shape (3, levels).
    """
    count = min(len(ordered), 1)
    for at in range(1, len(ordered)):
        count += ordered[at] >> 32 != ordered[at - 1] >> 32
    largest, sums, level = np.empty(count, np.int64), np.zeros((3, count)), -1
    for at in range(len(ordered)):
        index = np.uint32(ordered[at])
        if not at or ordered[at] >> 32 != ordered[at - 1] >> 32:
            level += 1
            largest[level] = index
        elif rows[index] > rows[largest[level]]:
            largest[level] = index
        sums[0, level] += rows[index]
        sums[1, level] += positives[index]
        sums[2, level] += negatives[index]
    return largest, sums


def level_key(column: Input, inputs: Inputs) -> Integers:
    """Return the key with which an input's values are hashed to the levels of its contingency table."""
    return hash_key(column.name, inputs.missing if column.kind != "number" else ())


class LevelCounter:
    """Adds up a categorical input's counts by value, batch by batch, unless it has over `MAX_LEVELS` values.

    Counts have the columns of contingency.sql.
    """

    def __init__(self) -> None:
        self._batches: list[pa.RecordBatch] | None = []

    def add(self, counts: pa.RecordBatch) -> None:
        """Add a batch's counts."""
        if self._batches is not None:
            self._batches.append(counts)
            if sum(map(len, self._batches)) > 2 * MAX_LEVELS:
                self._merge()

    def total(self) -> pa.Table | None:
        """Return the counts by value, or None if there were none or too many."""
        self._merge()
        return pa.Table.from_batches(self._batches) if self._batches else None

    def _merge(self) -> None:
        """Replace the batches by their sum."""
        if self._batches and len(self._batches) > 1:
            counts = pa.concat_batches(self._batches)
            levels = counts["level"].dictionary_encode("encode")
            indices = levels.indices.to_numpy()
            sums = [np.bincount(indices, column.to_numpy()) for column in counts.columns[1:]]
            self._batches = [pa.record_batch([levels.dictionary, *sums], counts.schema)]
        if self._batches and len(self._batches[0]) > MAX_LEVELS:
            self._batches = None


def count_values(
    column: pa.DictionaryArray, labels: np.ndarray, counts: Floats, traffic: Floats | None
) -> tuple[pa.RecordBatch, Integers, Integers]:
    """Return the counts of the values that a column uses, their indices in its dictionary, and each row's index.

    A null has the index after the dictionary's last. `traffic` is what each row stands for, if rates differ by row.
    """
    size = len(column.dictionary)
    indices = (column.indices.fill_null(size) if column.null_count else column.indices).to_numpy()
    negatives, positives = _sum_by_label(indices, labels, counts, size + bool(column.null_count)).T
    used = np.flatnonzero(rows := negatives + positives)
    sums = {"rows": rows[used], "positives": positives[used]}
    if traffic is not None:
        sums["negatives"] = _sum_by_label(indices, labels, traffic, len(rows))[used, 0]
    values = column.dictionary.take(pa.array(used, mask=used == size))
    return pa.record_batch({"level": values} | sums), used, indices


@kernel
def _sum_by_label(indices: Integers, labels: np.ndarray, weights: Floats, size: int) -> Floats:
    """Return the sum of the rows' weights for each index and label, in the shape (size, 2)."""
    sums = np.zeros((size, 2))
    for row in range(len(indices)):
        sums[np.uint32(indices[row]), np.uint8(labels[row])] += weights[row]
    return sums


def count_tables(
    cursor: Connection, schema: LogSchema, counters: Mapping[str, LevelCounter]
) -> dict[str, ContingencyTable]:
    """Return each input's contingency table by name, with every level's text. A bad value raises `InputError`.

    DuckDB counts the part's rows for the inputs that `counters`, by alias, have no total for. A number's level is its
    value rounded to two significant digits.
    """
    types, tables = column_types(cursor, "part_rows"), {}
    sums = {
        "rows": "sum(count)::BIGINT" if schema.count else "count(*)",
        "positives": "sum(label::INTEGER * count)" if schema.count else "sum(label::INTEGER)",
        "negatives": "sum((NOT label)::INTEGER * count / rate)" if isinstance(schema.rate, str) else "NULL",
    }
    for alias, column in schema.aliases.items():
        if alias in counters and (counts := counters[alias].total()) is not None:
            table = _hashed_table(counts, column, schema)
            if len(table.levels) < len(counts):  # the order decides which of a level's values gives it its text
                table = _hashed_table(counts.sort_by([("rows", "descending"), ("level", "ascending")]), column, schema)
        else:
            view = "part_rows" if alias in types else "all_columns"
            level = _level_sql(alias, column, types.get(alias, ""))
            sql = load_query("contingency", level=level, view=view, max_levels=str(MAX_LEVELS), **sums)
            table = _hashed_table(cursor.sql(sql).to_arrow_table(), column, schema)
        tables[column.name] = table
    return tables


def _hashed_table(counts: pa.Table, column: Input, schema: LogSchema) -> ContingencyTable:
    """Return an input's contingency table from its counts by value, which have the columns of contingency.sql."""
    rows, positives = (counts[name].to_numpy().astype(float) for name in ("rows", "positives"))
    traffic = counts["negatives"].to_numpy() if isinstance(schema.rate, str) else (rows - positives) / schema.rate
    with input_errors(column.name):
        texts = text_column(counts["level"].combine_chunks()).cast(pa.large_string()).fill_null("")
        levels = hash_column(texts, level_key(column, schema.inputs))
    # Added, because several spellings may be one level.
    return add_tables([ContingencyTable(levels, rows, positives, traffic, texts)])


def day_table(parts: Sequence[ContingencyTable]) -> ContingencyTable:
    """Add up the tables of a day's parts, keeping the most frequent levels and no text of a rare one."""
    table = add_tables(parts) if len(parts) > 1 else parts[0]
    if len(table.levels) > MAX_LEVELS:
        table = table.filter(np.argsort(np.argsort(-table.rows, kind="stable")) < MAX_LEVELS)
    return table._replace(texts=pc.if_else(table.rows > MAX_RARE_ROWS, table.texts, None))


def _level_sql(alias: str, column: Input, sql_type: str) -> str:
    """Return the SQL for an input's level: a category itself, a number to two digits, or each item of a list."""
    if column.kind == "number":
        return f"two_digits({f'as_number({alias})' if sql_type == 'VARCHAR' else f'try_cast({alias} AS DOUBLE)'})"
    if column.kind == "list":
        return f"unnest(list_items({as_items(alias, sql_type)}))"
    return alias


def write_tables(tables: Mapping[str, ContingencyTable], path: Path) -> None:
    """Write contingency tables, by input name, to one Arrow file."""
    schema = pa.schema(
        zip(ContingencyTable._fields, [pa.uint32(), *[pa.float64()] * 3, pa.large_string()], strict=True)
    )
    with pa.ipc.new_file(str(path), schema) as file:
        for name, table in tables.items():
            file.write_batch(pa.record_batch(list(table), schema), {"input": name})


def read_tables(content: pa.Buffer) -> dict[str, ContingencyTable]:
    """Return the contingency tables, by input name, from the bytes of a file that `write_tables` wrote."""
    file = pa.ipc.open_file(content)
    batches = map(file.get_batch_with_custom_metadata, range(file.num_record_batches))
    return {
        metadata[b"input"].decode(): ContingencyTable._make([*map(np.asarray, batch.columns[:4]), batch["texts"]])
        for batch, metadata in batches
    }
