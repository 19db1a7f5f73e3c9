"""The files of `adcore demo`: synthetic logs and a config for them."""

import json
import logging
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from adcore.errors import ConfigError
from adcore.progress import track
from adcore.synthetic.exchange import FACTORS, Exchange

logger = logging.getLogger(__name__)

EXCHANGE = Exchange(seed=1, rows_per_day=40_000, interaction=0.5)
_DAYS = 8
"""The days of logs that the demo writes. More give a better model, but a slower demo."""
_HEADING = "# Synthetic logs, written by `adcore demo`."


class Demo(NamedTuple):
    """A written demo: its config's path, the night to run and a request to score."""

    config: Path
    night: date
    request: dict[str, Any]
    """A row from the day after the night, with its `true_probability`."""


def write_demo(folder: Path) -> Demo:
    """Write synthetic logs and a config into a folder, refusing to overwrite files that aren't an earlier demo's."""
    config = folder / "adcore.toml"
    is_earlier_demo = config.is_file() and config.read_text("utf-8").startswith(_HEADING)
    if not is_earlier_demo and any((folder / name).exists() for name in (config.name, "logs", "models")):
        raise ConfigError(f"{folder}: it has files that the demo would overwrite; name another folder")
    if not is_earlier_demo:
        folder.mkdir(parents=True, exist_ok=True)
        config.write_text(_config_text(), "utf-8")
    logger.info("writing %d days of synthetic logs to %s", _DAYS, folder / "logs")
    for day in track(range(_DAYS), "Writing logs"):
        EXCHANGE.write_day(folder / "logs", day)
    return Demo(config, EXCHANGE.date(_DAYS - 1), EXCHANGE.day(_DAYS).slice(0, 1).to_pylist()[0])


def _config_text() -> str:
    """Return the demo's config as TOML."""
    names = "".join(f"    {json.dumps(name)},\n" for name in FACTORS)
    return f"""{_HEADING}
name = "ctr"
store = "models"

[logs]
path = "logs/date={{date}}/*.parquet"
time = "ts"
key = "request_id"

[label]
column = "click"

[features]
categorical = [
{names}]
"""
