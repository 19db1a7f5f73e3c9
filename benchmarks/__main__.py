import os
import re
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.common import Setting

NAMES = ("night", "extraction", "scoring", "accuracy", "selection", "gate", "alarms")
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"

os.environ |= {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1", "PREFECT_LOGGING_EXTRA_LOGGERS": ""}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="A folder with ipinyou/ and open-bandit/.")
@click.option("--logs", type=click.Path(path_type=Path), help="Keep synthetic logs here between runs.")
@click.option("--write", is_flag=True, help="Put the tables into docs/benchmarks.md.")
def main(names, data, logs, write):
    """Run these benchmarks, or all of them, and print their tables."""
    for name in names or NAMES:
        with TemporaryDirectory() as scratch:
            setting = Setting(Path(scratch), (logs or Path(scratch)).absolute(), data and data.absolute())
            tables = "\n\n".join(import_module(f"benchmarks.{name}").run(setting))
        click.echo(f"\n{name}\n\n{tables}")
        if write:
            before, rest = PAGE.read_text().split(f"<!-- {name} -->\n")
            PAGE.write_text(f"{before}<!-- {name} -->\n{tables}\n{rest[re.search('<!-- end -->', rest).start() :]}")


main()
