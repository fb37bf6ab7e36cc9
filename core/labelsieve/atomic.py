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
    if not (nearest := _nearest(path)).is_dir():
        raise InputError(f"{printable(str(nearest))} is not a folder: choose another path")


def check_writable(folder: Path) -> None:
    """Raise `InputError` unless files can be made in this folder, which need not exist yet."""
    check_folder(folder)
    if not os.access(nearest := _nearest(folder), os.W_OK):
        raise InputError(f"cannot write to {printable(str(nearest))}: choose another --out")


def _nearest(path: Path) -> Path:
    """`path`, or else the first thing above it that exists."""
    return next(filter(os.path.lexists, (path, *path.parents)), Path())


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
