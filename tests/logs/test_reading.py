"""Awkward files: each gives the right values, or a message that names the place and the cause."""

import gzip
import json
from datetime import datetime

import pyarrow as pa
import pytest

from adcore.errors import LogError
from adcore.logs.calendar import instant
from adcore.serving.batches import encode_columns
from tests.support.rows import categories

IDS = ["007", "17.10", "12e3", "NO", "NA", "12345678901234567890", "広告", "#1", "it's", 'a,"b"\nc', ""]
TIMES = [f"2026-03-02T10:{minute:02}:00" for minute in range(len(IDS))]
CLICKS = [minute % 2 for minute in range(len(IDS))]
JSON_LINES = "".join(
    json.dumps({"ts": t, "site": s, "click": c}) + "\n" for t, s, c in zip(TIMES, IDS, CLICKS, strict=True)
)


def text(separator=",", header=("ts", "site", "click"), times=TIMES, clicks=CLICKS, end="\n"):
    def field(value):
        return '"' + value.replace('"', '""') + '"' if "\n" in value else value

    rows = [header, *zip(times, IDS, map(str, clicks), strict=True)]
    return "".join(separator.join(map(field, row)) + end for row in rows if row)


def read(project, name, content, **logs):
    project.configure(features={"categorical": ["site"]}, logs=logs)
    project.file(0, name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return project.extract(0).days[0].shard


def hashed(values):
    return encode_columns(categories("site"), {"site": values})["category:site"].to_pylist()


def epoch(scale):
    return [str(instant(datetime.fromisoformat(time + "Z")) * scale // 10**6) for time in TIMES]


SAME = {
    "plain": ("a.csv", text(), {}),
    "tabs": ("a.tsv", text("\t"), {}),
    "semicolons": ("a.csv", text(";"), {}),
    "bars, with no suffix": ("part-0", text("|"), {}),
    "a stated separator": ("a.txt", text("~"), {"separator": "~"}),
    "a space after each separator": ("a.csv", text(", "), {}),
    "gzip": ("a.csv.gz", gzip.compress(text().encode()), {}),
    "two gzip members": ("a.csv.gz", gzip.compress(text().encode()[:50]) + gzip.compress(text().encode()[50:]), {}),
    "zstd": ("a.csv.zst", pa.compress(text().encode(), "zstd", asbytes=True), {}),
    "json lines": ("a.jsonl", JSON_LINES, {}),
    "json lines, gzipped, with a mark": ("a.json.gz", gzip.compress(("\ufeff" + JSON_LINES).encode()), {}),
    "byte-order mark": ("a.csv", "\ufeff" + text(), {}),
    "utf-16": ("a.csv", text().encode("utf-16"), {"encoding": "utf-16"}),
    "crlf": ("a.csv", text(end="\r\n"), {}),
    "mixed line ends": ("a.csv", text(end="\r\n").replace("\r\n", "\n", 2), {}),
    "no last line end": ("a.csv", text().rstrip(), {}),
    "blank rows": ("a.csv", "\n" + text().replace("0\n", "0\n\n,,\n  \n", 1) + "\n\n", {}),
    "title": ("a.csv", "Clicks, by site\n\nExported today\n" + text(), {}),
    "excel's hint": ("a.csv", "sep=;\n" + text(";"), {}),
    "header in capitals, with spaces": ("a.csv", text(header=("TS", " Site", "CLICK ")), {}),
    "trailing separators": ("a.csv", text(end=",\n"), {}),
    "no header": ("a.tsv", text("\t", header=()), {"columns": ["ts", "site", "click"]}),
    "no header, last field left off": ("a.tsv", text("\t", header=()), {"columns": ["ts", "site", "click", "x"]}),
    "a header after all": ("a.csv", text(), {"columns": ["ts", "site", "click"]}),
    "a name like a glob": ("a[1]*'.csv", text(), {}),
    "offsets": ("a.csv", text(times=[time.replace("T10", " 12") + "+02:00" for time in TIMES]), {}),
    "local times": ("a.csv", text(times=[time.replace("T10", "T19") for time in TIMES]), {"timezone": "Asia/Tokyo"}),
    "epoch seconds": ("a.csv", text(times=epoch(1)), {}),
    "epoch milliseconds": ("a.csv", text(times=epoch(1000)), {"timezone": "Asia/Tokyo"}),
    "a time format": ("a.csv", text(times=[f"02/03/26 {t[11:16]}" for t in TIMES]), {"time_format": "%d/%m/%y %H:%M"}),
    "labels -1 and 1": ("a.csv", text(clicks=[2 * click - 1 for click in CLICKS]), {}),
    "labels true and false": ("a.csv", text(clicks=[bool(click) for click in CLICKS]), {}),
    "labels as counts": ("a.csv", text(clicks=[3.0 * click for click in CLICKS]), {}),
}


@pytest.mark.parametrize("case", SAME)
def test_the_values_come_through_unchanged(project, case):
    name, content, logs = SAME[case]
    shard = read(project, name, content, **logs)
    assert shard.columns["category:site"].to_pylist() == hashed(IDS)
    assert shard.labels.tolist() == CLICKS
    assert shard.times.tolist() == list(map(int, epoch(10**6)))


HEAD = "ts,site,click\n2026-03-02 10:00,a,0\n"
MANY = (HEAD + "".join(f"2026-03-02 10:00,{row * 7919 % 10007},0\n" for row in range(50_000))).encode()
REFUSED = {
    "a word for a label": ("a.csv", HEAD + "2026-03-02 10:00,a,yes\n", {}, "row 2: click: 'yes' is not a label"),
    "a fraction for a label": ("a.csv", HEAD + "2026-03-02 10:00,a,0.5\n", {}, "row 2: click: '0.5' is not a label"),
    "a negative count": ("a.csv", HEAD + "2026-03-02 10:00,a,-500\n", {}, "row 2: click: '-500' is not a label"),
    "no label": ("a.csv", HEAD + "2026-03-02 10:00,a,\n", {}, "row 2: click: an empty value is not a label"),
    "labels -1 and 0": ("a.csv", HEAD + "2026-03-02 10:00,a,-1\n", {}, "row 2: click: '-1' is ambiguous"),
    "an ambiguous date": ("a.csv", HEAD + "02/03/2026 10:00,a,0\n", {}, "row 2: ts: '02/03/2026 10:00' is not a time"),
    "a two-digit year": ("a.csv", HEAD + "02-03-26 10:00,a,0\n", {}, "row 2: ts: '02-03-26 10:00' is not a time"),
    "a compact date": ("a.csv", HEAD + "20260302,a,0\n", {}, "'20260302' is not a time.*time_format"),
    "no time": ("a.csv", HEAD + ",a,0\n", {}, "row 2: ts: an empty value is not a time"),
    "a short row": ("a.csv", HEAD + "2026-03-02 10:00,a\n", {}, "line 3: Expected Number of Columns: 3 Found: 2"),
    "a long row": ("a.csv", HEAD + "2026-03-02 10:00,a,0,b\n", {}, "line 3: Expected Number of Columns: 3 Found: 4"),
    "an open quote": ("a.csv", HEAD + '2026-03-02 10:00,"a,0\n' + HEAD[14:], {}, "line 3.*quote"),
    "a row cut short": (
        "a.csv",
        "2026-03-02,0,a,b\n2026-03-02,0\n",
        {"columns": ["ts", "click", "site", "x"]},
        "fewer",
    ),
    "a misspelt column": ("a.csv", HEAD.replace("site", "sites"), {}, r"no column 'site' \(did you mean 'sites'"),
    "a column twice": ("a.csv", "ts,site,click,Site\n2026-03-02,a,0,b\n", {}, "two columns are named 'site'"),
    "no header": ("a.csv", HEAD[14:] * 3, {}, "no column 'ts'.*logs.columns"),
    "latin-1": ("a.csv", (HEAD + "2026-03-02,é,0\n").encode("latin-1"), {}, "not utf-8.*logs.encoding"),
    "half a gzip": ("a.csv.gz", gzip.compress(MANY)[:50_000], {}, "Truncated"),
    "half a zstd": ("a.csv.zst", pa.compress(MANY, "zstd", asbytes=True)[:-1000], {}, "Truncated"),
    "half a parquet": ("a.parquet", b"PAR1" + bytes(100), {}, "magic bytes"),
    "broken json": ("a.jsonl", JSON_LINES + '{"ts": \n', {}, "Malformed JSON"),
    "a huge value": ("a.csv", HEAD + f"2026-03-02,{'x' * 70_000},0\n", {}, "row 2: input 'site'.*limit of 65,536"),
    "a rate past 1": ("a.csv", "ts,site,click,r\n2026-03-02,a,0,20\n", {"negative_rate": "r"}, "row 1: r: '20' is not"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_fault_is_one_line_that_names_the_file(project, case):
    name, content, logs, message = REFUSED[case]
    with pytest.raises(LogError, match=message) as raised:
        read(project, name, content, **logs)
    assert str(raised.value).startswith(str(project.file(0, name)))
    assert "\n" not in str(raised.value)


def test_quotes_can_be_plain_text(project):
    shard = read(project, "a.tsv", 'ts\tsite\tclick\n2026-03-02\t"a" b\t0\n', quote="")
    assert shard.columns["category:site"].to_pylist() == hashed(['"a" b'])


def test_types_and_columns_may_change_between_files(project):
    sites = [pa.array([7]), pa.array([7.0]), pa.array([17.1], pa.float32()), pa.array([float("nan")]), None, ["007"]]
    for minute, site in enumerate(sites):
        columns = {"click": [True], "ts": [datetime(2026, 3, 2, 0, minute)]} | ({} if site is None else {"site": site})
        project.write(0, pa.table(columns), f"{minute}.parquet")
    shard = read(project, "last.csv", "new,site,ts,click\nx,7.0,2026-03-02 23:00,0\n")
    assert shard.columns["category:site"].to_pylist() == hashed(["7", "7", "17.1", "", "", "007", "7"])


def test_a_float_id_that_has_lost_digits_is_refused(project):
    project.write(0, pa.table({"ts": [datetime(2026, 3, 2)] * 2, "site": [1.0, 2.0**60], "click": [0, 1]}))
    with pytest.raises(LogError, match=r"row 2: site: the float .* has lost digits"):
        project.configure(features={"categorical": ["site"]}).extract(0)


def test_markers_hidden_files_and_empty_files_are_passed_over(project):
    for name in ("_SUCCESS", ".a.csv.crc", "_temporary/0/b.csv"):
        project.file(0, name).write_text("not a log")
    project.file(0, "empty.parquet").touch()
    project.file(0, "empty.csv.gz").write_bytes(gzip.compress(b""))
    project.file(0, "header.csv").write_text("ts,site,click\n")
    assert len(read(project, "a.csv", text())) == len(IDS)


def test_lists_and_numbers_read_alike_from_every_format(project):
    project.configure(
        features={"categorical": [], "lists": {"tags": "|"}, "numeric": ["price"]}, logs={"missing": "n/a"}
    )
    project.file(0, "a.csv").write_text(
        "ts,click,tags,price\n2026-03-02 01:00,0,b|7.0|b,1.5\n2026-03-02 02:00,0,,n/a\n"
    )
    rows = [("03:00", ["b", 7], 1.5), ("04:00", "n/a", None)]
    lines = [
        json.dumps({"ts": f"2026-03-02 {at}", "click": 0, "tags": tags, "price": price}) for at, tags, price in rows
    ]
    project.file(0, "b.jsonl").write_text("\n".join(lines))
    times = [datetime(2026, 3, 2, 5), datetime(2026, 3, 2, 6)]
    project.write(0, pa.table({"ts": times, "click": [0, 0], "tags": [["7", "b"], []], "price": [1.5, None]}))
    [day] = project.extract(0).days
    tags = day.shard.columns["list|:tags"].to_pylist()
    assert tags == tags[:2] * 3
    assert list(map(len, tags[:2])) == [2, 1]
    assert str(day.shard.columns["number:price"].to_pylist()) == str([1.5, float("nan")] * 3)
    assert day.tables["tags"].levels.tolist() == sorted(tags[0] + tags[1])
    assert day.tables["tags"].rows.tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("features", "value", "message"),
    [
        ({"numeric": ["x"]}, '"1,5"', "row 2: input 'x': '1,5' is not a number"),
        ({"lists": {"x": "|"}}, "a|" * 2001, "row 2: input 'x': a list of 2,002 items is past the limit of 2,000"),
    ],
)
def test_a_bad_number_or_an_endless_list_is_refused(project, features, value, message):
    project.file(0, "a.csv").write_text(f"ts,click,x\n2026-03-02,0,1\n2026-03-02,1,{value}\n")
    with pytest.raises(LogError, match=message):
        project.configure(features={"categorical": []} | features).extract(0)


def test_names_stay_text(project):
    names = ['a"; DROP TABLE x; --', "{rows}", "time", "label", "row", "x0", "user-item", "$start"]
    project.write(0, pa.table({"ts": [datetime(2026, 3, 2)], "click": [1]} | {name: [name] for name in names}))
    [day] = project.configure(features={"categorical": names}).extract(0).days
    assert day.shard.columns == encode_columns(categories(*names), {name: [name] for name in names})
