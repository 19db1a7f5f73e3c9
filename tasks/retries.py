"""Limiting how often Prefect's client tries a request again."""

from contextlib import AbstractContextManager

from prefect.context import SettingsContext, get_settings_context


def request_retries(retries: int) -> AbstractContextManager[object]:
    """Return a context in which a failed request to Prefect is retried this many times.

    `temporary_settings` would read and validate every setting again, which takes longer than several requests.
    """
    current = get_settings_context()
    client = current.settings.client.model_copy(update={"max_retries": retries})
    return SettingsContext(profile=current.profile, settings=current.settings.model_copy(update={"client": client}))
