"""The settings of one model. docs/configuration.md describes each."""

import re
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, Strict, model_validator

from adcore.errors import did_you_mean
from adcore.limits import MAX_BITS, MAX_CONJUNCTION_MEMBERS, MAX_INPUTS, MAX_TRAINING_DAYS
from adcore.locations import MODEL_NAME, resolve

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def duration(text: object) -> timedelta:
    """Parse a duration such as "30m", "8h" or "2d", or raise `ValueError`."""
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhd])", text) if isinstance(text, str) else None
    if not match:
        raise ValueError(f'{text!r} is not a duration such as "30m", "8h" or "2d"')
    return timedelta(**{_UNITS[match[2]]: float(match[1])})


def _as_list(value: object) -> object:
    """Wrap a lone string in a list, so that a key which takes a list also takes a single value."""
    return [value] if isinstance(value, str) else value


def _check_timezone(name: str) -> str:
    """Return the name unchanged, or raise if it isn't a known time zone."""
    if name != "UTC" and name not in (known := available_timezones()):
        raise ValueError(f"{name!r} is not a time zone{did_you_mean(name, known)}")
    return name


def _check_path_pattern(path: str) -> str:
    """Return a path pattern unchanged, or raise if it has a field in braces other than {date}."""
    for field in re.findall(r"\{[^{}]*\}", path):
        if not re.fullmatch(r"\{date(:[^{}]+)?\}", field):
            raise ValueError(f"{field} is not {{date}} or {{date:%Y%m%d}}; use * to match hours")
    return path


def _check_rate_or_column(value: Any) -> Any:
    """Return the value unchanged, or raise unless it is a rate in (0, 1] or a column's name."""
    if not isinstance(value, str) and not (type(value) in (int, float) and 0 < value <= 1):
        raise ValueError(f"{value!r} is neither a rate above 0 and up to 1 nor the name of a column")
    return value


def _check_interval(interval: timedelta) -> timedelta:
    """Return the interval between updates unchanged, or raise unless it is from a minute to half a day."""
    if not timedelta(minutes=1) <= interval <= timedelta(hours=12):
        raise ValueError('it must be from "1m" to "12h"; for daily updates, see schedule.retrain')
    return interval


def _check_encoding(name: str) -> str:
    """Return the name unchanged, or raise if it isn't a text encoding that Python knows."""
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding") from None
    return name


Text = Annotated[str, Field(min_length=1)]
Block = Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")]
"""The name of a Prefect block, as type/name."""
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Whole = Annotated[int, Strict()]
Names = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]
Paths = Annotated[
    tuple[Annotated[Text, AfterValidator(_check_path_pattern)], ...], BeforeValidator(_as_list), Field(min_length=1)
]
Conjunction = Annotated[
    tuple[Text, ...],
    Field(min_length=2, max_length=MAX_CONJUNCTION_MEMBERS),
    AfterValidator(lambda members: tuple(sorted(members))),
]


class Section(BaseModel):
    """The base of the config and its sections: immutable, and refusing unknown keys, infinities and NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Logs(Section):
    """The [logs] section: where the log files are, how they are written, and their time, key and count columns."""

    path: Paths
    time: Text
    time_format: Text | None = None
    timezone: Annotated[str, AfterValidator(_check_timezone)] = "UTC"
    columns: Names = ()
    missing: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    key: Text | None = None
    count: Text | None = None
    negative_rate: Annotated[float | Text, BeforeValidator(_check_rate_or_column)] = 1.0
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    quote: Annotated[str, Field(max_length=1)] = '"'
    encoding: Annotated[str, AfterValidator(_check_encoding)] = "utf-8-sig"
    format: Literal["parquet", "json", "csv"] | None = None
    escape: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    comment: Text | None = None
    decimal: Literal[".", ","] = "."
    sql: Text | None = None
    lookups: dict[Text, Text] = {}

    @model_validator(mode="after")
    def _check_escape(self) -> Self:
        """Refuse an escape character when quoting is turned off."""
        if self.escape and not self.quote:
            raise ValueError('escape is for quoted values, so remove quote = ""')
        return self


class Label(Section):
    """The [label] section: a column of the logs, or a second log of events that is joined within a window."""

    column: Text | None = None
    events: Paths | None = None
    window: Annotated[timedelta, BeforeValidator(duration)] = timedelta(0)
    key: Text | None = None
    time: Text | None = None
    time_format: Text | None = None
    columns: Names | None = None
    use_open_rows: Annotated[bool, Strict()] = False

    @property
    def meaning(self) -> str:
        """The sentence that says what a model's probability is of. Stored versions are compared by these very words."""
        outcome = f"a positive {self.column!r}" if self.column else f"an event within {self.window}"
        return (
            f"The probability of {outcome} for a request like those logged, corrected for the subsampling of negatives."
        )

    @model_validator(mode="after")
    def _check_label_source(self) -> Self:
        """Require either a label column or events with a window, and allow open rows only with events."""
        if bool(self.column) == bool(self.events):
            raise ValueError("give either column, or events and window")
        if self.events and not self.window:
            raise ValueError('events need a window, such as "2d"')
        if self.use_open_rows and not self.events:
            raise ValueError("use_open_rows needs events, since it measures their delays")
        return self


