"""The Markdown artifacts that show a run's result in the Prefect UI."""

import re
from collections.abc import Iterable, Sequence

from prefect.artifacts import create_markdown_artifact

from adcore.night.outcome import Outcome


def show_outcome(name: str, outcome: Outcome, plots: Iterable[str]) -> None:
    """Create the Markdown artifact of a run: its headline, reasons, facts and plots. `name` is the model's."""
    lines = [
        f"# {_escape_markdown(name)} {_escape_markdown(outcome.headline)}",
        *(f"\n> {_escape_markdown(reason)}" for reason in outcome.reasons),
        "",
    ]
    lines += [f"- **{label}:** {_escape_markdown(fact)}" for label, fact in outcome.facts() if label != "reason"]
    lines += [f"\n![plot]({plot})" for plot in plots]
    kind = "hourly" if outcome.until else "night"
    description = f"The hours up to {outcome.until:%Y-%m-%d %H:%M}" if outcome.until else f"The night of {outcome.date}"
    create_markdown_artifact("\n".join(lines), _artifact_key(name, kind), description)


def show_table(name: str, kind: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Create a Markdown artifact with a table of nights, for a model's flow of this `kind`."""
    lines = [header, ["---"] * len(header), *([_escape_markdown(cell) for cell in row] for row in rows)]
    create_markdown_artifact(
        "\n".join(f"| {' | '.join(line)} |" for line in lines), _artifact_key(name, kind), f"The {kind}'s nights"
    )


def _escape_markdown(text: str) -> str:
    """Return Markdown that shows a text literally, on one line."""
    return re.sub(r"([!-/:-@[-`{-~])", r"\\\1", " ".join(text.split()))


def _artifact_key(name: str, kind: str) -> str:
    """Return the key of a model's artifacts of one kind, in the characters that Prefect allows."""
    return re.sub("[^a-z0-9]+", "-", f"adcore-{name}-{kind}".lower())
