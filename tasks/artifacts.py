"""The artifacts that show runs and a model's status in the Prefect UI. A failure to show one never fails a run."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from prefect.artifacts import create_markdown_artifact
from prefect.variables import Variable

from adcore.config.schema import Config
from adcore.night.outcome import Outcome
from adcore.status import text
from adcore.status.actions import Action, actions_after
from adcore.status.reading import read_status
from adcore.tables import Table
from adcore.tasks.retries import request_retries

logger = logging.getLogger(__name__)


@contextmanager
def reporting(what: str, retries: int = 3) -> Iterator[None]:
    """Run a body that only reports to Prefect: retry its requests briefly, and log any error in place of raising it."""
    try:
        with request_retries(retries):
            yield
    except Exception as error:
        logger.warning("%s can't be shown in Prefect: %s", what, str(error).partition("\n")[0] or type(error).__name__)


def set_status_page(model: str, address: str) -> None:
    """Record in Prefect where a model's status page is, so that every run can link to it, whoever starts the run."""
    Variable.set(_key(model, "status-page"), address, overwrite=True)


def show_outcome(config: Config, outcome: Outcome) -> None:
    """Create the artifact of a run: its headline, reasons, links, facts and plots."""
    with reporting("the run's summary"):
        report = outcome.report and outcome.report[outcome.report.rindex("/reports/") + 1 :]
        lines = [f"# {_escape(config.name)} {_escape(outcome.headline)}", *_quoted(outcome.reasons)]
        lines += _links(config, actions_after(outcome), report)
        lines += _list((label, fact) for label, fact in outcome.facts() if label != "reason")
        lines += [f"\n![plot]({plot})" for plot in outcome.plots]
        title = f"The hours up to {outcome.until:%Y-%m-%d %H:%M}" if outcome.until else f"The night of {outcome.date}"
        _create(config, "hourly" if outcome.until else "night", title, lines)


def show_backfill(config: Config, effect: str, nights: Table) -> None:
    """Create the artifact of a backfill: its effect on the live model, and a table of its nights."""
    with reporting("the backfill's summary"):
        _create(
            config, "backfill", "The backfill's nights", [f"**{_escape(effect)}**", *_links(config), *_table(nights)]
        )


def show_ruling(config: Config, kind: str, sentences: Sequence[str], actions: Sequence[Action] = ()) -> None:
    """Create the artifact of an accept, a rollback or a resume."""
    with reporting(f"the {kind}'s summary"):
        _create(config, kind, f"The {kind}", [*(f"\n{_escape(each)}" for each in sentences), *_links(config, actions)])


def show_status(config: Config) -> None:
    """Create the model's status artifact. Prefect shows the latest under its key, so it stands in for the page."""
    with reporting("the model's status"):
        status = read_status(config)
        lines = [f"# {_escape(status.headline)}", f"\nAs of {status.at:%Y-%m-%d %H:%M %Z}, when a run last ended.\n"]
        lines += _list(text.facts(status))
        lines += _links(config, [action for concern in status.concerns for action in concern.actions])
        lines += [line for table in text.tables(status) for line in _table(table)]
        _create(config, "status", "The model's status", lines)


def _links(config: Config, actions: Sequence[Action] = (), report: str | None = None) -> list[str]:
    """Return the lines that lead to a report, to the status and to the forms of some actions.

    Without a status page, as under a work pool, they lead to the status artifact and say what to run.
    """
    page: Any = Variable.get(_key(config.name, "status-page"))
    if not page:
        status = f"[The status of {_escape(config.name)}](/v2/artifacts/key/{_key(config.name, 'status')})"
        return ["", status, *(f"\n{_escape(action.instruction(config.name))}" for action in actions), ""]
    targets = [("Read the report", quote(report))] if report else []
    targets += [
        *((action.purpose.capitalize(), action.path) for action in actions),
        (f"The status of {config.name}", ""),
    ]
    return ["", " · ".join(f"[{_escape(label)}]({page}{path})" for label, path in targets), ""]


def _create(config: Config, kind: str, description: str, lines: Iterable[str]) -> None:
    """Create a model's Markdown artifact of one kind."""
    create_markdown_artifact("\n".join(lines), _key(config.name, kind), description)


def _quoted(texts: Iterable[str]) -> list[str]:
    """Return the lines of a block quotation for each text."""
    return [f"\n> {_escape(each)}" for each in texts]


def _list(facts: Iterable[tuple[str, str]]) -> list[str]:
    """Return the lines of a list of labelled facts."""
    return [f"- **{label}:** {_escape(fact)}" for label, fact in facts]


def _table(table: Table) -> list[str]:
    """Return the lines of a table under its title."""
    rows = [table.header, ["---"] * len(table.header), *([_escape(cell) for cell in row] for row in table.rows)]
    return ["", f"### {_escape(table.title)}", "", *(f"| {' | '.join(row)} |" for row in rows)]


def _escape(content: str) -> str:
    """Return Markdown that shows a text literally, on one line."""
    return re.sub(r"([!-/:-@[-`{-~])", r"\\\1", " ".join(content.split()))


def _key(name: str, kind: str) -> str:
    """Return the key of a model's artifacts or variable of one kind, in the characters that Prefect allows."""
    return re.sub("[^a-z0-9]+", "-", f"adcore-{name}-{kind}".lower())
