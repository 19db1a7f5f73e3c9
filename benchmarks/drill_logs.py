"""The drill's healthy logs, as a scratch file for each day, and the columns and segments that faults go into."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mutual_info_score

from adcore.synthetic.exchange import Exchange
from benchmarks import faults, real_logs
from benchmarks.faults import Segment
from benchmarks.replay import COLUMNS, WINDOW

LABEL, OTHER_LABEL, PROBABILITY = "click", "conversion", "true_probability"
_CLICK_RATE = 0.05


@dataclass(frozen=True)
class Source:
    """A log that the drill can use, and the part that each of its columns plays."""

    title: str
    start: int
    """The number of healthy days before a fault."""
    days: int
    publishers: tuple[str, ...]
    """Columns with small levels."""
    exchange: str
    """A column with large levels."""
    pair: tuple[str, str]
    price: str | None = None
    outcome: str | None = None
    """A column that really is known only after the click."""
    positives: int | None = None
    """A day, for a synthetic log."""


def _synthetic_source(positives):
    # Four weeks come first, since the baseline reaches that far back.
    columns = ("publisher",), "exchange", ("position", "ad_size"), "floor_price"
    return Source(f"Synthetic, {positives:,} a day", 28, 100, *columns, positives=positives)


SOURCES = {
    "synthetic-1000": _synthetic_source(1000),
    "synthetic-100": _synthetic_source(100),
    "ipinyou": Source("iPinYou", 3, 7, ("domain",), "adexchange", ("slotwidth", "slotheight"), "slotprice"),
    "ebnerd": Source("EB-NeRD", 7, 14, ("device_type", "age"), "device_type", ("device_type", "is_subscriber")),
    "kuairand": Source("KuaiRand", 7, 14, ("tab",), "upload_type", ("upload_type", "tab"), outcome="long_view"),
}


@dataclass(frozen=True)
class Log:
    """A source's healthy days on disk, with a config for them."""

    source: Source
    folder: Path
    dates: list[date]
    settings: dict
    segments: dict[str, Segment]
    strongest: str
    """The categorical input that says most about the label."""

    @property
    def time(self):
        return self.settings["logs"]["time"]

    def file(self, day):
        return self.folder / f"{self.dates[day]}.parquet"

    def rows(self, day):
        return pd.read_parquet(self.file(day))


def write_log(setting, name, days):
    """Write a source's first days into the scratch folder."""
    source = SOURCES[name]
    logs, inputs, frames = _synthetic(source, days) if source.positives else _real(setting, name, source)
    categorical = [column for column in inputs if column != source.price]
    numeric = [source.price] if source.price else []
    kinds = dict.fromkeys(categorical, "string") | dict.fromkeys(numeric, float)
    columns = [logs["time"], LABEL, PROBABILITY, *kinds, *([source.outcome] if source.outcome else [])]
    frames = {day: rows[columns].astype(kinds) for day, rows in list(frames.items())[:days]}
    settings = {
        "logs": logs | {"path": "logs/{date}.parquet"},
        "label": {"column": LABEL},
        "features": {"categorical": categorical, "numeric": numeric},
        "selection": {"max_conjunctions": 0},
        "train": {"days": WINDOW, "negative_rate": 0.25},  # so that the trainer has a correction to lose
    }
    before = pd.concat(list(frames.values())[: source.start], ignore_index=True)
    strongest = max(categorical, key=lambda column: _information(before, column))
    segments = _segments(before, source, strongest)
    log = Log(source, setting.scratch / name, list(frames), settings, segments, strongest)
    log.folder.mkdir()
    for day, rows in enumerate(frames.values()):
        rarer = faults.lose_clicks(rows, LABEL, 0.9, seed=day)[LABEL]
        rows.assign(**{OTHER_LABEL: rarer}).to_parquet(log.file(day), index=False)
    return log


def _synthetic(source, days):
    # Little drift, since no design can keep a model close to a moving truth while it has no sound rows.
    world = Exchange(400, round(source.positives / _CLICK_RATE), _CLICK_RATE, pairs=0, drift=0.02, numbers=True)
    return {"time": "ts"}, COLUMNS, {world.date(day): world.day(day).to_pandas() for day in range(days)}


def _real(setting, name, source):
    settings, rows, _ = getattr(real_logs, name)(setting.data / name)
    rows[LABEL] = rows[settings["label"]["column"] or LABEL]
    # A row's own chance is unknown, so a real change starts from its publisher's rate on the day.
    rows[PROBABILITY] = rows.groupby(["day", *source.publishers], dropna=False)[LABEL].transform("mean")
    logs = {key: value for key, value in settings["logs"].items() if key.startswith("time")}
    return logs, settings["features"]["categorical"], dict(iter(rows.groupby("day")))


def _segments(rows, source, strongest):
    segments = {
        "publisher": faults.segment_near(rows, source.publishers, 0.04),
        "small publisher": faults.segment_near(rows, source.publishers, 0.003),
        "exchange": faults.segment_near(rows, [source.exchange], 0.2),
        "pair": faults.segment_near(rows, source.pair[:1], 0.2),
    }
    # A model that loses a feature keeps its mean, and is most wrong on that feature's most unusual level.
    levels = rows.groupby(strongest)[LABEL].agg(["size", "mean"])
    if len(large := levels[levels["size"] >= 0.03 * len(rows)]):
        segments["unusual"] = Segment(strongest, (large["mean"] - rows[LABEL].mean()).abs().idxmax())
    return segments


def _information(rows, column):
    """Return the mutual information with the label, less what so many levels would have by chance."""
    codes, labels = rows[column].factorize()[0], rows[LABEL].to_numpy()
    return mutual_info_score(codes, labels) - mutual_info_score(codes, np.random.default_rng(0).permutation(labels))
