"""Small logs for `adcore init`, and what it makes of them."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from adcore.config.loading import load_config
from tests.support.project import invoke


def impressions(rows=800, days=4, start="2026-03-02"):
    """Evenly spaced rows, of which 30% are clicked."""
    random = np.random.default_rng(0)
    times = pd.Timestamp(start) + pd.to_timedelta(np.arange(rows) * days * 86_400 // rows, "s")
    ads, clicks = random.choice(["a", "b", "c"], rows), (random.random(rows) < 0.3).astype(int)
    return pd.DataFrame({"ts": times, "ad": ads, "click": clicks})


def init(logs, *options, **how):
    """Run in the working folder, on a path or on rows to save as CSV. The result has the JSON's keys and the config."""
    if isinstance(logs, pd.DataFrame):
        logs.to_csv("log.csv", index=False, **how)
        logs = "log.csv"
    Path("adcore.toml").unlink(missing_ok=True)
    document = json.loads(invoke("init", logs, *options, "--json").stdout)
    sections = dict(load_config("adcore.toml")) if "error" not in document else {}
    assert Path("adcore.toml").exists() == bool(sections)
    return SimpleNamespace(**document, **sections)
