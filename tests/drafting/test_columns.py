"""What init makes of each column."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from adcore.drafting import names
from tests.support.drafting import impressions, init

ROWS = impressions()
RANDOM = np.random.default_rng(1)
FLOORS = pd.Series(RANDOM.integers(1, 300, len(ROWS)) / 100)
PAIRS = [",".join(map(str, RANDOM.choice(range(1, 9), RANDOM.integers(1, 3), replace=False))) for _ in ROWS.index]
TAGS = [RANDOM.choice(["cars", "food", "sport"], RANDOM.integers(0, 3), replace=False).tolist() for _ in ROWS.index]


def test_arrays_are_lists_and_nested_fields_are_columns_in_every_format():
    nested = ROWS.assign(t=TAGS, device=[{"os": f"os{row % 3}", "geo": {"city": f"c{row % 5}"}} for row in ROWS.index])
    nested.to_parquet("log.parquet")
    nested.to_json("log.jsonl", orient="records", lines=True, date_format="iso")
    for features in (init("log.parquet").features, init("log.jsonl").features):
        assert (set(features.categorical), features.lists) == ({"ad", "device.os", "device.geo.city"}, {"t": ","})
    draft = init(nested.assign(j=list(map(json.dumps, TAGS)), band=[f"[{row % 4},9)" for row in ROWS.index]))
    assert (draft.features.categorical, draft.features.lists) == (("ad", "band"), {"t": ",", "j": ","})
    assert "objects" in draft.left_out["device"]


def test_a_word_among_numbers_is_no_value_even_outside_the_sample(monkeypatch):
    monkeypatch.setattr("adcore.drafting.draft._SAMPLE_ROWS", 200)
    draft = init(ROWS.assign(floor=FLOORS.where(ROWS.index % 9 > 0, "NA"), x=FLOORS.where(ROWS.index != 3, "#N/A")))
    assert (draft.features.numeric, draft.logs.missing) == (("floor", "x"), ("#N/A", "NA"))


def test_namibia_stays_a_value():
    rows = ROWS.assign(country=RANDOM.choice(["NA", "ZA", "DE", ""], len(ROWS)))
    assert init(rows).logs.missing == ()
    draft = init(rows.assign(floor=FLOORS.where(ROWS.index % 9 > 0, "NA")))
    assert (draft.features.numeric, draft.logs.missing) == (("floor",), ())
    assert draft.logs.sql == """SELECT * REPLACE (nullif("floor"::VARCHAR, 'NA') AS "floor") FROM logs"""


def test_decimal_commas_are_told_from_lists_or_asked_for():
    draft = init(ROWS.assign(x=FLOORS, pair=PAIRS, click=ROWS.click * 1.0), sep=";", decimal=",")
    assert (draft.logs.decimal, draft.features.numeric, draft.features.lists) == (",", ("x",), {"pair": ","})
    draft = init(ROWS.assign(pair=PAIRS))
    assert (draft.logs.decimal, draft.features.lists) == (".", {"pair": ","})
    rows = ROWS.assign(floor=[f"{1 + row % 7},{row % 90}5".ljust(5, "0") for row in ROWS.index])
    assert "'1,050' is ambiguous; pass --decimal , if it is 1.050" in init(rows).error
    assert init(rows, "--decimal", ",").features.numeric == ("floor",)


def test_numbers_that_a_night_cannot_read_are_left_out_and_versions_are_not_numbers():
    odd = {"floor": "$" + FLOORS.astype(str), "x": FLOORS.where(ROWS.index != 3, "free"), "os_version": FLOORS}
    draft = init(ROWS.assign(**odd))
    assert draft.features.names == ("ad", "os_version")
    assert "'free' is not a number" in draft.left_out["x"]
    assert "'$" in draft.left_out["floor"]


def test_decimal_commas_that_a_night_cannot_read_do_not_become_lists():
    commas = FLOORS.astype(str).str.replace(".", ",")
    draft = init(ROWS.assign(x=commas.where(ROWS.index != 3, "free"), w=commas.where(ROWS.index % 3 > 0, "1 020,5")))
    assert draft.features.names == ("ad",)
    assert "'1 020,5' is not a number" in draft.left_out["w"]
    ROWS.assign(x=commas).to_parquet("log.parquet")
    assert "'0,01' is not a number" in init("log.parquet").left_out["x"]


def test_ids_that_never_come_back_are_left_out():
    ids = {"visit": ROWS.index // 4, "sessionId": ROWS.index % 150, "user": RANDOM.integers(150, size=len(ROWS))}
    draft = init(ROWS.assign(**ids, article=ROWS.index // 200 * 40 + ROWS.index % 40))
    assert draft.features.categorical == ("ad", "user", "article")
    assert all("session" in draft.left_out[name] for name in ("visit", "sessionId"))


def test_outcomes_are_known_by_how_they_go_with_the_label_and_other_flags_are_listed():
    def flag(rate):
        return (RANDOM.random(len(ROWS)) < rate).astype(int)

    later, earlier = ROWS.click * flag(0.1), ROWS.click | flag(0.4)
    amount = ROWS.click * flag(0.1) * FLOORS
    draft = init(ROWS.assign(p=later, q=earlier, r=amount, mobile=flag(0.5), keen=flag(0.2 + 0.4 * ROWS.click)))
    assert (draft.features.names, draft.review) == (("ad", "mobile", "keen"), ["mobile", "keen"])
    assert all("another outcome" in draft.left_out[name] for name in "pqr")
    assert '"mobile",  # yes or no' in Path("adcore.toml").read_text()


@pytest.mark.parametrize("name", ["isLike", "long_view", "conversion_value", "play_time_ms", "video_complete", "ctr"])
def test_outcomes_are_known_by_name(name):
    assert names.is_outcome(name, yes_or_no=True)


@pytest.mark.parametrize("name", ["past_clicks", "clicks_7d", "conversion_type", "is_subscriber", "has_clicked_before"])
def test_a_users_past_is_no_outcome(name):
    assert not names.is_outcome(name, yes_or_no=True)


def test_a_flag_is_not_taken_for_the_label():
    rows = ROWS.rename(columns={"click": "mobile"})
    assert "name it with --label (it could be 'mobile')" in init(rows).error
    assert init(rows.assign(y=ROWS.index, purchased=ROWS.click[::-1].to_numpy())).label.column == "purchased"
    assert (
        init(rows.assign(click_count=ROWS.index % 9, is_clicked=ROWS.click[::-1].to_numpy())).label.column
        == "is_clicked"
    )


class TestCounts:
    shown = RANDOM.integers(5, 200, len(ROWS))
    rows = ROWS.drop(columns="click").assign(impressions=shown, clicks=RANDOM.binomial(shown, 0.1))

    def test_impressions_are_the_count_and_other_totals_are_left_out(self):
        rows = self.rows
        draft = init(rows.assign(ctr=rows.clicks / rows.impressions, seen=rows.impressions * 3 // 4, floor=FLOORS))
        assert (draft.logs.count, draft.label.column, draft.features.names) == (
            "impressions",
            "clicks",
            ("ad", "floor"),
        )

    def test_a_count_with_an_unknown_name_is_asked_for(self):
        rows = self.rows.rename(columns={"impressions": "volume"})
        assert "'clicks' is often above 1; if each row stands for several, pass --count" in init(rows).error
        assert init(rows, "--count", "volume").logs.count == "volume"

    def test_impressions_beside_a_single_click_may_be_a_frequency(self):
        rows = ROWS.assign(impressions=self.shown)
        assert "such as 'impressions', and otherwise --count ''" in init(rows).error
        assert "impressions" in init(rows, "--count", "").features.names


def test_a_bracketed_list_keeps_its_own_separator():
    assert init(impressions().assign(tags=["[a|b]", "[b]", "[]", "[c|a]"] * 200)).features.lists == {"tags": "|"}


def test_a_negative_rate_that_positives_lack_is_asked_about():
    rows = impressions()
    assert "--negative-rate" in init(rows.assign(negative_rate=np.where(rows.click, np.nan, 0.01))).error
