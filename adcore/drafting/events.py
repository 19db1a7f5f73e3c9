"""Drafting the join to a second log, whose events, such as clicks or conversions, give the labels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adcore.compiled import Floats
from adcore.config.schema import duration
from adcore.drafting import names
from adcore.drafting.options import Settings, errors_naming_options
from adcore.drafting.paths import files_to_sample, find_files
from adcore.drafting.sample import NoHeaderError, Sample, Sampler
from adcore.drafting.times import TimeFinder, TimeReading
from adcore.errors import ConfigError, LogError
from adcore.logs.calendar import MICROSECOND
from adcore.logs.database import Connection, load_query
from adcore.logs.schema import LogSchema

_EVENT_KIND = r"event|((event|log|action|conversion)_?)?(type|kind|name)|action"
_SAMPLE_FILES = 200
"""The most event files to sample. More takes longer; fewer misses the events of sampled rows."""
_SAMPLE_ROWS = 400_000
"""The most events to sample, over all files. More takes longer; fewer labels too few rows to find leaks."""
_MIN_KEY_DISTINCT_SHARE = 0.8
"""The share of distinct values above which a column could be the key.

Higher misses a key in logs with repeated rows; lower takes other ids for keys.
"""


class Join(NamedTuple):
    """A drafted join: the settings that describe it, the labels that it gives, and the events' sample and time."""

    settings: Settings
    labels: Floats
    """The label, 0 or 1, of each row of the logs' sample."""
    sample: Sample
    time: TimeReading


def draft_join(database: Connection, sampler: Sampler, settings: Settings, logs: Sample, time: TimeReading) -> Join:
    """Guess the events' key and time columns, and label the logs' sample by joining a sample of the events to it."""
    with errors_naming_options(events=True):
        events, columns = _sample_events(database, sampler, settings)
        times = TimeFinder(database, events, settings.provisional().logs.timezone, "--events-time")
        event_time = _find_event_time(times, events, settings)
    key, events_key = _find_join_keys(logs, events, settings)
    database.register(
        "shown", pa.table({"key": logs.values(key), "time": time.instants, "row": range(len(logs.table))})
    )
    database.register("followed", pa.table({"key": events.values(events_key), "time": event_time.instants}))
    joined = database.execute(load_query("sample_delays")).fetchnumpy()
    rows, delays = np.asarray(joined["row"]), np.asarray(joined["delay"])
    if len(delays) and np.mean(delays < 0) > 0.5:
        raise LogError(
            f"{events.location}: most events come before their rows, so they wouldn't count; "
            f"is {event_time.column!r} their time, to the second and in the logs' zone?"
        )
    if "window" not in settings.label:
        raise ConfigError(
            f"--events needs --window, such as 2d: how long an event may take{_delay_hint(delays[delays >= 0])}"
        )
    labels = np.zeros(len(logs.table))
    labels[rows[(delays >= 0) & (delays <= duration(settings.label["window"]) / MICROSECOND)]] = 1

    # Unless the label has a time of its own, the events are taken to be written like the logs.
    like_logs = (event_time.column, event_time.format) == (settings.logs["time"], settings.logs.get("time_format"))
    inherited = tuple(settings.logs.get("columns", ())) if like_logs else ()
    settings = settings.with_logs(key=key).with_label(
        key=None if events_key == key else events_key,
        time=None if like_logs else event_time.column,
        time_format=None if like_logs else event_time.format,
        columns=None if tuple(columns) == inherited else list(columns),
    )
    return Join(settings, labels, events, event_time)


def mixed_kinds(events: Sample) -> list[str]:
    """Return a warning for each column that seems to tell several kinds of event apart, since all of them count."""
    named = (name for name in events.columns if re.fullmatch(_EVENT_KIND, names.snake_case(name)))
    kinds = {name: sorted(pc.unique(events.values(name)).drop_null().to_pylist()) for name in named}
    return [
        f"every event counts as a positive, whatever its {name!r} ({', '.join(map(repr, values[:5]))}); "
        "if only some should, give --events a log of just those"
        for name, values in kinds.items()
        if len(values) > 1
    ]


def _sample_events(database: Connection, sampler: Sampler, settings: Settings) -> tuple[Sample, Sequence[str]]:
    """Return a sample of recent events and, without a header, their column names: the user's, or else the logs'."""
    paths = settings.label["events"]
    log_files = files_to_sample(
        [log_file for path in paths for log_file in find_files(sampler.finder, path)], _SAMPLE_FILES
    )

    def read(columns: Sequence[str]) -> tuple[Sample, Sequence[str]]:
        schema = LogSchema.of_events(settings.with_label(columns=columns).provisional())
        return sampler.sample(database, schema, log_files, " and ".join(paths), _SAMPLE_ROWS), columns

    try:
        return read(settings.label.get("columns", ()))
    except NoHeaderError:
        if not settings.logs.get("columns"):
            raise
        return read(settings.logs["columns"])


def _find_event_time(times: TimeFinder, events: Sample, settings: Settings) -> TimeReading:
    """Return the events' time, falling back on the logs' time column and format. It must be in a single column."""
    column, time_format = settings.label.get("time"), settings.label.get("time_format")
    try:
        time = times.find_row_time(column, time_format)
    except (ConfigError, LogError) as error:
        # What the user said of the logs' time may settle this too.
        try:
            time = times.find_row_time(column or settings.logs["time"], time_format or settings.logs.get("time_format"))
        except (ConfigError, LogError):
            raise error from None
    if time.clock:
        raise LogError(
            f"{events.location}: events need their time in one column, not {time.column!r} and {time.clock!r}"
        )
    return time


def _find_join_keys(logs: Sample, events: Sample, settings: Settings) -> tuple[str, str]:
    """Return the logs' and the events' join columns: as given, or the only row id whose values the events have."""
    given, events_given = settings.logs.get("key"), settings.label.get("key")
    if given and (events_given or given.casefold() in map(str.casefold, events.columns)):
        return logs.column(given), events.column(events_given or given)

    def could_be_key(name: str) -> bool:
        is_distinct = len(pc.unique(logs.values(name))) > _MIN_KEY_DISTINCT_SHARE * len(logs.table)
        return is_distinct and not names.is_time(name) and not names.is_quantity(name)

    def matches(key: str, other: str) -> bool:
        distinct = pc.unique(events.values(other)).drop_null()
        # Small numbers meet by chance, so those need a name in common.
        is_named = names.snake_case(key) == names.snake_case(other) or given or events_given
        is_long = (pc.mean(pc.utf8_length(distinct)).as_py() or 0) > 7
        return bool((is_named or is_long) and pc.any(pc.is_in(distinct, logs.values(key))).as_py())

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


def _delay_hint(delays: Floats) -> str:
    """Return a remark for an error message on the time within which 99% of events come, or "" without any."""
    if not len(delays):
        return ""
    minutes = int(np.quantile(delays, 0.99) // 60e6) + 1
    return f" (99% of those sampled come within {f'{minutes}m' if minutes < 120 else f'{minutes // 60 + 1}h'})"
