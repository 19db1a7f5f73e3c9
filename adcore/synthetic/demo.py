"""Synthetic logs and a config for them."""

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
_HEADING = "# Synthetic logs, written by `adcore demo`."


class Demo(NamedTuple):
    config: Path
    night: date
    request: dict[str, Any]
    """From the day after, with its `true_probability`."""


def write_demo(folder: Path) -> Demo:
    config = folder / "adcore.toml"
    ours = config.is_file() and config.read_text("utf-8").startswith(_HEADING)
    if not ours and any((folder / name).exists() for name in (config.name, "logs", "models")):
        raise ConfigError(f"{folder}: it has files that the demo would overwrite; name another folder")
    if not ours:
        folder.mkdir(parents=True, exist_ok=True)
        config.write_text(_config(), "utf-8")
    logger.info("writing %d days of synthetic logs to %s", _DAYS, folder / "logs")
    for day in track(range(_DAYS), "Writing logs"):
        EXCHANGE.write_day(folder / "logs", day)
    return Demo(config, EXCHANGE.date(_DAYS - 1), EXCHANGE.day(_DAYS).slice(0, 1).to_pylist()[0])


def _config() -> str:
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
