"""Files as ad systems write them give the values that a bidder sends, or a message with the right setting."""

import bz2
import gzip
import io
import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from adcore.config.inputs import configured_inputs
from adcore.errors import LogError
from adcore.logs.calendar import instant
from adcore.logs.database import connect
from adcore.logs.dialect import Dialect
from adcore.logs.formats.reader import open_file
from adcore.serving.batches import encode_columns

TIMES = [datetime(2026, 3, 2, hour, tzinfo=UTC) for hour in (10, 11)]
T0, T1 = (f"{time:%F %T}" for time in TIMES)
RECORDS = [{"ts": T0, "site": "#a", "click": 0}, {"ts": T1, "site": "b#é", "click": 1}]
RUN_ON = "".join(map(json.dumps, RECORDS))
CSV = f"ts,site,click\n{T0},#a,0\n{T1},b#é,1\n"
ROWS = f"#a\t{T0}\t0\nb#é\t{T1}\t1\n"
NAMES = ["site", "ts", "click"]
W3C = "#Version: 1.0\n#Fields: site ts click\n"


def parquet(rows, **options):
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, file := io.BytesIO(), **options)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def rows_of(path, content, **dialect):
    dialect = Dialect(**{"expected": tuple(NAMES)} | dialect)
    with (
        connect("UTC") as database,
        open_file(database, "file", write(path, content), str(path), dialect) as (types, _),
    ):
        return database.sql("FROM file").to_arrow_table().select(list(types)).to_pylist() if types else []


def assert_extracts(project, values):
    inputs, shard = configured_inputs(project.config), project.extract(0).days[0].shard
    assert shard.times.tolist() == [instant(time) for time in TIMES]
    assert shard.labels.tolist() == [0, 1]
    assert {key: each.to_pylist() for key, each in shard.columns.items()} == {
        key: each.to_pylist() for key, each in encode_columns(inputs, values).items()
    }


SAME = {
    "firehose": ("stream-1-2026-03-02-10-00-00-1a2b", RUN_ON, {}),
    "firehose, gzipped": ("stream.gz", gzip.compress(RUN_ON.encode()), {}),
    "an array": ("a.json", json.dumps(RECORDS, indent=1), {}),
    "an array, unnamed": ("a", json.dumps(RECORDS), {}),
    "indented records": ("a.json", "\n".join(json.dumps(record, indent=1) for record in RECORDS), {}),
    "gzip by another name": ("a.csv", gzip.compress(CSV.encode()), {}),
    "bzip2": ("a", bz2.compress(CSV.encode()), {}),
    "zstd": ("a", pa.compress(CSV.encode(), "zstd", asbytes=True), {}),
    "lz4": ("a", pa.compress(CSV.encode(), "lz4", asbytes=True), {}),
    "unpacked on the way": ("a.csv.gz", CSV, {}),
    "gzipped parquet": ("a.gz", gzip.compress(parquet(RECORDS)), {}),
    "parquet named for its codec": ("a.parquet.gz", parquet(RECORDS), {}),
    "the name wins over the format": ("a.csv", CSV, {"format": "json"}),
    "utf-16": ("a", CSV.encode("utf-16"), {}),
    "utf-16, big-endian json": ("a", ("\ufeff" + RUN_ON).encode("utf-16-be"), {}),
    "windows-1252": ("a", CSV.encode("cp1252"), {"encoding": "cp1252"}),
    "w3c": ("a", W3C + ROWS, {}),
    "w3c, with columns": ("a", W3C + ROWS, {"columns": NAMES}),
    "w3c, with tabs in its fields": ("a", W3C.replace("e ts ", "e\tts\t") + ROWS, {"columns": NAMES}),
    "w3c, joined": ("a", W3C + ROWS.replace("\n", "\n" + W3C), {}),
    "w3c, joined, with columns": ("a", W3C + ROWS.replace("\n", "\n" + W3C), {"columns": NAMES}),
    "no header, and a first value with #": ("a", ROWS, {"columns": NAMES, "comment": "#"}),
    "comments": ("a", "# a note\n" * 40 + CSV.replace("0\n", "0\n# more\n") + "# end", {"comment": "#"}),
    "numpy's header": ("a", "# " + CSV, {"comment": "#"}),
    "a title with an odd quote": ("a", 'Report,"draft\n' + CSV, {}),
}


