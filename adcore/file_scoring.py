"""Scoring a file of any size, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path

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

_SCHEMA = pa.schema({"probability": pa.float64()})


def score_file(config: Config, path: Path, out: Path, version: str | None = None) -> tuple[int, str]:
    """Write the probability of each row of a file to a CSV or Parquet file, by default with the live version.

    Return the number of rows, and the version that scored them.
    """
    if out.exists() and out.samefile(path):
        raise ConfigError(f"{out}: --out would overwrite the input")
    set_resource_limits(config.memory.bytes, out.parent)
    scorer = Scorer(Store.of(config).artifact(version))
    rows = 0
    with atomic_write(out) as temporary:
        writer = pa.parquet.ParquetWriter if out.suffix.lower() in (".parquet", ".pq") else _csv_writer
        with writer(str(temporary), _SCHEMA) as file:
            for probabilities in _probabilities(scorer, config, path, out.parent):
                file.write_batch(pa.record_batch([probabilities], _SCHEMA))
                rows += len(probabilities)
    return rows, scorer.version


def _csv_writer(path: str, schema: pa.Schema) -> pa.csv.CSVWriter:
    """Open a CSV writer whose header is unquoted."""
    return pa.csv.CSVWriter(path, schema, write_options=pa.csv.WriteOptions(quoting_header="none"))


def _probabilities(scorer: Scorer, config: Config, path: Path, scratch: Path) -> Iterator[Floats]:
    """Read a file as logs are read, and yield its rows' probabilities a batch at a time. An error names its row."""
    inputs, location = scorer.model.inputs, str(path)
    dialect = dialect_of(config, inputs, inputs.names)
    with (
        connect(inputs.timezone, scratch) as database,
        open_file(database, "requests", path, location, dialect, scratch, skip_blank=True) as types,
    ):
        if not types:
            return
        set_variables(database, missing=["", *inputs.missing])
        raw_types = column_types(database, raw_view("requests"))
        objects = {name for name, kind in raw_types.items() if not is_scalar(kind)}

        def column(name: str) -> str:
            found = value_column(name, types, location, may_be_list=name in dialect.lists)
            if not found and enclosing_key(name, objects):  # a field that every object leaves out, as a bidder's may
                return "NULL::VARCHAR"
            return quote_name(found or required_column(name, types, location))

        columns = map(column, inputs.names)
        done = 0
        for batch in database.sql(f"SELECT {', '.join(columns)} FROM requests").to_arrow_reader(2 * batch_rows(inputs)):
            batch = batch.rename_columns(inputs.names)
            try:
                yield scorer.score_batch(batch)
            except InputError:
                row, error = first_failure(scorer.score_batch, batch)
                raise LogError(f"{location}, row {done + row + 1:,}: {error}") from None
            done += len(batch)
