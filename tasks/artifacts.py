"""The Markdown artifacts that show a run's result in the Prefect UI."""

import re
from collections.abc import Iterable, Sequence

from prefect.artifacts import create_markdown_artifact

from adcore.night.outcome import Outcome


def show_outcome(name: str, outcome: Outcome, plots: Iterable[str]) -> None:
    lines = [
        f"# {_plain(name)} {_plain(outcome.headline)}",
        *(f"\n> {_plain(reason)}" for reason in outcome.reasons),
        "",
    ]
    lines += [f"- **{label}:** {_plain(fact)}" for label, fact in outcome.facts() if label != "reason"]
    lines += [f"\n![plot]({plot})" for plot in plots]
    create_markdown_artifact("\n".join(lines), _key(name, "night"), f"The night of {outcome.date}")


def show_table(name: str, kind: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *([_plain(cell) for cell in row] for row in rows)]
    create_markdown_artifact(
        "\n".join(f"| {' | '.join(line)} |" for line in lines), _key(name, kind), f"The {kind}'s nights"
    )


def _plain(text: str) -> str:
    """Markdown that shows this text as it is."""
    return re.sub(r"([!-/:-@[-`{-~])", r"\\\1", " ".join(text.split()))


def _key(name: str, kind: str) -> str:
    return re.sub("[^a-z0-9]+", "-", f"adcore-{name}-{kind}".lower())