@pytest.mark.parametrize("case", SAME)
def test_every_form_gives_the_same_rows(tmp_path, case):
    name, content, dialect = SAME[case]
    rows = rows_of(tmp_path / name, content, **dialect)
    assert [row | {"click": int(row["click"])} for row in rows] == RECORDS


EMPTY = {
    "no bytes": ("a.parquet", "", {}),
    "header": ("a.csv", "ts,site,click", {}),
    "array": ("a.json", " [ ]\n", {}),
    "blank json": ("a.json", "\n", {}),
    "parquet": ("a.parquet", parquet(pa.Table.from_pylist(RECORDS)[:0]), {}),
    "w3c": ("a", W3C, {}),
    "comments": ("a", "# nothing today\n", {"comment": "#"}),
    "comments, with columns": ("a", "# nothing today\n", {"comment": "#", "columns": NAMES}),
}


@pytest.mark.parametrize("case", EMPTY)
def test_a_well_formed_empty_file_has_no_rows(tmp_path, case):
    name, content, dialect = EMPTY[case]
    assert rows_of(tmp_path / name, content, **dialect) == []


SPARK = f'ts,site,click\n{T0},"the \\"big\\" shop, c:\\\\",0\n'
REFUSED = {
    "records without fields": ("a.json", "{}\n{}\n", {}, "must be an object with named fields"),
    "arrays for records": ("a.json", "[[1, 2], [3, 4]]", {}, "must be an object"),
    "an array cut short": ("a.json", json.dumps(RECORDS)[:-1] + ",", {}, "never closed"),
    "a record cut short": ("a", RUN_ON * 2 + '{"ts":', {}, "Malformed JSON near record 5: unexpected end of data$"),
    "a line cut short": ("a", '{"a":1}\n{"a":\n{"a":2}\n', {}, "Malformed JSON near line 2"),
    "no line ends": ("a", "ts,site,click,x" + f"{T0},a,0,b" * 2, {}, "no line ends"),
    "a header that swallows the rows": ("a", CSV.replace("click", 'click,"x'), {}, "line 1: .* never closed"),
    "a stated format": ("a", CSV, {"format": "parquet"}, "not Parquet"),
    "a workbook": ("a", b"PK\x03\x04" + bytes(20), {}, "zip archive or a workbook"),
    "windows-1252": ("a", CSV.encode("cp1252"), {}, 'set logs.encoding, such as "cp1252"'),
    "utf-16 without a mark": ("a", "ts,site\n".encode("utf-16-le"), {}, "utf-16-le"),
    "spark's escapes": ("a", SPARK, {}, r"line 2.*set logs.escape = '\\'$"),
    "spark's escapes, unquoted": ("a", SPARK.replace(", c", ""), {"quote": ""}, "replace logs.quote"),
    "doubled quotes": ("a", CSV.replace("#a", '"a""b"'), {"escape": "\\"}, "remove logs.escape"),
    "no quoting": ("a", CSV.replace("#a", '"a" b'), {}, "quote"),
    "a stray quote": ("a", CSV.replace("#a", '"a"').replace("b#", '"b'), {}, "line 3.*,1'$"),
    "a comment": ("a", CSV + "# end\n", {}, 'line 4.*logs.comment = "#"'),
    "a comment, with columns": ("a", "# top\n" + ROWS, {"columns": NAMES}, 'logs.comment = "#"'),
    "w3c, with other fields": ("a", W3C + ROWS + "#Fields: ts site click\n", {}, "fields change"),
    "thousands or not": ("a", "site;ts\n1.234;\n", {"decimal": ",", "numbers": ("site",)}, "1.234 is ambiguous"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_that_cannot_be_read_is_named_with_its_remedy(tmp_path, case):
    name, content, dialect, message = REFUSED[case]
    with pytest.raises(LogError, match=message) as raised:
        rows_of(tmp_path / name, content, **dialect)
    assert str(raised.value).startswith(str(tmp_path / name))


def test_sparks_escapes_are_read_once_named(tmp_path):
    assert rows_of(tmp_path / "a", SPARK, escape="\\")[0]["site"] == 'the "big" shop, c:\\'


def test_the_format_overrules_a_first_value_that_looks_like_json(tmp_path):
    rows = rows_of(tmp_path / "a", f"{{}}\t{T0}\t0\n", columns=NAMES, format="csv")
    assert rows == [{"site": "{}", "ts": T0, "click": "0"}]


def test_decimal_commas_are_numbers_except_in_lists(project):
    content = f"ts;click;floor;slot;tags;rate\n{T0};0,0;0,13;7,0;1,2;0,5\n{T1};1,0;1.234,5;a,1;3;0,5\n"
    write(project.file(0, "a.csv"), content)
    features = {"categorical": ["slot"], "numeric": ["floor"], "lists": {"tags": ","}}
    project.configure(features=features, logs={"decimal": ",", "negative_rate": "rate"})
    assert_extracts(project, {"floor": [0.13, 1234.5], "slot": [7, "a,1"], "tags": [[1, 2], [3]]})


@pytest.mark.parametrize("times", [("02:00:00 -0800", "11:00:00 Z"), ("15:30:00.000 +05:30", "12:00:00,000 +01")])
def test_an_offset_may_follow_a_space(project, times):
    times = [f"2026-03-02 {times[0]}", f"2026/03/02 {times[1]}"]
    write(project.file(0, "a.csv"), f"ts;click\n{times[0]};0\n{times[1]};1\n")
    project.configure(features={"categorical": [], "time": "hour_of_day"}, logs={"timezone": "Asia/Tokyo"})
    assert_extracts(project, {"ts": times})


NESTED = [
    {
        "at": {"ts": time, "id": str(click), "won": click},
        "device": {"os": os, "geo": {"country": "x"}, "a.b": "nested"},
        "device.geo.country": "own",
        "imp": [{"floor": 0.5, "cat": ["a", os]}, {"floor": 9.0, "cat": []}],
    }
    for click, (time, os) in enumerate(zip(TIMES, ["ios", None], strict=True))
]


@pytest.mark.parametrize(
    "sql", [None, "SELECT * FROM logs WHERE device->>'$.geo.country' = 'x' AND \"imp.0.floor\" NOTNULL"]
)
@pytest.mark.parametrize("content", [json.dumps(NESTED, default=str), parquet(NESTED)], ids=["json", "parquet"])
def test_nested_fields_are_columns_in_every_role(project, content, sql):
    write(project.file(0, "a"), content)
    categorical = ["device.os", "device.geo.country", "device.a.b"]
    project.configure(
        logs={"time": "at.ts", "key": "at.id", "sql": sql},
        label={"column": "at.won"},
        features={"categorical": categorical, "numeric": ["imp.0.floor"], "lists": {"imp.0.cat": ","}},
    )
    values = [["ios", None], ["own"] * 2, ["nested"] * 2, [0.5] * 2, [["a", "ios"], ["a"]]]
    assert_extracts(project, dict(zip([*categorical, "imp.0.floor", "imp.0.cat"], values, strict=True)))


def test_a_json_field_may_be_of_another_shape_in_some_rows(project):
    others = [{"device": "", "user": {"tags": "a|b"}}, {"device": {"os": 7}, "user": {"tags": ["c"]}}]
    write(project.file(0, "a"), json.dumps([row | other for row, other in zip(RECORDS, others, strict=True)]))
    project.configure(features={"categorical": ["device.os"], "lists": {"user.tags": "|"}})
    assert_extracts(project, {"device.os": [None, 7], "user.tags": [["a", "b"], ["c"]]})


MAPS = pa.Table.from_pylist(RECORDS).append_column("x", pa.array([[("a", 1)]] * 2, pa.map_(pa.string(), pa.int8())))


def with_x(*values):
    return json.dumps([row | {"x": value} for row, value in zip(RECORDS, values, strict=True)])


@pytest.mark.parametrize(
    ("content", "features", "message"),
    [
        (parquet(MAPS), {"categorical": ["x"]}, "'x' is a map"),
        (parquet(MAPS), {"categorical": ["x.a"]}, "'x' is a map; take 'x.a' out of it with logs.sql"),
        (with_x({str(key): 1 for key in range(1001)}, None), {"categorical": ["x.7"]}, "'x' is a map"),
        (with_x([1], []), {"numeric": ["x"]}, "'x' is a list.*features.lists"),
        (with_x([1], "a"), {"categorical": ["x"]}, "in some rows a list"),
        (with_x({"a": 1}, None), {"categorical": ["x"]}, "'x' holds objects.*'x.a'"),
        (with_x([{"a": 1}], []), {"lists": {"x": ","}}, "'x' holds objects.*'x.0.a'"),
        (with_x([[1]], []), {"lists": {"x": ","}}, "'x' is nested"),
    ],
    ids=range(8),
)
def test_a_column_of_the_wrong_shape_is_refused_by_name(project, content, features, message):
    write(project.file(0, "a"), content)
    with pytest.raises(LogError, match=message):
        project.configure(features={"categorical": []} | features).extract(0)


@pytest.mark.parametrize("sql", [None, "SELECT *, upper(zone) AS region FROM logs"])
def test_partition_values_are_columns_unless_the_file_or_the_sql_has_its_own(project, sql):
    folders = ["zone=a%2Fb%3D%C3%A9+/slot=007", "zone=__HIVE_DEFAULT_PARTITION__/slot=1"]
    for click, folder in enumerate(folders):
        rows = [{"ts": TIMES[click], "click": click, "site": "own"}]
        write(project.file(0, f"site=path/region=path/{folder}/a=b.parquet"), parquet(rows))
    project.configure(features={"categorical": ["zone", "slot", "site", "region"]}, logs={"sql": sql})
    regions = ["A/B=É+", None] if sql else ["path"] * 2
    assert_extracts(project, {"zone": ["a/b=é+", None], "slot": ["007", 1], "site": ["own"] * 2, "region": regions})


@pytest.mark.parametrize(
    "logs", [{}, {"time": "at.ts"}, {"sql": "SELECT click, at.all[1] AS ts FROM logs"}], ids=["plain", "nested", "sql"]
)
def test_int96_is_an_instant_in_any_zone(project, logs):
    rows = [{"click": click, "at": {"all": [time], "ts": time}, "ts": time} for click, time in enumerate(TIMES)]
    content = parquet(rows, use_deprecated_int96_timestamps=True, store_schema=False)
    write(project.file(0), content)
    logs = {key: value.replace("at.all", '"at"."all"') for key, value in logs.items()}
    project.configure(features={"categorical": [], "time": "hour_of_day"}, logs=logs | {"timezone": "America/New_York"})
    assert_extracts(project, {project.config.logs.time: TIMES})


def test_a_file_whose_values_are_all_in_other_columns_is_not_empty(project):
    project.configure(features={"categorical": ["site"]})
    write(project.file(0, "a.csv"), CSV)
    write(project.file(0, "blank.csv"), "ts,site,click,note\n,,,\n")
    assert project.extract(0).days[0].rows == 2
    write(project.file(0, "shifted.csv"), "ts,site,click,note\n,,,a\n")
    with pytest.raises(LogError, match=r"shifted\.csv: none of its 1 rows has a time"):
        project.extract(0)


def test_events_and_lookups_are_written_like_the_logs(project):
    write(project.file(0, "a"), f'ts;id\n{T0};"\\"a"\n{T1};"\\"b"\n')
    write(project.folder / "floors.csv", '# by id\nid;floor\n"\\"a";0,5\n# dearer\n"\\"b";1,5\n')
    write(project.file(0, "a", "events"), f'id\tts\n# one\n"\\"b"\t{T1}\n')
    logs = {"key": "id", "escape": "\\", "comment": "#", "decimal": ",", "format": "csv"}
    project.configure(
        logs=logs | {"sql": "FROM logs JOIN floors USING (id)", "lookups": {"floors": "floors.csv"}},
        label={"column": None, "events": "events", "window": "1h"},
        features={"categorical": [], "numeric": ["floor"]},
    )
    assert_extracts(project, {"floor": [0.5, 1.5]})


def json_log(project, *extras):
    write(project.file(0, "a.json"), "".join(json.dumps(a | b) for a, b in zip(RECORDS, extras, strict=True)))
    return project


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("lower(device->>'os')", ["ios", "win"]),
        ("json_exists(device, '$.model')", [True, False]),
        ("json_contains(cats, '1')", [True, False]),
        ("device LIKE '%IOS%'", [True, False]),
    ],
)
def test_the_sql_sees_json_as_written_and_its_column_wins_over_a_nested_field(project, expression, values):
    json_log(project, {"device": {"os": "IOS", "model": 1}, "cats": [1, 2]}, {"device": '{"os":"WIN"}', "cats": []})
    sql = f'SELECT *, {expression} AS "device.os" FROM logs'
    assert_extracts(project.configure(logs={"sql": sql}, features={"categorical": "device.os"}), {"device.os": values})


