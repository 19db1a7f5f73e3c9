"""Writing a draft as TOML, with comments for the person who has to check it."""

import json
from collections.abc import Iterator, Mapping
from math import comb

from adcore.config.schema import Label, Logs
from adcore.drafting.columns import Features
from adcore.drafting.options import Settings
from adcore.limits import MAX_CANDIDATES

_SUGGESTIONS = {
    "timezone": '# timezone = "UTC"      # where a day begins and ends',
    "key": '# key = "request_id"    # keeps one row for each key',
    "negative_rate": "# negative_rate = 0.01  # if the logs hold only a sample of the negatives; or bids are too high",
}
"""The commented-out line that is written for each of these keys of [logs], when it isn't set."""
_TO_REVIEW = "  # yes or no: is it known before the auction?"


def as_toml(settings: Settings, features: Features) -> str:
    """Return the text of the drafted config file."""
    return "\n".join(_lines(settings, features)) + "\n"


def _lines(settings: Settings, features: Features) -> Iterator[str]:
    """Yield the lines of the drafted config file, with its comments and the columns left out."""
    yield "# Drafted by `adcore init` from a sample of the logs. Check each guess."
    yield f"name = {_toml_value(settings.name)}"
    yield f"store = {_toml_value(settings.store)}  # a folder, or s3://bucket/prefix"
    yield from ("", "[logs]", *_key_lines(settings.logs, Logs.model_fields))
    yield from (line for key, line in _SUGGESTIONS.items() if settings.logs.get(key) is None)
    yield from ("", "[label]", *_key_lines(settings.label, Label.model_fields))
    yield from ("", "[features]")
    yield "# Bidders must send each of these with every request, so list only what is known before the auction."
    for key, kind in (("categorical", "category"), ("numeric", "number")):
        if names := [column.name for column in features.inputs if column.kind == kind]:
            yield f"{key} = ["
            yield from (f"    {_toml_value(name)},{_TO_REVIEW * (name in features.review)}" for name in names)
            yield "]"
    if lists := {column.name: column.separator for column in features.inputs if column.kind == "list"}:
        yield f"lists = {_toml_value(lists)}"
    yield '# time = ["hour_of_day", "day_of_week"]'
    if features.left_out:
        yield from ("", "# Left out:")
        yield from (f"#   {_toml_value(name)}: {reason}" for name, reason in features.left_out.items())
    yield from ("", "[selection]", "low_rank = true  # where ids meet ids; needs bidders that read format 2")
    if comb(len(features.inputs), 2) > MAX_CANDIDATES:
        yield "max_conjunctions = 0  # there are too many columns to try their pairs"


def _key_lines(section: Mapping[str, object], order: Mapping[str, object]) -> Iterator[str]:
    """Yield a TOML line for each key that a section sets, in the order of the keys of `order`."""
    for key in order:
        if (value := section.get(key)) is not None:
            is_one_path = key in ("path", "events") and isinstance(value, list) and len(value) == 1
            yield f"{key} = {_toml_value(value[0] if is_one_path else value)}"  # type: ignore[index]


def _toml_value(value: object) -> str:
    """Return a value as a TOML literal."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml_value(key)} = {_toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, str) and '"' in value and value.isprintable() and "'" not in value:
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
