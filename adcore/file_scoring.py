"""Scoring a file of any size, a batch at a time."""

import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from adcore.compiled import Floats
from adcore.config.schema import Config
from adcore.errors import ConfigError, InputError, LogError
from adcore.features.inputs import first_failure
from adcore.files import atomic_write
from adcore.logs.columns import is_scalar, required_column, value_column
from adcore.logs.database import batch_rows, column_types, connect, quote_name, set_variables
from adcore.logs.formats.reader import open_file, raw_view
from adcore.logs.schema import dialect_of
from adcore.resources import set_resource_limits
from adcore.serving.nested_fields import enclosing_key
from adcore.serving.scorer import Scorer
from adcore.store.store import Store

_PROBABILITY = "probability"


def score_file(
    config: Config, path: Path, out: Path, version: str | None = None, keep: Sequence[str] = ()
) -> tuple[int, str]:
    """Write the probability of each row of a file to a CSV or Parquet file, by default with the live version.

    The columns that `keep` names are copied before it. Return the number of rows, and the version that scored them.
    """
    if out.exists() and out.samefile(path):
        raise ConfigError(f"{out}: --out would overwrite the input")
    if _PROBABILITY in map(str.casefold, keep):
        raise ConfigError(f"--keep: the scores are written as {_PROBABILITY!r}, so no other column can have that name")
    set_resource_limits(config.memory.bytes, out.parent)
    scorer, is_parquet = Scorer(Store.of(config).artifact(version)), out.suffix.lower() in (".parquet", ".pq")
    rows = 0
    with (
        atomic_write(out) as temporary,
        closing(_scored_batches(scorer, config, path, out.parent, list(dict.fromkeys(keep)), is_parquet)) as batches,
        (pa.parquet.ParquetWriter if is_parquet else _csv_writer)(str(temporary), next(batches).schema) as file,
    ):
        for batch in batches:
            file.write_batch(batch)
            rows += len(batch)
    return rows, scorer.version


def _csv_writer(path: str, schema: pa.Schema) -> pa.csv.CSVWriter:
    """Open a CSV writer whose header is unquoted, unless a name needs quotes."""
    quoting = "needed" if re.search(r'[",\r\n]', "".join(schema.names)) else "none"
    return pa.csv.CSVWriter(path, schema, write_options=pa.csv.WriteOptions(quoting_header=quoting))


def _scored_batches(
    scorer: Scorer, config: Config, path: Path, scratch: Path, keep: Sequence[str], keeps_types: bool
) -> Generator[pa.RecordBatch]:
    """Read a file as logs are read, and yield the columns to `keep` with the probabilities, a batch at a time.

    The first batch is empty, and gives the schema. An error names its row.
    """

    def scored(kept: Iterable[pa.Array], probabilities: Floats) -> pa.RecordBatch:
        return pa.record_batch([*kept, probabilities], names=[*keep, _PROBABILITY])

    inputs, location = scorer.model.inputs, str(path)
    dialect = dialect_of(config, inputs, inputs.names)
    with (
        connect(inputs.timezone, scratch) as database,
        open_file(database, "requests", path, location, dialect, scratch, skip_blank=True) as (types, _),
    ):
        if not types:
            yield scored([pa.array([], pa.string())] * len(keep), np.empty(0))
            return
        set_variables(database, missing=["", *inputs.missing])
        raw_types = column_types(database, raw_view("requests"))
        objects = {name for name, kind in raw_types.items() if not is_scalar(kind)}

        def column(name: str, may_be_list: bool) -> str:
            found = value_column(name, types, location, may_be_list)
            if not found and enclosing_key(name, objects):  # a field that every object leaves out, as a bidder's may
                return "NULL::VARCHAR"
            return quote_name(found or required_column(name, types, location))

        columns = [column(name, name in dialect.lists) for name in inputs.names]
        columns += [column(name, may_be_list=True) + "::VARCHAR" * (not keeps_types) for name in keep]
        reader = database.sql(f"SELECT {', '.join(columns)} FROM requests").to_arrow_reader(2 * batch_rows(inputs))
        done, width = 0, len(inputs.names)
        yield scored((pa.array([], kind) for kind in reader.schema.types[width:]), np.empty(0))
        for batch in reader:
            requests = pa.record_batch(batch.columns[:width], names=inputs.names)
            try:
                probabilities = scorer.score_batch(requests)
            except InputError:
                row, error = first_failure(scorer.score_batch, requests)
                raise LogError(f"{location}, row {done + row + 1:,}: {error}") from None
            yield scored(batch.columns[width:], probabilities)
            done += len(batch)