def test_sql_that_reads_a_nested_field_and_makes_another_of_its_name_is_refused(project):
    json_log(project, {"device": {"os": "IOS"}}, {}).configure(features={"categorical": "device.os"})
    with pytest.raises(LogError, match=r"two columns named 'device\.os'.*REPLACE"):
        project.configure(logs={"sql": 'SELECT *, lower("device.os") AS "device.os" FROM logs'}).extract(0)
    project.configure(logs={"sql": 'SELECT * REPLACE (lower("device.os") AS "device.os") FROM logs'})
    assert_extracts(project, {"device.os": ["ios", None]})


def test_a_field_may_be_flat_in_some_records_and_nested_in_others(project):
    json_log(project, {"device": {"os": "a"}}, {"device.os": "b"}).configure(features={"categorical": "device.os"})
    assert_extracts(project, {"device.os": ["a", "b"]})


@pytest.mark.parametrize("columns", [(), ("ts", "site", "click")])
@pytest.mark.parametrize("below", ["", CSV.partition("\n")[2]])
def test_rows_above_the_header_are_an_error(tmp_path, columns, below):
    with pytest.raises(LogError, match="line 1: a row stands above the header, which is on line 2"):
        rows_of(tmp_path / "a.csv", f"{T0},a,0\nts,site,click\n{below}", columns=columns)


