"""An S3 client, and its faults as one-line errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import boto3
from boto3.exceptions import RetriesExceededError
from botocore import exceptions
from botocore.config import Config

from adcore.errors import AdcoreError, UnreachableError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import ObjectTypeDef

_CUT_OFF = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    RetriesExceededError,
)


def new_client(attempts: int = 4) -> "S3Client":
    """Clients may be shared by threads, but not across a fork."""
    settings = Config(
        retries={"mode": "standard", "total_max_attempts": attempts},
        connect_timeout=10,
        # Not every server knows the newer checksums. Versions carry their own.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.Session().client("s3", config=settings)


def list_objects(client: "S3Client", bucket: str, prefix: str) -> Iterator["ObjectTypeDef"]:
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        yield from page.get("Contents", [])


def status_of(error: exceptions.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


@contextmanager
def translate_errors(location: str, refusal: type[AdcoreError]) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        fault = error.response.get("Error", {})
        kind = UnreachableError if status_of(error) >= 500 and status_of(error) != 501 else refusal
        raise kind(f"{location}: {fault.get('Message')} ({fault.get('Code')})") from error
    except _CUT_OFF as error:
        raise UnreachableError(f"{location}: {error}") from error
    except exceptions.BotoCoreError as error:
        raise refusal(f"{location}: {' '.join(str(error).split())}") from error
