"""Writes that appear whole or not at all, whenever the process is killed."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labelsieve.errors import InputError, printable


def check_folder(path: Path) -> None:
    """Raise `InputError` if a file is where this folder, or one above it, would be."""
    nearest = next(filter(os.path.lexists, (path, *path.parents)), None)
    if nearest and not nearest.is_dir():
        raise InputError(f"{printable(str(nearest))} is not a folder: choose another path")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A free name beside `path`, at which to make a file or a folder that then takes its place.

    As for any rename, a folder replaces only an empty one: otherwise this raises `OSError`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = path.with_name(f".labelsieve-partial-{uuid.uuid4().hex}")
    try:
        yield staging
        for made in (*staging.glob("*"), staging):
            sync(made)
        staging.replace(path)
    finally:
        if staging.is_dir():
            shutil.rmtree(staging, ignore_errors=True)
        else:
            staging.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file."""
    with replacing(path) as staging:
        staging.write_bytes(content)


def sync(path: Path) -> None:
    """Wait until a file, or the names in a folder, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
