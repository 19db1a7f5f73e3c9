"""Extraction of two days of 2M rows, with 27 factors and a 0.5% click rate, from each format."""

import shutil

import duckdb

from adcore.synthetic.exchange import Exchange
from benchmarks.common import clocked, table

WORLD, DAYS = Exchange(rows_per_day=2_000_000, click_rate=0.005), 2
FORMATS = {"CSV": "a.csv", "CSV, gzip": "a.csv.gz", "TSV, zstd": "a.tsv.zst", "JSON lines": "a.jsonl"}


def run(setting):
    project = setting.project(WORLD, DAYS)
    parquet = project.settings["logs"]["path"]

    def measure(name, read):
        def cold():
            shutil.rmtree(project.config.cache_folder, ignore_errors=True)
            project.extract(DAYS - 1)

        seconds, cpu = clocked(cold, 2 if name.startswith("Parquet") else 1)[0]
        plain, plain_cpu = clocked(lambda: sum(len(batch) for batch in duckdb.sql(read).to_arrow_reader(1 << 16)))[0]
        speed = f"{DAYS * WORLD.rows_per_day / seconds / 1e6:.2f}M"
        return name, speed, f"{seconds:.1f} / {cpu:.1f}", f"{plain:.1f} / {plain_cpu:.1f}", f"{seconds / plain:.1f}"

    duckdb.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false")
    read = f"FROM read_parquet('{parquet.replace('{date}', '*')}')"
    rows = [measure("Parquet", read)]
    project.configure(logs={"key": "request_id"})
    rows.append(measure("Parquet, one row per key", read))
    for name, file in FORMATS.items():
        for day in range(DAYS):
            form = "json" if "json" in file else "csv, DELIMITER '\t'" if "tsv" in file else "csv"
            source = f"FROM read_parquet('{parquet.format(date=WORLD.date(day))}', hive_partitioning = false)"
            duckdb.execute(f"COPY ({source}) TO '{project.file(day, file)}' (FORMAT {form})")
        project.configure(logs={"path": "logs/date={date}/*", "key": None})
        rows.append(measure(name, f"FROM {'read_json' if 'json' in file else 'read_csv'}('{project.folder}/logs/*/*')"))
        shutil.rmtree(project.folder / "logs")
    times = ("Seconds, wall / CPU", "DuckDB only reading the rows, wall / CPU", "Wall time over DuckDB's")
    yield table(("Format", "Rows a second", *times), rows)
