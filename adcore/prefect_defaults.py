"""adcore's defaults for Prefect's settings. Prefect reads them once, so they are set before it is imported."""

import os


def set_prefect_defaults() -> None:
    """Switch off Prefect's analytics, and send adcore's log records to it. A user's own values win."""
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    os.environ.setdefault("DO_NOT_TRACK", "1")
    os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "adcore")
    os.environ.setdefault("PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW", "ignore")
