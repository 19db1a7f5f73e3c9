"""Fitting a model on a frame with a night's own steps, and packing it as a version that is stored nowhere."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np
import pyarrow as pa

from adcore.compiled import Integers, thread_map
from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.respelling import with_respellings
from adcore.errors import InputError, LogError
from adcore.estimator.frame_days import LabelledFrame
from adcore.evaluation.input_shares import input_shares
from adcore.evaluation.paired import PairedEvaluation
from adcore.evaluation.predictions import model_predictor, predict
from adcore.features.inputs import Input, Inputs
from adcore.logs.calendar import DAY_LENGTH, Calendar
from adcore.night.publishing import hyperparameters_record
from adcore.night.split import MIN_POSITIVES, split_by_time
from adcore.night.training import fit_candidate, refit, select_hyperparameters
from adcore.resources import set_resource_limits
from adcore.rows.shard import Shard, rows_of
from adcore.serving.batches import as_arrow
from adcore.serving.vectors import make_vectors
from adcore.store.artifact import Artifact, pack
from adcore.store.provenance import HoldoutMetrics
from adcore.store.records import Description, LogTime, now

_DAY_WITHOUT_TIMES = date(2000, 1, 1)
"""The day over which rows without times are spread. It is fixed, since times decide which negatives are kept."""
_SPLIT_SHARES = 5
"""The equal shares at whose edges a short log is cut: three to fit on, one of reference rows, and the holdout."""


def read_times(config: Config, columns: dict[str, Any]) -> Integers:
    """Return the instants in the config's time column. Raise `InputError` if one is missing, or they span too long."""
    column, inputs = Input(config.logs.time, "time"), configured_inputs(config)
    given = _arrow_columns(columns, inputs, [column])[column.name].chunk(0)
    times = inputs.encode(column, given)
    if times.null_count:
        raise InputError(f"{column.name!r} has no time in row {times.is_null().index(True).as_py():,}")
    instants = np.asarray(times.cast(pa.int64()))
    if pa.types.is_integer(given.type) and (last := times[int(instants.argmax())].as_py()) > now():
        raise InputError(f"{column.name!r} reaches {last:%Y} when read as time since the epoch; give it as timestamps")
    if np.ptp(instants) > config.train.days * DAY_LENGTH:
        first, last = (times[int(index)].as_py().date() for index in (instants.argmin(), instants.argmax()))
        raise InputError(f"{column.name!r} runs from {first} to {last}, past the limit of {config.train.days:,} days")
    return instants


def train(
    config: Config,
    columns: dict[str, Any],
    labels: Integers,
    counts: Integers | None,
    times: Integers | np.random.RandomState,
) -> Artifact:
    """Select, fit and refit as a night does, with no data check or gate, and return the model's files.

    Rows without `times` come with a source of randomness in their place.
    """
    set_resource_limits(None, Path(gettempdir()))
    inputs, calendar = configured_inputs(config), Calendar(config.logs.timezone)
    raw = _arrow_columns(columns, inputs, inputs.columns)
    if isinstance(times, np.random.RandomState):
        chosen, counts, times = _shuffled(len(labels), counts, calendar, times)
        raw, labels = raw.take(chosen).combine_chunks(), labels[chosen]
    encoded = thread_map(lambda column: inputs.encode(column, raw[column.name].chunk(0)), inputs.columns)
    by_name = {column.encoded_name: values for column, values in zip(inputs.columns, encoded, strict=True)}
    rates = np.full(len(times), config.logs.negative_rate)
    data = LabelledFrame(inputs, raw, Shard.of(times, labels, rates, by_name, counts)).training_data()
    try:
        rows = split_by_time(*data.sound, config.gate.holdout_days, calendar)
    except LogError:
        cause = f"besides the rows that are held out, a model needs {MIN_POSITIVES} of each class"
        positives, total = sum(day.positives for day in data.extracted), sum(day.rows for day in data.extracted)
        raise InputError(f"too little to train on: {positives:,} of {total:,} samples are positive; {cause}") from None
    candidate = fit_candidate(config, rows, select_hyperparameters(config, rows), data)
    final = refit(config, rows, candidate, data)

    holdout = PairedEvaluation.of(predict(rows_of(rows.holdout), {"": model_predictor(candidate.model)}), "")
    model = replace(final.model, inputs=with_respellings(final.model.inputs, data.sound.days))
    digest = hashlib.sha256(model.weights.values.tobytes()).hexdigest()[:16]
    description = Description(
        name=config.name,
        version=LogTime(data.sound.days[-1].date).version(digest),
        meaning=config.label.meaning,
        trained_until=calendar.local(int(times.max())),
        metrics=HoldoutMetrics(**asdict(holdout.metrics("")), input_shares=input_shares(candidate.model, rows.holdout)),
        training=hyperparameters_record(final),
    )
    return pack(model, final.posterior, description, make_vectors(model))


def _shuffled(
    rows: int, counts: Integers | None, calendar: Calendar, random: np.random.RandomState
) -> tuple[Integers, Integers | None, Integers]:
    """Spread rows over one day at random, so that a split by time is a random one. Return indices, counts and times.

    A row with a count is shared out among the fifths of the day, as its impressions would be.
    """
    start, end = calendar.start(_DAY_WITHOUT_TIMES), calendar.end(_DAY_WITHOUT_TIMES)
    generator, length = np.random.default_rng(random.randint(2**31)), (end - start) // _SPLIT_SHARES
    shared = generator.multinomial(
        np.ones(rows, int) if counts is None else counts, [1 / _SPLIT_SHARES] * _SPLIT_SHARES
    )
    chosen, shares = np.nonzero(shared)
    times = start + shares * length + generator.integers(length, size=len(chosen))
    return chosen, None if counts is None else shared[chosen, shares], times


def _arrow_columns(columns: dict[str, Any], inputs: Inputs, wanted: Sequence[Input]) -> pa.Table:
    """Return some inputs as an Arrow table with one chunk in each column."""
    return as_arrow(columns, inputs, {column.name: column for column in wanted}).combine_chunks()
