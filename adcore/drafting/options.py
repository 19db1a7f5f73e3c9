"""The settings that `init` is given, and messages that name its options in place of a config's keys."""

import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from adcore.config.loading import parse_config
from adcore.config.schema import Config, Label, Logs
from adcore.errors import AdcoreError

UNKNOWN = "\0"
"""A placeholder for the name of a column that has yet to be guessed."""

_OPTIONS = {
    **{f"logs.{key}": key for key in Logs.model_fields if key not in ("path", "lookups")},
    **{f"label.{key}": f"events_{key}" for key in Label.model_fields},
    **{"label.column": "label", "label.events": "events", "label.window": "window"},
    **{"logs.lookups": "lookup", "label.use_open_rows": "use_open_rows"},
}
"""The name of the `init` option for each config key."""
_SETTING = re.compile(
    r"""(?P<verb>\bset )?(?<![\w/])(?P<key>(logs|label)\.[a-z_]+|(?<=set )time_format)"""
    r"""( = (?P<value>"(\\.|[^"\\])*"|'[^']*'))?"""
)
"""A config key in an error message, with any "set" before it and any value after it."""


@dataclass(frozen=True)
class Settings:
    """A config as far as it is known, with its values as TOML has them."""

    name: str = "ctr"
    store: str = "models"
    logs: Mapping[str, Any] = field(default_factory=dict)
    label: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_options(cls, name: str, store: str, paths: tuple[str, ...], options: Mapping[str, Any]) -> "Settings":
        """Return the settings that `init`'s command-line options give."""
        sections: dict[str, dict[str, Any]] = {"logs": {"path": list(paths)}, "label": {}}
        for key, option in _OPTIONS.items():
            if options.get(option) not in (None, (), {}):
                section, _, key = key.partition(".")
                sections[section][key] = options[option]
        return cls(name, store, **sections)

    def with_logs(self, **keys: Any) -> "Settings":
        """Return a copy with these keys of [logs] set. None removes a key."""
        return replace(self, logs=_updated(self.logs, keys))

    def with_label(self, **keys: Any) -> "Settings":
        """Return a copy with these keys of [label] set. None removes a key."""
        return replace(self, label=_updated(self.label, keys))

    def provisional(self) -> Config:
        """Return a valid config to read the logs with, which has placeholders for what is still unknown.

        Its paths start at the working folder, as the options' do.
        """
        joined = "events" in self.label
        sections: dict[str, dict[str, Any]] = {
            "logs": {"time": UNKNOWN, "key": UNKNOWN if joined else None} | dict(self.logs),
            "label": ({"window": "1d"} if joined else {"column": UNKNOWN}) | dict(self.label),
            "features": {"categorical": 2 * UNKNOWN},
        }
        sections["logs"]["count"] = self.logs.get("count") or None
        return parse_config({"name": self.name, "store": self.store, **sections}, Path.cwd())


def _updated(section: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return a section merged with these keys, without any key whose value is None."""
    return {key: value for key, value in {**section, **keys}.items() if value is not None}


@contextmanager
def errors_naming_options(events: bool = False) -> Iterator[None]:
    """Reword errors raised in the context to name `init`'s options in place of config keys.

    With `events`, advice on columns and time formats names the events' own options.
    """

    def reworded(match: re.Match[str]) -> str:
        key = match["key"] if "." in match["key"] else f"logs.{match['key']}"
        if events and key in ("logs.columns", "logs.time_format"):
            key = key.replace("logs", "label")
        if key not in _OPTIONS:
            return match[0]
        value = f" {shlex.quote(tomllib.loads('v = ' + match['value'])['v'])}" if match["value"] else ""
        return f"{'pass ' if match['verb'] else ''}--{_OPTIONS[key].replace('_', '-')}{value}"

    try:
        yield
    except AdcoreError as error:
        error.args = (_SETTING.sub(reworded, str(error)),)
        raise
