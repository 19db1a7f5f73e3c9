"""An S3 client, and its faults as one-line errors. boto3 is slow to import, so that waits for its first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from botocore import exceptions

from adcore.errors import AdcoreError, UnreachableError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import ObjectTypeDef

_CONNECTION_ERRORS = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError


def new_client(attempts: int = 4) -> "S3Client":
    """Return a new S3 client that tries each request up to `attempts` times.

    Threads may share it, but forks may not.
    """
    import boto3
    from botocore.config import Config
    from botocore.session import get_session

    settings = Config(
        retries={"mode": "standard", "total_max_attempts": attempts},
        connect_timeout=10,
        # Not every server knows the newer checksums. Versions carry their own.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    # A new session reads the keys anew.
    session = boto3.Session(botocore_session=(core := get_session()))
    core.register_component("data_loader", _api_descriptions())
    return session.client("s3", config=settings)


@cache
def _api_descriptions() -> Any:
    """Return one loader of botocore's API descriptions for all clients. Reading those is most of a client's cost."""
    from botocore.session import get_session

    return get_session().get_component("data_loader")


def list_objects(client: "S3Client", bucket: str, prefix: str, after: str = "") -> Iterator["ObjectTypeDef"]:
    """Yield the listing's entry for every object under a prefix, or for those whose rest sorts after `after`."""
    start: dict[str, Any] = {"StartAfter": prefix + after} if after else {}
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, **start):
        yield from page.get("Contents", [])


def status_of(error: exceptions.ClientError) -> int:
    """Return the HTTP status of a failed request, or 0 if it has none."""
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


@contextmanager
def translate_errors(location: str, refusal: type[AdcoreError]) -> Iterator[None]:
    """Re-raise boto's errors from the body as one-line errors that name the location.

    A lost connection or a server's fault becomes UnreachableError, which is worth retrying. Any other becomes
    `refusal`.
    """
    from boto3.exceptions import RetriesExceededError

    try:
        yield
    except exceptions.ClientError as error:
        fault = error.response.get("Error", {})
        kind = UnreachableError if status_of(error) >= 500 and status_of(error) != 501 else refusal
        raise kind(f"{location}: {fault.get('Message')} ({fault.get('Code')})") from error
    except (*_CONNECTION_ERRORS, RetriesExceededError) as error:
        raise UnreachableError(f"{location}: {error}") from error
    except exceptions.BotoCoreError as error:
        raise refusal(f"{location}: {' '.join(str(error).split())}") from error