class Features(Section):
    """The [features] section: the columns that the model reads, by kind, and conjunctions that it always has."""

    categorical: Names = ()
    numeric: Names = ()
    lists: dict[Text, Text] = {}
    time: Annotated[tuple[Literal["hour_of_day", "day_of_week"], ...], BeforeValidator(_as_list)] = ()
    conjunctions: tuple[Conjunction, ...] = ()
    training_only: Names = ()

    @property
    def names(self) -> tuple[str, ...]:
        """Return the names of all the listed columns and time factors."""
        return (*self.categorical, *self.numeric, *self.lists, *self.time)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        """Refuse no features, too many, or a name that is repeated among them or within a conjunction."""
        if not self.names:
            raise ValueError("name at least one column")
        if len(self.names) > MAX_INPUTS:
            raise ValueError(f"{len(self.names)} columns are past the limit of {MAX_INPUTS}")
        for names in (self.names, *self.conjunctions):
            name, occurrences = Counter(name.casefold() for name in names).most_common(1)[0]
            if occurrences > 1:
                raise ValueError(f"{name!r} is listed twice")
        return self


class Selection(Section):
    """The [selection] section: limits on automatic feature selection."""

    max_conjunctions: Annotated[Whole, Field(ge=0)] = 50
    keep: Names = ()
    forbidden: tuple[Annotated[Names, Field(min_length=1)], ...] = ()
    past: Annotated[bool, Strict()] = True
    low_rank: Annotated[bool, Strict()] = False


class Train(Section):
    """The [train] section: the training window, and overrides for what is otherwise chosen automatically."""

    days: Annotated[Whole, Field(ge=1, le=MAX_TRAINING_DAYS)] = 28
    exclude: tuple[date, ...] = ()
    negative_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    bits: Annotated[Whole, Field(ge=8, le=MAX_BITS)] | None = None
    l2: Annotated[float, Field(gt=0)] | None = None
    discount: Annotated[float, Field(gt=0, le=1)] | None = None


class Gate(Section):
    """The [gate] section: how many of the newest days form the holdout, on which a new model is tested."""

    holdout_days: Annotated[Whole, Field(ge=1)] = 1


class Cache(Section):
    """The [cache] section: the local cache's folder, and the size limit of its downloaded and parsed files."""

    path: Text = ".adcore"
    gigabytes: Annotated[float, Field(ge=0)] = 20


class Memory(Section):
    """The [memory] section: a run's memory budget."""

    gigabytes: Annotated[float, Field(ge=1)] | None = None

    @property
    def bytes(self) -> float | None:
        """Return the budget in bytes, or None if it isn't set."""
        return self.gigabytes and self.gigabytes * 1e9


class Cluster(Section):
    """The [cluster] section: the address of a Dask scheduler, if work is to run on a cluster."""

    address: Annotated[str, Field(pattern=r"^((tcp|tls)://)?[^/\s]+:\d{1,5}$")] | None = None


class Schedule(Section):
    """The [schedule] section: when runs start, how long they wait for logs, what they do, and whom they tell."""

    at: Annotated[str, Field(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$")] = "04:00"
    wait: Annotated[timedelta, BeforeValidator(duration)] = timedelta(hours=6)
    retrain: Annotated[tuple[Weekday, ...], BeforeValidator(_as_list)] = get_args(Weekday)
    update_every: Annotated[timedelta, BeforeValidator(duration), AfterValidator(_check_interval)] | None = None
    notify: Annotated[tuple[Block, ...], BeforeValidator(_as_list)] = ()
    ping: Block | None = None

    @property
    def hour_and_minute(self) -> tuple[int, int]:
        """The time of day at which a night starts."""
        hour, minute = map(int, self.at.split(":"))
        return hour, minute


class Config(Section):
    """All the validated settings of one model."""

    name: Annotated[str, Field(pattern=MODEL_NAME)]
    store: Text
    single_writer: bool = False
    logs: Logs
    label: Label
    features: Features
    selection: Selection = Selection()
    train: Train = Train()
    gate: Gate = Gate()
    cache: Cache = Cache()
    memory: Memory = Memory()
    cluster: Cluster = Cluster()
    schedule: Schedule = Schedule()
    folder: Path
    """The config file's folder, where relative paths start. It is not a key of the file."""

    @model_validator(mode="after")
    def _check_updates(self) -> Self:
        """Refuse hourly updates of a model that learns open rows, since it can't be updated."""
        if self.schedule.update_every and self.label.use_open_rows:
            raise ValueError("schedule.update_every can't go with label.use_open_rows, whose models aren't updated")
        return self

    @property
    def store_location(self) -> str:
        """Return the model store's resolved folder or S3 address."""
        return resolve(self.store, self.folder)

    @property
    def cache_folder(self) -> Path:
        """Return this model's own folder under cache.path."""
        return Path(resolve(self.cache.path, self.folder)) / self.name

    def closed_and_local(self) -> "Config":
        """Return a copy with no cluster and no open rows, for studying fully labelled rows in this process."""
        return self.model_copy(
            update={"cluster": Cluster(), "label": self.label.model_copy(update={"use_open_rows": False})}
        )
