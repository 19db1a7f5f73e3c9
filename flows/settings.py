"""Prefect's settings, which it reads from the environment once, on import. A user's own always win."""

import os

_PRIVATE = {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
_RUNS = {"PREFECT_LOGGING_EXTRA_LOGGERS": "adcore", "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180"}
_COMMAND_LINE = {
    # adcore prints its own lines. Prefect's, with their tracebacks, are kept for its UI.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
}


def configure_prefect(command_line: bool = False) -> None:
    for name, value in (_PRIVATE | _RUNS | (_COMMAND_LINE if command_line else {})).items():
        os.environ.setdefault(name, value)
