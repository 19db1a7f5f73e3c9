"""Locations of logs and stores: each is a local path or s3://bucket/key."""

from pathlib import Path

MODEL_NAME = r"^\w[\w.-]{0,99}$"
"""The pattern of a model's name, which becomes part of paths."""


def is_s3(location: str) -> bool:
    """Return whether a location is an s3:// URL."""
    return location.startswith("s3://")


def split_s3(location: str) -> tuple[str, str]:
    """Return the bucket and the key of an s3:// URL."""
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return bucket, key


def resolve(location: str, folder: Path) -> str:
    """Return a location with ~ expanded and a relative path taken from `folder`. An s3:// URL stays as it is."""
    return location if is_s3(location) else str(folder / Path(location).expanduser())
