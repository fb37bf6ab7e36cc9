"""Replaces the files of a run folder all together, so that a kill never leaves a mixture.

New files are written to `.staging`, which one rename turns into `.committed`. Whoever holds the
lock next moves what is in `.committed` into place.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from labelsieve import atomic
from labelsieve.datasets.folders import RUN_MARKER
from labelsieve.errors import InputError, LabelsieveError

MANIFEST = "manifest.json"
_STAGING = ".staging"
_COMMITTED = ".committed"


def is_run_folder(folder: Path) -> bool:
    """Whether a scan has claimed this folder, or it is a copy of one without its hidden files."""
    return (folder / RUN_MARKER).exists() or all(
        (folder / name).exists() for name in (MANIFEST, "findings.safetensors")
    )


def claim(out: str | os.PathLike[str]) -> Path:
    """Make `out` a run folder, unless that could overwrite something else of the user's."""
    if re.match(r"\w\w+:/", os.fspath(out)):
        raise InputError(
            f"a run folder must be on a disk, and {out} is a URL: choose another --out"
        )
    folder = Path(out).expanduser()
    try:
        atomic.check_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        if not is_run_folder(folder) and any(not f.name.startswith(".") for f in folder.iterdir()):
            raise InputError(f"{folder} holds other files: give --out a new or an empty folder")
        (folder / RUN_MARKER).touch()
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}): choose another --out"
        ) from None
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from changing the folder's files, which are whole meanwhile."""
    if not os.access(folder, os.W_OK):  # A read-only copy, which nobody can be changing.
        yield
        return
    with FileLock(folder / ".lock"):
        _finish_commit(folder)
        yield


@contextmanager
def staged_run(folder: Path) -> Iterator[Path]:
    """A place for new files. If the block succeeds, they all replace those in `folder`."""
    staging = folder / _STAGING
    try:
        with locked(folder):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                yield staging
                for path in staging.iterdir():
                    atomic.sync(path)
                staging.rename(folder / _COMMITTED)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
            _finish_commit(folder)
    except OSError as error:
        raise LabelsieveError(
            f"cannot write to {folder} ({error.strerror or error}), so its earlier results stay as "
            "they were: free some space and run this again"
        ) from None


def _finish_commit(folder: Path) -> None:
    committed = folder / _COMMITTED
    if committed.is_dir():
        for path in committed.iterdir():
            path.replace(folder / path.name)
        committed.rmdir()
