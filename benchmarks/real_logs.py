"""Configs and next-day rows for the public logs."""

from datetime import date

import numpy as np
import pandas as pd

IPINYOU_COLUMNS = [
    "bidid", "timestamp", "logtype", "cookie", "useragent", "ip", "region", "city", "adexchange", "domain", "url",
    "urlid", "slotid", "slotwidth", "slotheight", "slotvisibility", "slotformat", "slotprice", "creative", "bidprice",
    "payprice", "keypage", "advertiser", "usertags",
]  # fmt: skip
IPINYOU_FEATURES = [
    "useragent", "region", "city", "adexchange", "domain", "slotid", "slotwidth", "slotheight", "slotvisibility",
    "slotformat", "slotprice", "creative", "advertiser",
]  # fmt: skip
BANDIT_FEATURES = ["item_id", "position", *(f"user_feature_{number}" for number in range(4))]


def ipinyou(folder):
    """Clicks, on the sample as it is. Returns the settings, the rows with their day, and the night."""
    impressions, clicks = (f"{folder}/{kind}.{{date:%Y%m%d}}.txt.gz" for kind in ("imp", "clk"))
    logs = {"path": [impressions, clicks], "columns": IPINYOU_COLUMNS, "key": "bidid", "missing": ["null"]}
    settings = {
        "logs": logs | {"time": "timestamp", "time_format": "%Y%m%d%H%M%S%g"},
        "label": {"column": None, "events": clicks, "window": "1h"},
        "features": {"categorical": IPINYOU_FEATURES},
    }
    files = sorted([*folder.glob("imp.*"), *folder.glob("clk.*")])
    rows = pd.concat(
        pd.read_csv(path, sep="\t", names=IPINYOU_COLUMNS, dtype=str, keep_default_na=False) for path in files
    )
    rows["click"] = rows.bidid.isin(rows.bidid[rows.logtype == "2"]).astype(int)
    rows = rows.sort_values("timestamp", ignore_index=True).drop_duplicates("bidid")
    return settings, rows.assign(day=pd.to_datetime(rows.timestamp.str[:8]).dt.date), date(2013, 6, 11)


def open_bandit(folder):
    path = folder / "all.csv.gz"
    settings = {"logs": {"path": str(path), "time": "timestamp"}, "features": {"categorical": BANDIT_FEATURES}}
    rows = pd.read_csv(path, dtype=str).astype({"click": np.int8})
    return settings, rows.assign(day=pd.to_datetime(rows.timestamp.str[:10]).dt.date), date(2019, 11, 29)
