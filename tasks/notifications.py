"""Notifying people of holds, warnings and failures, through the Prefect blocks that a config names."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect.blocks.core import Block
from prefect.client.schemas.objects import FlowRun, State
from prefect.utilities.asyncutils import run_coro_as_sync

from adcore.config.loading import load_config
from adcore.config.schema import Config
from adcore.night.outcome import Outcome
from adcore.status.actions import actions_after
from adcore.store.records import now

logger = logging.getLogger(__name__)


def announce(config: Config, outcome: Outcome) -> None:
    """Notify people of a run's hold or of its new warnings on the data, and ping if it is a night that passed.

    Hourly updates don't ping, or they would hide a night that never ran.
    """
    hints = [action.instruction(config.name) for action in actions_after(outcome)]
    if outcome.status == "held" and outcome.has_news:
        notify(config, outcome.headline, "\n".join([*outcome.reasons, *outcome.warnings, *hints]))
    elif outcome.has_news:
        notify(config, f"{outcome.headline}, with a warning", "\n".join([*outcome.announcements, *hints]))
    if outcome.status != "held" and not outcome.until:
        ping(config)


def notify(config: Config, subject: str, body: str) -> None:
    """Send a message through each notification block in `schedule.notify`."""
    for slug in config.schedule.notify:
        _use_block(slug, lambda block: block.notify(body or subject, subject=f"adcore {config.name}: {subject}"))


def ping(config: Config) -> None:
    """Call the webhook block in `schedule.ping`, if there is one, to tell a monitor that a run has passed."""
    if config.schedule.ping:
        _use_block(config.schedule.ping, _call_webhook)


def notify_failure(_flow: Any, run: FlowRun, state: State[Any]) -> None:
    """Notify people that a flow run failed or crashed, unless it is a night of a backfill, which reports for it.

    It is a Prefect hook, so that it also runs for a process that was killed.
    """
    if not run.parent_task_run_id:
        notify(
            load_config(run.parameters["config"]),
            f"{run.name} {state.name.lower() if state.name else ''}",
            state.message or "",
        )


def notify_first_failure(flow: Any, run: FlowRun, state: State[Any]) -> None:
    """Notify people that an hourly update failed, unless the one before it has failed too, and on the same day."""
    marker, today = _failure_marker(load_config(run.parameters["config"])), str(now().date())
    with suppress(OSError):  # a full disk may be the very failure
        if marker.exists() and marker.read_text("utf-8") == today:
            return
        marker.write_text(today, "utf-8")
    notify_failure(flow, run, state)


def forget_failure(config: Config) -> None:
    """Note that an hourly update has run to its end, so that the next failure is news."""
    _failure_marker(config).unlink(missing_ok=True)


def _failure_marker(config: Config) -> Path:
    """Return the path of the file with the date on which people were told that hourly updates fail."""
    return config.cache_folder / "failing"


def _call_webhook(webhook: Any) -> None:
    """Call a Prefect webhook block, and raise if the reply is an HTTP error."""
    reply: Any = run_coro_as_sync(webhook.call())
    reply.raise_for_status()


def _use_block(slug: str, use: Callable[[Any], object]) -> None:
    """Load a Prefect block and call `use` on it, logging any error: a failed notification must not fail its run."""
    try:
        use(Block.load(slug))
    except Exception as error:  # its text may quote the block's secret address
        logger.warning("the Prefect block %s can't be used: %s", slug, type(error).__name__)
