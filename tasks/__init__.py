"""Prefect tasks: retries, progress and artifacts round one call into the library."""
