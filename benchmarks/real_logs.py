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
EBNERD_FEATURES = [
    "user_id", "article_id", "page_article_id", "device_type", "is_sso_user", "is_subscriber", "gender", "postcode",
    "age",
]  # fmt: skip
KUAIRAND_FEATURES = [
    "user_id", "video_id", "tab", "author_id", "video_type", "upload_type", "music_type", "tag", "user_active_degree",
    "is_video_author", "follow_user_num_range", "fans_user_num_range", "register_days_range", "onehot_feat0",
    "onehot_feat1", "onehot_feat2",
]  # fmt: skip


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
    return settings, _dated(rows, pd.to_datetime(rows.timestamp.str[:14])), date(2013, 6, 11)


def open_bandit(folder):
    path = folder / "all.csv.gz"
    settings = {"logs": {"path": str(path), "time": "timestamp"}, "features": {"categorical": BANDIT_FEATURES}}
    rows = pd.read_csv(path, dtype=str).astype({"click": np.int8})
    return settings, rows.assign(day=pd.to_datetime(rows.timestamp.str[:10]).dt.date), date(2019, 11, 29)


def ebnerd(folder):
    """Clicks on news articles, most of which are new each day."""
    path = folder / "impressions.parquet"
    settings = {
        "logs": {"path": str(path), "time": "impression_time"},
        "label": {"column": "click"},
        "features": {"categorical": EBNERD_FEATURES},
    }
    rows = pd.read_parquet(path)
    return settings, _dated(rows, rows.impression_time), date(2023, 5, 30)


def kuairand(folder):
    """Clicks in a feed of short videos."""
    path, zone = folder / "impressions.csv.gz", "Asia/Shanghai"
    settings = {
        "logs": {"path": str(path), "time": "time_ms", "timezone": zone},
        "label": {"column": "is_click"},
        "features": {"categorical": KUAIRAND_FEATURES},
    }
    rows = pd.read_csv(path, dtype=dict.fromkeys(KUAIRAND_FEATURES, str))
    times = pd.to_datetime(rows.time_ms, unit="ms", utc=True).dt.tz_convert(zone)
    return settings, _dated(rows, times), date(2022, 5, 7)


def _dated(rows, times):
    return rows.assign(day=times.dt.date, hour=times.dt.hour)
