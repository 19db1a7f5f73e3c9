"""The settings of one model. docs/configuration.md describes each."""

import re
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, Strict, model_validator

from adcore.errors import did_you_mean
from adcore.limits import MAX_BITS, MAX_CONJUNCTION_MEMBERS, MAX_INPUTS
from adcore.locations import MODEL_NAME, resolve

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def duration(text: object) -> timedelta:
    parts = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhd])", text) if isinstance(text, str) else None
    if not parts:
        raise ValueError(f'{text!r} is not a duration such as "30m", "8h" or "2d"')
    return timedelta(**{_UNITS[parts[2]]: float(parts[1])})


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _zone(name: str) -> str:
    if name != "UTC" and name not in (known := available_timezones()):
        raise ValueError(f"{name!r} is not a time zone{did_you_mean(name, known)}")
    return name


def _pattern(path: str) -> str:
    for field in re.findall(r"\{[^{}]*\}", path):
        if not re.fullmatch(r"\{date(:[^{}]+)?\}", field):
            raise ValueError(f"{field} is not {{date}} or {{date:%Y%m%d}}; use * to match hours")
    return path


def _rate_or_column(value: Any) -> Any:
    if not isinstance(value, str) and not (type(value) in (int, float) and 0 < value <= 1):
        raise ValueError(f"{value!r} is neither a rate above 0 and up to 1 nor the name of a column")
    return value


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding") from None
    return name


Text = Annotated[str, Field(min_length=1)]
Block = Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Whole = Annotated[int, Strict()]
Names = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
Paths = Annotated[tuple[Annotated[Text, AfterValidator(_pattern)], ...], BeforeValidator(_listed), Field(min_length=1)]
Conjunction = Annotated[
    tuple[Text, ...],
    Field(min_length=2, max_length=MAX_CONJUNCTION_MEMBERS),
    AfterValidator(lambda members: tuple(sorted(members))),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Logs(Section):
    path: Paths
    time: Text
    time_format: Text | None = None
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    columns: Names = ()
    missing: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    key: Text | None = None
    count: Text | None = None
    negative_rate: Annotated[float | Text, BeforeValidator(_rate_or_column)] = 1.0
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    quote: Annotated[str, Field(max_length=1)] = '"'
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8-sig"
    format: Literal["parquet", "json", "csv"] | None = None
    escape: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    comment: Text | None = None
    decimal: Literal[".", ","] = "."
    sql: Text | None = None
    lookups: dict[Text, Text] = {}

    @model_validator(mode="after")
    def _escapes_a_quote(self) -> Self:
        if self.escape and not self.quote:
            raise ValueError('escape is for quoted values, so remove quote = ""')
        return self


class Label(Section):
    column: Text | None = None
    events: Paths | None = None
    window: Annotated[timedelta, BeforeValidator(duration)] = timedelta(0)
    key: Text | None = None
    time: Text | None = None
    time_format: Text | None = None
    columns: Names | None = None
    use_open_rows: Annotated[bool, Strict()] = False

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.column) == bool(self.events):
            raise ValueError("give either column, or events and window")
        if self.events and not self.window:
            raise ValueError('events need a window, such as "2d"')
        if self.use_open_rows and not self.events:
            raise ValueError("use_open_rows needs events, since it measures their delays")
        return self


class Features(Section):
    categorical: Names = ()
    numeric: Names = ()
    lists: dict[Text, Text] = {}
    time: Annotated[tuple[Literal["hour_of_day", "day_of_week"], ...], BeforeValidator(_listed)] = ()
    conjunctions: tuple[Conjunction, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.categorical, *self.numeric, *self.lists, *self.time)

    @model_validator(mode="after")
    def _are_distinct(self) -> Self:
        if not self.names:
            raise ValueError("name at least one column")
        if len(self.names) > MAX_INPUTS:
            raise ValueError(f"{len(self.names)} columns are past the limit of {MAX_INPUTS}")
        for names in (self.names, *self.conjunctions):
            name, times = Counter(name.casefold() for name in names).most_common(1)[0]
            if times > 1:
                raise ValueError(f"{name!r} is listed twice")
        return self


class Selection(Section):
    max_conjunctions: Annotated[Whole, Field(ge=0)] = 50
    keep: Names = ()
    forbidden: tuple[Annotated[Names, Field(min_length=1)], ...] = ()


class Train(Section):
    days: Annotated[Whole, Field(ge=1, le=3660)] = 28
    exclude: tuple[date, ...] = ()
    negative_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    bits: Annotated[Whole, Field(ge=8, le=MAX_BITS)] | None = None
    l2: Annotated[float, Field(gt=0)] | None = None
    discount: Annotated[float, Field(gt=0, le=1)] | None = None


class Gate(Section):
    holdout_days: Annotated[Whole, Field(ge=1)] = 1


class Cache(Section):
    path: Text = ".adcore"
    gigabytes: Annotated[float, Field(ge=0)] = 20


class Memory(Section):
    gigabytes: Annotated[float, Field(ge=1)] | None = None

    @property
    def bytes(self) -> float | None:
        return self.gigabytes and self.gigabytes * 1e9


class Cluster(Section):
    address: Annotated[str, Field(pattern=r"^((tcp|tls)://)?[^/\s]+:\d{1,5}$")] | None = None


class Schedule(Section):
    at: Annotated[str, Field(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$")] = "04:00"
    wait: Annotated[timedelta, BeforeValidator(duration)] = timedelta(hours=6)
    retrain: Annotated[tuple[Weekday, ...], BeforeValidator(_listed)] = get_args(Weekday)
    notify: Annotated[tuple[Block, ...], BeforeValidator(_listed)] = ()
    ping: Block | None = None


class Config(Section):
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
    """Where relative paths start. Not a key: it is the config file's folder."""

    @property
    def store_location(self) -> str:
        return resolve(self.store, self.folder)

    @property
    def cache_folder(self) -> Path:
        return Path(resolve(self.cache.path, self.folder)) / self.name

    def closed_and_local(self) -> "Config":
        """For studying the rows in this process."""
        return self.model_copy(
            update={"cluster": Cluster(), "label": self.label.model_copy(update={"use_open_rows": False})}
        )
