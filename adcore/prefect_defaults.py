"""adcore's defaults for Prefect's settings. Prefect reads them once, so they are set before it is imported."""

import os


def set_prefect_defaults() -> None:
    """Switch off Prefect's analytics, send adcore's log records to it, and outwait its outages. A user's values win."""
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    os.environ.setdefault("DO_NOT_TRACK", "1")
    os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "adcore")
    os.environ.setdefault("PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW", "ignore")
    # Each wait is twice the last, so a run's state gets through after up to eight minutes, and not just one.
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "8")
