"""Drafting the join to a second log, whose rows are the labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.compiled import Floats
from adcore.config.schema import duration
from adcore.drafting import names
from adcore.drafting.options import Settings, naming_options
from adcore.drafting.paths import files_to_sample, find_files
from adcore.drafting.sample import NoHeaderError, Sample, Sampler
from adcore.drafting.times import Time, Times
from adcore.errors import ConfigError, LogError
from adcore.logs.calendar import MICROSECOND
from adcore.logs.database import Connection, load_query
from adcore.logs.schema import LogSchema

_FILES, _ROWS = 200, 400_000
_DISTINCT_SHARE = 0.8


class Join(NamedTuple):
    settings: Settings
    labels: Floats
    """Of the logs' sample."""
    sample: Sample
    time: Time


def draft_join(database: Connection, sampler: Sampler, settings: Settings, logs: Sample, time: Time) -> Join:
    """Return the settings with the events' key and time, and the labels that they give."""
    with naming_options(events=True):
        events, columns = _sample(database, sampler, settings)
        times = Times(database, events, settings.provisional().logs.timezone, "--events-time")
        own = _time(times, events, settings)
    key, events_key = _keys(logs, events, settings)
    database.register(
        "shown", pa.table({"key": logs.values(key), "time": time.instants, "row": range(len(logs.table))})
    )
    database.register("followed", pa.table({"key": events.values(events_key), "time": own.instants}))
    joined = database.execute(load_query("sample_delays")).fetchnumpy()
    rows, delays = np.asarray(joined["row"]), np.asarray(joined["delay"])
    if len(delays) and np.mean(delays < 0) > 0.5:
        raise LogError(
            f"{events.location}: most events come before their rows, so they wouldn't count; "
            f"is {own.column!r} their time, to the second and in the logs' zone?"
        )
    if "window" not in settings.label:
        raise ConfigError(
            f"--events needs --window, such as 2d: how long an event may take{_delays(delays[delays >= 0])}"
        )
    labels = np.zeros(len(logs.table))
    labels[rows[(delays >= 0) & (delays <= duration(settings.label["window"]) / MICROSECOND)]] = 1

    # Unless the label has a time of its own, the events are taken to be written like the logs.
    like_logs = (own.column, own.format) == (settings.logs["time"], settings.logs.get("time_format"))
    inherited = tuple(settings.logs.get("columns", ())) if like_logs else ()
    settings = settings.with_logs(key=key).with_label(
        key=None if events_key == key else events_key,
        time=None if like_logs else own.column,
        time_format=None if like_logs else own.format,
        columns=None if tuple(columns) == inherited else list(columns),
    )
    return Join(settings, labels, events, own)


def _sample(database: Connection, sampler: Sampler, settings: Settings) -> tuple[Sample, Sequence[str]]:
    """Return the recent events, and their columns if they have no header: the logs', unless the user gave others."""
    paths = settings.label["events"]
    sources = files_to_sample([source for path in paths for source in find_files(sampler.finder, path)], _FILES)

    def read(columns: Sequence[str]) -> tuple[Sample, Sequence[str]]:
        schema = LogSchema.of_events(settings.with_label(columns=columns).provisional())
        return sampler.sample(database, schema, sources, " and ".join(paths), _ROWS), columns

    try:
        return read(settings.label.get("columns", ()))
    except NoHeaderError:
        if not settings.logs.get("columns"):
            raise
        return read(settings.logs["columns"])


def _time(times: Times, events: Sample, settings: Settings) -> Time:
    column, time_format = settings.label.get("time"), settings.label.get("time_format")
    try:
        time = times.of_the_rows(column, time_format)
    except (ConfigError, LogError) as error:
        # What the user said of the logs' time may settle this too.
        try:
            time = times.of_the_rows(column or settings.logs["time"], time_format or settings.logs.get("time_format"))
        except (ConfigError, LogError):
            raise error from None
    if time.clock:
        raise LogError(
            f"{events.location}: events need their time in one column, not {time.column!r} and {time.clock!r}"
        )
    return time


def _keys(logs: Sample, events: Sample, settings: Settings) -> tuple[str, str]:
    """Return the columns to join on: the one id of the logs' rows whose values turn up in the events."""
    given, events_given = settings.logs.get("key"), settings.label.get("key")
    if given and (events_given or given.casefold() in map(str.casefold, events.columns)):
        return logs.column(given), events.column(events_given or given)

    def could_be_key(name: str) -> bool:
        is_distinct = len(pc.unique(logs.values(name))) > _DISTINCT_SHARE * len(logs.table)
        return is_distinct and not names.is_time(name) and not names.is_quantity(name)

    def matches(key: str, other: str) -> bool:
        distinct = pc.unique(events.values(other)).drop_null()
        # Small numbers meet by chance, so those need a name in common.
        is_telling = names.snake_case(key) == names.snake_case(other) or given or events_given
        is_long = (pc.mean(pc.utf8_length(distinct)).as_py() or 0) > 7
        return bool((is_telling or is_long) and pc.any(pc.is_in(distinct, logs.values(key))).as_py())

    keys = [logs.column(given)] if given else filter(could_be_key, logs.columns)
    others = [events.column(events_given)] if events_given else events.columns
    pairs = [(key, other) for key in keys for other in others if matches(key, other)]
    # A user's id can be as distinct in a sample, and a night would keep only one row for each.
    pairs = [pair for pair in pairs if given or names.is_id_of_the_row(pair[0])]
    if len(pairs) == 1:
        return pairs[0]
    raise ConfigError(
        f"{events.location}: can't tell which column joins the events to the logs; name it with --key, "
        f"and with --events-key if the events call it something else ({events.listed()})"
    )


def _delays(delays: Floats) -> str:
    if not len(delays):
        return ""
    minutes = int(np.quantile(delays, 0.99) // 60e6) + 1
    return f" (99% of those sampled come within {f'{minutes}m' if minutes < 120 else f'{minutes // 60 + 1}h'})"
