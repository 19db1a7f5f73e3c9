"""A location is a local path or s3://bucket/key."""

from pathlib import Path

MODEL_NAME = r"^\w[\w.-]{0,99}$"
"""A model's name becomes part of paths."""


def is_s3(location: str) -> bool:
    return location.startswith("s3://")


def split_s3(location: str) -> tuple[str, str]:
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return bucket, key


def resolve(location: str, folder: Path) -> str:
    return location if is_s3(location) else str(folder / Path(location).expanduser())
