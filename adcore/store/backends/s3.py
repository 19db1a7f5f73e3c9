"""A store on an S3 server."""

import base64
import hashlib
import mimetypes
from datetime import datetime
from typing import Any
from uuid import uuid4

from botocore.exceptions import ClientError

from adcore import s3
from adcore.errors import DeniedError, StoreError, UnreachableError
from adcore.locations import split_s3
from adcore.store.backends.base import LostRaceError, OutcomeUnknownError, StoredObject

_CONDITION_FAILED = (409, 412)


class S3Backend:
    """A backend that keeps each key as an object under an S3 prefix.

    `single_writer` is for a server without conditional writes: a tag is then checked by reading before the write.
    """

    def __init__(self, location: str, single_writer: bool = False) -> None:
        self.location = location
        self._bucket, prefix = split_s3(location)
        self._prefix = "".join(f"{segment}/" for segment in prefix.split("/") if segment)
        self._single_writer = self._conditions_trusted = single_writer
        self._connect()

    def _connect(self) -> None:
        """Make a client with the keys that the AWS settings give now."""
        with s3.translate_errors(self.location, StoreError):
            self._client = s3.new_client()

    def get(self, key: str) -> StoredObject | None:
        """Return an object's content and ETag, or None if there is no such object.

        A refusal is tried once more with a new client, since botocore never reads a credentials file again.
        """
        try:
            return self._get(key)
        except StoreError:
            self._connect()
            return self._get(key)

    def _get(self, key: str) -> StoredObject | None:
        """Do what `get` does, with the client that there is."""
        place = f"{self.location}/{key}"
        with s3.translate_errors(place, StoreError):
            try:
                reply = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            except ClientError as error:
                if (code := error.response["Error"].get("Code")) == "NoSuchKey":
                    return None
                if code == "AccessDenied":
                    raise DeniedError(f"{place}: it doesn't exist, or these keys may not read it ({code})") from error
                raise
            return StoredObject(reply["Body"].read(), reply["ETag"])

    def put(self, key: str, content: bytes) -> None:
        """Write an object, with the content type that its name suggests."""
        with s3.translate_errors(f"{self.location}/{key}", StoreError):
            self._put_object(key, content, ContentType=mimetypes.guess_type(key)[0] or "application/octet-stream")

    def put_if(self, key: str, content: bytes, tag: str | None) -> None:
        """Write an object only if it still has this ETag or, given None, doesn't exist.

        Raise LostRaceError if the condition fails, and OutcomeUnknownError if a reply is lost.
        """
        place = f"{self.location}/{key}"
        if self._single_writer:
            current = self.get(key)
            if (current and current.tag) != tag:
                raise LostRaceError(f"{place}: another writer changed it")
        condition: dict[str, Any] = {} if self._single_writer else {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        try:
            with s3.translate_errors(place, StoreError):
                try:
                    self._put_object(key, content, **condition)
                except ClientError as error:
                    if s3.status_of(error) not in _CONDITION_FAILED:
                        raise
                    if error.response["ResponseMetadata"]["RetryAttempts"]:
                        # The write that beat this one may be its own first attempt.
                        raise UnreachableError(f"{place}: a reply was lost") from error
                    raise LostRaceError(f"{place}: another writer changed it") from error
        except UnreachableError as error:
            raise OutcomeUnknownError(f"{error}; the write may have happened, and running again is safe") from error

    def delete(self, key: str) -> None:
        """Delete an object, if it exists."""
        with s3.translate_errors(f"{self.location}/{key}", StoreError):
            try:
                self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)
            except ClientError as error:
                if error.response["Error"].get("Code") not in ("NoSuchKey", "404"):  # GCS's answer; S3 says nothing
                    raise

    def list(self, folder: str, after: str = "") -> dict[str, datetime]:
        """Return the keys of the objects under a folder, with their modification times."""
        with s3.translate_errors(self.location, StoreError):
            entries = s3.list_objects(self._client, self._bucket, f"{self._prefix}{folder}/", after)
            return {entry["Key"].removeprefix(self._prefix): entry["LastModified"] for entry in entries}

    def prepare_to_write(self) -> None:
        """Raise StoreError unless the server honours conditional writes, or there is a single writer.

        Some servers accept a condition and ignore it, so each kind is tried on a scratch key, until that has once
        succeeded.
        """
        if self._conditions_trusted:
            return
        key = f"uploads/probe-{uuid4().hex}"
        self.put(key, b"first")
        try:
            tag = (self.get(key) or StoredObject(b"", "")).tag
            tries = [(b"second", None), (b"third", f'"{"0" * 32}"'), (b"fourth", tag)]
            self._conditions_trusted = [self._try_put_if(key, *attempt) for attempt in tries] == [False, False, True]
        finally:
            self.delete(key)
        if not self._conditions_trusted:
            raise StoreError(
                f"{self.location}: this server doesn't honour conditional writes, so two publishers could "
                "overwrite each other; if only one ever runs at a time, set single_writer = true"
            )

    def _put_object(self, key: str, content: bytes, **options: Any) -> None:
        """Write an object with its MD5, which a bucket with Object Lock demands, and which every server knows."""
        md5 = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
        self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=content, ContentMD5=md5, **options)

    def _try_put_if(self, key: str, content: bytes, tag: str | None) -> bool:
        """Try a conditional write, and return whether it took effect."""
        try:
            self.put_if(key, content, tag)
        except OutcomeUnknownError:
            return (self.get(key) or StoredObject(b"", "")).content == content
        except StoreError:  # the condition failed, or the server doesn't know it
            return False
        return True
