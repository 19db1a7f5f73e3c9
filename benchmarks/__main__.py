import os
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.common import Setting

NAMES = (
    *("speed", "night", "extraction", "scoring", "go_scorer", "shapes", "alternatives"),
    *("accuracy", "time_to_accuracy", "cold_starts", "positions", "selection", "low_rank", "drill", "alarms"),
    *("updates", "hourly", "exploration", "open_rows", "offline"),
    *("scale", "cluster"),
    *(
        f"studies.{each}"
        for each in ("hashing", "subsampling", "smoothing", "rivals", "conjunctions", "decay", "influence")
    ),
)
DOCS = Path(__file__).parents[1] / "docs"

os.environ |= {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1", "PREFECT_LOGGING_EXTRA_LOGGERS": ""}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The folder with the real logs' folders.")
@click.option("--logs", type=click.Path(path_type=Path), help="Keep synthetic logs and peers' predictions here.")
@click.option("--only", default="", help="The parts or peers to run, with commas between, where a benchmark has some.")
@click.option("--write", is_flag=True, help="Put the tables into the docs.")
def main(names, data, logs, only, write):
    """Run these benchmarks, or all of them, and print their tables."""
    if only and write:
        raise click.UsageError("--only makes partial tables, which --write would put into the docs")
    only = tuple(only.replace(",", " ").split())
    for name in names or NAMES:
        with TemporaryDirectory() as scratch:
            setting = Setting(Path(scratch), (logs or Path(scratch)).absolute(), data and data.absolute(), only)
            tables = "\n\n".join(import_module(f"benchmarks.{name}").run(setting))
        click.echo(f"\n{name}\n\n{tables}")
        if write:
            _write(name, tables)


def _write(name, tables):
    [page] = [page for page in DOCS.glob("*.md") if f"<!-- {name} -->\n" in page.read_text()]
    before, rest = page.read_text().split(f"<!-- {name} -->\n")
    page.write_text(f"{before}<!-- {name} -->\n{tables}\n{rest[rest.index('<!-- end -->') :]}")


main()
