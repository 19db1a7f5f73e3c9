"""Notifying people of holds, warnings and failures, through the Prefect blocks that a config names."""

import logging
from collections.abc import Callable
from typing import Any

from prefect.blocks.core import Block
from prefect.client.schemas.objects import FlowRun, State
from prefect.utilities.asyncutils import run_coro_as_sync

from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.night.outcome import Outcome

logger = logging.getLogger(__name__)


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
