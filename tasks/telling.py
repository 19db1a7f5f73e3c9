"""Telling operators how a run ended: its state, its artifacts, and notifications."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from prefect.artifacts import create_markdown_artifact
from prefect.blocks.core import Block
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import Cancelled, Completed, Failed
from prefect.utilities.asyncutils import run_coro_as_sync

from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.errors import AdcoreError
from adcore.night.outcome import Outcome

logger = logging.getLogger(__name__)


class Ending(AdcoreError):  # noqa: N818
    """What a flow run came to. Prefect raises it for one that didn't complete."""

    def __init__(self, message: str, value: object) -> None:
        super().__init__(message)
        self.value = value


def ending(status: str, message: str, value: object) -> State[Any]:
    """Prefect colours a run by the type of its state: green when done, red when failed and grey when held."""
    state: Any = {"held": Cancelled, "failed": Failed}.get(status, Completed)
    ended: State[Any] = state(name=status.capitalize(), message=message, data=Ending(message, value))
    return ended


def carried_by(state: State[Any]) -> Any:
    """The value given to `ending`. If the flow raised instead, this raises the same."""
    data = getattr(state.data, "result", state.data)
    return data.value if isinstance(data, Ending) else state.result()


def _without_tracebacks(record: logging.LogRecord) -> bool:
    """Prefect logs one for every exception. An operator needs only the line that names the cause."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, AdcoreError):
        record.msg, record.args, record.exc_info = str(error), (), None
    return not isinstance(error, Ending)


for _name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_without_tracebacks)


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


def announce(config: Config, outcome: Outcome) -> None:
    """Notify of a hold or of a new warning on the data, and ping for a night that passed."""
    if outcome.status == "held":
        notify(config, outcome.headline, "\n".join([*outcome.reasons, *outcome.warnings]))
        return
    if outcome.announcements:
        notify(config, f"{outcome.headline}, with a warning", "\n".join(outcome.announcements))
    ping(config)


def notify(config: Config, subject: str, body: str) -> None:
    for slug in config.schedule.notify:
        _use_block(slug, lambda block: block.notify(body or subject, subject=f"adcore {config.name}: {subject}"))


def ping(config: Config) -> None:
    if config.schedule.ping:
        _use_block(config.schedule.ping, _call)


def notify_failure(_flow: Any, run: FlowRun, state: State[Any]) -> None:
    """A hook, so that it also runs for a process that was killed. A backfill speaks for its nights."""
    if not run.parent_task_run_id:
        notify(
            load_config(run.parameters["config"]),
            f"{run.name} {state.name.lower() if state.name else ''}",
            state.message or "",
        )


def _call(webhook: Any) -> None:
    reply: Any = run_coro_as_sync(webhook.call())
    reply.raise_for_status()


def _use_block(slug: str, use: Callable[[Any], object]) -> None:
    """A notification that fails must not undo the run that it is about."""
    try:
        use(Block.load(slug))
    except Exception as error:  # its text may quote the block's secret address
        logger.warning("the Prefect block %s can't be used: %s", slug, type(error).__name__)


def _plain(text: str) -> str:
    """Markdown that shows this text as it is."""
    return re.sub(r"([!-/:-@[-`{-~])", r"\\\1", " ".join(text.split()))


def _key(name: str, kind: str) -> str:
    return re.sub("[^a-z0-9]+", "-", f"adcore-{name}-{kind}".lower())