def test_decimal_commas_leave_a_size_alone_and_refuse_an_ambiguous_count(project):
    write(project.file(0, "a.csv"), f"ts;click;size;n\n{T0};0;300,250;1.000\n{T1};1;0,3;1\n")
    project.configure(logs={"decimal": ","}, features={"categorical": "size"})
    assert_extracts(project, {"size": ["300,250", 0.3]})
    with pytest.raises(LogError, match=r"1\.000 is ambiguous"):
        project.configure(logs={"count": "n"}).extract(0)


@pytest.mark.parametrize("between", [0, 40])
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(tmp_path, between):
    content = "ts\tsite\tclick\n" + "".join(
        f"{T0}\t{site}\t0\n" for site in ['"Best TV', *"a" * between, 'Samsung 55"']
    )
    with pytest.raises(LogError, match=r'like rows; if the file has no quoting, set logs.quote = ""'):
        rows_of(tmp_path / "a.tsv", content)
    assert len(rows_of(tmp_path / "a.tsv", content, quote="")) == between + 2


def test_a_space_after_separators_may_be_missing_before_a_quote(tmp_path):
    [row] = rows_of(tmp_path / "a.csv", f'ts, ad, site, click\n{T0}, a,"big, shop", 1\n')
    assert row == {"ts": T0, "ad": "a", "site": "big, shop", "click": "1"}


@pytest.mark.parametrize("zone", ["BST", "CST", "IST"])
def test_an_ambiguous_zone_is_not_guessed(project, zone):
    write(project.file(0, "a.csv"), f"ts,site,click\n{T0} {zone},a,0\n")
    with pytest.raises(LogError, match=f"{zone}' is not a time"):
        project.configure(features={"categorical": "site"}).extract(0)
