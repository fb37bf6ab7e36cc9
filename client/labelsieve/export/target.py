"""Where an export goes: never onto the originals, and in place only once it is whole.

It is made under a hidden name beside its place, never inside it, where a loader would take what a
kill leaves behind for a class.
"""

import json
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from labelsieve import atomic
from labelsieve.artifacts.relocation import EXPORT_MARKER, record_beside
from labelsieve.artifacts.run_folder import is_run_folder
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.image_files import has_image_suffix
from labelsieve.datasets.storage import is_remote, locate
from labelsieve.errors import AlreadyExistsError, InputError, LabelsieveError

_INCIDENTAL = {EXPORT_MARKER, ".DS_Store", "Thumbs.db"}
_STAGING = ".labelsieve-partial-"
_WORKSPACE = f"{_STAGING}export-"


@dataclass(frozen=True)
class Target:
    """A file with its record of changes beside it, or a folder with that record inside."""

    path: Path
    is_file: bool

    @property
    def folder(self) -> Path:
        """The one folder that is written to."""
        return self.path.parent if self.is_file else self.path

    @property
    def record(self) -> Path:
        """The record of changes."""
        return record_beside(self.path) if self.is_file else self.path / "changes.csv"

    def existing(self) -> list[Path]:
        """What the export would replace."""
        if self.is_file:
            return [path for path in (self.path, self.record) if os.path.lexists(path)]
        inside = self.path.iterdir() if self.path.is_dir() else ()
        return [path for path in inside if not path.name.startswith(_STAGING)]

    def check(self, dataset: Dataset, *, overwrite: bool) -> None:
        """Raise `InputError` unless writing here loses nothing that the user has not given up."""
        atomic.check_folder(self.path.parent)
        if self.path.exists() and self.path.is_dir() == self.is_file:
            kind = "a folder" if self.is_file else "a file"
            raise AlreadyExistsError(f"{self.path} is {kind}: choose another --to")
        real = self.path.resolve()
        if os.path.ismount(real) or real == Path.cwd():
            raise InputError(
                f"{self.path} is a mount point or the working directory, which cannot be replaced "
                f"in one step: give --to a new folder in it, such as {self.path / 'fixed'}"
            )
        existing = self.existing()
        self._check_originals(dataset, [path.resolve() for path in existing])
        if not existing:
            return
        if self.is_file and is_run_folder(self.folder) and not self.record.exists():
            raise AlreadyExistsError(f"{self.path} belongs to a run: choose another --to")
        if not self.is_file and not _is_only_an_export(self.path):
            raise AlreadyExistsError(
                f"{self.path} holds more than an earlier export: give --to a new or an empty folder"
            )
        if not overwrite:
            raise AlreadyExistsError(
                f"{existing[0] if self.is_file else self.path} exists: "
                "choose another --to, or replace it with --overwrite"
            )

    def _check_originals(self, dataset: Dataset, replaced: list[Path]) -> None:
        if not dataset.origin or is_remote(data := locate(dataset.origin.data)):
            return
        scanned, here = Path(data).resolve(), self.path.resolve()
        originals = {scanned, *(_image_folders(dataset) if replaced else ())}
        if any(map(here.is_relative_to, {scanned, *_split_folders(dataset)})) or any(
            original.is_relative_to(path) for original in originals for path in replaced
        ):
            raise InputError(
                f"{self.path} overlaps the scanned data set, which an export never changes: "
                f"choose a --to outside {scanned}"
            )

    def would_shrink(self, staging: Path, dropped: Iterable[str]) -> bool:
        """Whether the folder has an image that its replacement lacks, but for the ids `dropped`."""
        old, new = (filter(has_image_suffix, _files(folder)) for folder in (self.path, staging))
        return bool(Counter(map(_stem, old)) - Counter(map(_stem, [*new, *dropped])))

    @contextmanager
    def writing(self) -> Iterator[tuple[Path, Path]]:
        """Hidden places for the export and its record, which take theirs if the block succeeds."""
        try:
            with self._writing_file() if self.is_file else self._writing_folder() as places:
                yield places
        except OSError as error:
            raise LabelsieveError(
                f"cannot write {self.path} ({error.strerror or error}): free some space, "
                "or choose a --to in a folder that can be written to"
            ) from None

    @contextmanager
    def _writing_file(self) -> Iterator[tuple[Path, Path]]:
        with atomic.replacing(self.record) as record, atomic.replacing(self.path) as file:
            yield file, record
            atomic.sync(file)
            self.record.unlink(missing_ok=True)  # A kill may leave no record, but no wrong one.

    @contextmanager
    def _writing_folder(self) -> Iterator[tuple[Path, Path]]:
        """A rename replaces only an empty folder, so the earlier one steps aside first."""
        path = self.path.resolve()
        with _workspace(path.parent) as workspace:
            new, old = workspace / "new", workspace / "old"
            new.mkdir()
            yield new, new / self.record.name
            (new / EXPORT_MARKER).write_text(json.dumps(sorted(_files(new))))
            try:
                if path.exists():
                    shutil.copymode(path, new)
                    path.rename(old)
                new.rename(path)
            finally:
                if old.exists() and new.exists():
                    old.rename(path)


@contextmanager
def _workspace(parent: Path) -> Iterator[Path]:
    """A hidden folder that is locked while in use. Those of killed exports are removed."""
    parent.mkdir(parents=True, exist_ok=True)
    for other in parent.glob(f"{_WORKSPACE}*"):
        with suppress(OSError), FileLock(other / "lock", blocking=False):
            shutil.rmtree(other)
    with (
        tempfile.TemporaryDirectory(dir=parent, prefix=_WORKSPACE) as name,
        FileLock(f"{name}/lock"),
    ):
        yield Path(name)


def _files(folder: Path) -> set[str]:
    """The paths below `folder`, less those that labelsieve or a file browser leaves there."""
    found = set()
    for inside, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(_STAGING)]
        above = Path(inside).relative_to(folder).as_posix()
        found |= {f"{above}/{name}" for name in files if name not in _INCIDENTAL}
    return found


def _stem(path: str) -> str:
    """What an image's name keeps in any export, which may escape it, or add `-2` or a suffix."""
    return re.split(r"[.-]", re.split(r"[/\\]", unquote(path).lower())[-1])[0]


def _is_only_an_export(folder: Path) -> bool:
    """Whether every file in `folder` is one that the export there wrote, as its marker lists."""
    try:
        return _files(folder) <= set(json.loads((folder / EXPORT_MARKER).read_text()))
    except (OSError, ValueError):
        return False


def _split_folders(dataset: Dataset) -> set[Path]:
    """Those of a detection set's images and labels, of which a data.yaml takes in every file."""
    if not (boxes := dataset.boxes) or not boxes.home:
        return set()
    folders = {path.rpartition("/")[0] for path in boxes.others} - {""}
    return {Path(boxes.home, folder).resolve() for folder in folders}


def _image_folders(dataset: Dataset) -> set[Path]:
    """The real folders that the images are in, which may lie anywhere."""
    assert dataset.origin
    if dataset.boxes:
        places = (image.location for image in dataset.boxes.images)
        folders = {at.rpartition("/")[0] for at in places if isinstance(at, str)}
        return {Path(folder).resolve() for folder in folders} | _split_folders(dataset)
    columns = [(file.base, file.image_paths) for file in dataset.files]
    return {
        Path(base, folder).resolve()
        for base, cells in columns or [(locate(dataset.origin.data), dataset.ids)]
        for folder in {"", *(cell.rpartition("/")[0] for cell in cells)}
        if "\0" not in folder
    }
