"""Which column init takes for the time, in what format, and which night it suggests."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from adcore.drafting.times import formats_like
from tests.support.drafting import impressions, init

ROWS = impressions()


def written(form, rows=ROWS):
    return rows.assign(ts=rows.ts.dt.strftime(form))


@pytest.mark.parametrize(
    ("text", "formats"),
    [
        ("2026-03-02-14:05:00", ["%Y-%m-%d-%H:%M:%S"]),
        ("2026-03-02 14", ["%Y-%m-%d %H"]),
        ("02.03.2026 14:05", ["%d.%m.%Y %H:%M"]),
        ("3/2/2026 2:05:00 PM", ["%d/%m/%Y %I:%M:%S %p", "%m/%d/%Y %I:%M:%S %p"]),
        ("02-03-26", ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"]),
        ("[02/Mar/2026:14:05:00 -0800]", ["[%d/%b/%Y:%H:%M:%S %z]"]),
        ("Mon, 02 Mar 2026 14:05:00 GMT", ["%a, %d %b %Y %H:%M:%S %Z"]),
        ("March 2, 2026 2:05pm", ["%B %d, %Y %I:%M%p"]),
        ("02-MAR-26 14:05:00,250", ["%d-%b-%y %H:%M:%S,%f"]),
        ("20260302T140500", ["%Y%m%dT%H%M%S"]),
        ("20260302140500123", ["%Y%m%d%H%M%S%g"]),
        ("02.03.2026 14:05 CET", []),
    ],
)
def test_a_value_suggests_the_formats_that_it_could_be_in(text, formats):
    assert list(formats_like(text)) == formats


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d-%H:%M:%S", "%d.%m.%Y %H:%M:%S", "%d/%b/%Y:%H:%M:%S", "%y%m%d%H", "%Y%m%d%H"]
)
def test_a_format_is_drafted_with_the_last_full_day(form):
    draft = init(written(form))
    assert (draft.logs.time_format, draft.date) == (form, "2026-03-05")


def test_day_and_month_are_asked_for_until_something_settles_them():
    rows = written("%m/%d/%Y %H:%M")
    error = init(rows).error
    assert "--time-format '%d/%m/%Y %H:%M' for 3 " in error
    assert "--time-format '%m/%d/%Y %H:%M' for " in error
    assert init(rows, "--time-format", "%m/%d/%Y %H:%M").date == "2026-03-05"
    assert init(written("%m/%d/%Y %H:%M", impressions(start="2026-03-10"))).date == "2026-03-13"
    Path("logs").mkdir()
    for day, each in rows.groupby(ROWS.ts.dt.date):
        each.to_csv(f"logs/{day}.csv", index=False)
    assert init("logs").logs.time_format == "%m/%d/%Y %H:%M"


def test_an_id_is_never_the_time():
    ids = ROWS.assign(order_id=1_772_400_000 + ROWS.index * 400, account=1_772_400_000 + ROWS.index % 5)
    draft = init(ids[["order_id", "account", "ad", "ts", "click"]])
    assert (draft.logs.time, draft.features.categorical) == ("ts", ("account", "ad"))
    assert init(ROWS.assign(app=ROWS.ad.map({"a": "17.4.21", "b": "17.5.22", "c": "9.1.10"}))).left_out == {}
    assert "name it with --time" in init(ids.drop(columns="ts")).error
    assert "with --time-format" in init(written("%j of %Y, %Hh%M", ids)).error


def test_the_rows_own_time_is_preferred_to_other_times_even_when_it_has_a_fault():
    rows = ROWS.assign(signup_time=ROWS.ts - pd.Timedelta(days=40), date=ROWS.ts.dt.date).iloc[:, ::-1]
    draft = init(rows)
    assert (draft.logs.time, set(draft.left_out)) == ("ts", {"signup_time", "date"})
    assert "row 8: ts: an empty value is not a time" in init(rows.assign(ts=rows.ts.where(rows.index != 7))).error
    assert "--time (it could be" in init(rows.drop(columns="date").rename(columns={"ts": "start_time"})).error


def test_a_date_is_joined_to_its_clock_unless_it_was_named_as_the_time():
    rows = written("%d.%m.%Y").rename(columns={"ts": "date"}).assign(time=ROWS.ts.dt.strftime("%I:%M %p"))[:700]
    draft = init(rows)
    assert (draft.logs.time, draft.logs.time_format) == ("date_time", "%d.%m.%Y %I:%M %p")
    assert (draft.features.names, draft.date) == (("ad",), "2026-03-04")
    draft = init(rows, "--time", "date")
    assert (draft.logs.sql, draft.left_out) == (None, {"time": "it is another time"})


def test_the_suggested_night_is_in_the_logs_zone_and_not_that_of_a_straggler():
    seconds = (ROWS.ts - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    rows = ROWS.assign(ts=np.where(ROWS.index == 5, seconds + 30 * 86_400, seconds + 8 * 3600))
    assert init(rows, "--timezone", "America/Los_Angeles").date == "2026-03-05"
    assert init(rows.assign(ts=rows.ts + 15 * 3600)).date == "2026-03-05"
