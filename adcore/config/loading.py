"""Reading a config file, with errors that name the key."""

import tomllib
from collections.abc import Iterator
from math import comb
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from adcore.config.schema import Config, Section
from adcore.errors import ConfigError, did_you_mean
from adcore.limits import MAX_CANDIDATES
from adcore.locations import is_s3

_PLAIN_MESSAGES = {"tuple_type": "should be a list", "model_type": "should be a [section]", "missing": "is required"}
"""Plainer wording for some of pydantic's errors, by error type."""
_BLOCK_MESSAGE = 'should name a Prefect block as type/name, such as "slack-webhook/ads"'
_PATTERN_MESSAGES = {
    "name": "may hold only letters, digits, '.', '_' and '-'",
    "cluster.address": 'should be a Dask scheduler, such as "tcp://127.0.0.1:8786"',
    "schedule.at": 'should be a time of day, such as "04:00"',
    "schedule.notify": _BLOCK_MESSAGE,
    "schedule.ping": _BLOCK_MESSAGE,
}
"""What to say when a value doesn't match its key's pattern, by key."""


def load_config(path: Path | str) -> Config:
    """Read and validate a config file. Any problem raises a `ConfigError` that names the file."""
    try:
        settings = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None
    try:
        return parse_config(settings, Path(path).absolute().parent)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def parse_config(settings: dict[str, Any], folder: Path) -> Config:
    """Validate settings as parsed from TOML, and return the config. Its relative paths start at `folder`."""
    if "folder" in settings:
        raise ConfigError("folder: unknown key")
    try:
        config = Config.model_validate(settings | {"folder": folder})
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and the misspelling says more.
        first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        raise ConfigError(_error_message(first)) from None
    for conflict in _conflicts(config):
        raise ConfigError(conflict)
    return config


def _error_message(detail: ErrorDetails) -> str:
    """Return a message for one pydantic error, which starts with the key at fault."""
    key = ".".join(segment for segment in detail["loc"] if isinstance(segment, str))
    if detail["type"] == "extra_forbidden":
        return f"{key}: unknown key{_unknown_key_hint(key)}"
    if detail["type"] == "value_error":
        return f"{key}: {detail['ctx']['error']}"
    if detail["type"] == "string_pattern_mismatch":
        return f"{key}: {detail['input']!r} {_PATTERN_MESSAGES[key]}"
    cause = _PLAIN_MESSAGES.get(detail["type"], detail["msg"].removeprefix("Input ").replace("Tuple", "a list"))
    return f"{key}: {cause}" + ("" if detail["type"] == "missing" else f", not {detail['input']!r}")


def _unknown_key_hint(key: str) -> str:
    """Return a hint for an unknown key: the section that it belongs in, a likely spelling, or the known keys."""
    section, _, name = key.rpartition(".")
    keys = [known for known in _keys(Config) if known != "folder"]
    siblings = [known.rpartition(".")[2] for known in keys if known.rpartition(".")[0] == section]
    if elsewhere := [known for known in keys if known.rpartition(".")[2] == name]:
        place = elsewhere[0].rpartition(".")[0]
        return f" (it belongs {f'under [{place}]' if place else 'above the first section'})"
    return did_you_mean(name, siblings) or f" (known: {', '.join(siblings)})"


def _keys(section: Any) -> Iterator[str]:
    """Yield the name of every key of a section class, and the dotted names of its subsections' keys."""
    for name, field in section.model_fields.items():
        yield name
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from (f"{name}.{key}" for key in _keys(field.annotation))


def _conflicts(config: Config) -> Iterator[str]:
    """Yield a message for each problem that validating a single key or section can't find."""
    logs, label, features, selection = config.logs, config.label, config.features, config.selection
    if label.events and not logs.key:
        yield "label.events are joined on logs.key, which is not set"
    if label.column and label.column.casefold() in {name.casefold() for name in features.names}:
        yield f"features: {label.column!r} is the label, so it can't be a feature"
    if logs.count and label.events:
        yield "logs.count needs label.column, since an event can't say which of a row's impressions it belongs to"
    if logs.count and logs.count.casefold() in {name.casefold() for name in (*features.names, label.column or "")}:
        yield f"logs.count: {logs.count!r} counts the impressions, so it can't be the label or a feature as well"
    if features.time and logs.time in features.names:
        yield f"features.time is read from {logs.time!r}, so that can't be a feature as well"
    if logs.lookups and not logs.sql:
        yield "logs.lookups: only logs.sql can use them, and it is not set"
    if "://" in config.store and not is_s3(config.store):
        yield f"store: {config.store!r} is neither a folder nor s3://bucket/prefix"
    if "://" in config.cache.path:
        yield "cache.path: must be a local folder"
    if config.gate.holdout_days >= config.train.days > 1:
        yield "gate.holdout_days: must be fewer than train.days"
    groups = {"features.conjunctions": features.conjunctions, "selection.forbidden": selection.forbidden}
    lists = {"selection.keep": (selection.keep,), "features.training_only": (features.training_only,)}
    for key, members in (groups | lists).items():
        for name in (name for group in members for name in group if name not in features.names):
            yield f"{key}: {name!r} is not under [features]{did_you_mean(name, features.names)}"
    training_only = set(features.training_only)
    for name in sorted(training_only.intersection(features.time)):
        yield f"features.training_only: {name!r} is read from the time, which every bidder knows"
    if training_only.issuperset(features.names):
        yield "features.training_only: that is every column, and bidders must send at least one"
    for conjunction in features.conjunctions:
        if len(conjunction) > 2 and not training_only.isdisjoint(conjunction):
            yield f"features.conjunctions: {list(conjunction)} has a training-only column, which can only be in a pair"
        if any(set(members) <= set(conjunction) for members in selection.forbidden):
            yield f"features.conjunctions: {list(conjunction)} is also under selection.forbidden"
    if selection.max_conjunctions and (pairs := comb(len(features.names), 2)) > MAX_CANDIDATES:
        yield (
            f"features: {len(features.names)} columns make {pairs:,} candidate pairs, past the limit of "
            f"{MAX_CANDIDATES:,}; list fewer, or set selection.max_conjunctions = 0"
        )
