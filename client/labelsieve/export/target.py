"""Where an export goes: never onto the originals, and in place only once it is whole."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from labelsieve.artifacts.run_folder import is_run_folder
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.storage import is_remote, locate
from labelsieve.errors import AlreadyExistsError, InputError, LabelsieveError

MARKER = ".labelsieve-export"
_INCIDENTAL = {MARKER, ".DS_Store", "Thumbs.db"}
_STAGING = ".labelsieve-partial-"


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
        prefix = self.path.name.removesuffix(".csv") + "." if self.is_file else ""
        return self.folder / f"{prefix}changes.csv"

    def existing(self) -> list[Path]:
        """What the export would replace."""
        if self.is_file:
            return [path for path in (self.path, self.record) if os.path.lexists(path)]
        inside = self.path.iterdir() if self.path.is_dir() else ()
        return [path for path in inside if not path.name.startswith(_STAGING)]

    def check(self, dataset: Dataset, *, overwrite: bool) -> None:
        """Raise `InputError` unless writing here loses nothing that the user has not given up."""
        if self.path.exists() and self.path.is_dir() == self.is_file:
            kind = "a folder" if self.is_file else "a file"
            raise AlreadyExistsError(f"{self.path} is {kind}: choose another --to")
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
        if not dataset.source or is_remote(data := locate(dataset.source.data)):
            return
        source, here = Path(data).resolve(), self.path.resolve()
        originals = {source, *(_image_folders(dataset) if replaced else ())}
        if here.is_relative_to(source) or any(
            original.is_relative_to(path) for original in originals for path in replaced
        ):
            raise InputError(
                f"{self.path} overlaps the scanned data set, which an export never changes: "
                f"choose a --to outside {source}"
            )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A hidden folder whose content moves into `folder` if the block succeeds."""
        is_new = not self.folder.exists()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder, prefix=_STAGING) as name:
                new, old = Path(name, "new"), Path(name, "old")
                new.mkdir()
                old.mkdir()
                yield new
                if not self.is_file:
                    (new / MARKER).write_text(json.dumps(sorted(_files(new))))
                    for path in self.existing():
                        path.rename(old / path.name)
                for path in new.iterdir():
                    path.replace(self.folder / path.name)
        except OSError as error:
            raise LabelsieveError(
                f"cannot write to {self.folder} ({error.strerror or error}): "
                "free some space, or choose another --to"
            ) from None
        finally:
            if is_new:
                with suppress(OSError):
                    self.folder.rmdir()  # Only if nothing was written.


def _files(folder: Path) -> set[str]:
    """The paths below `folder`, less those that labelsieve or a file browser leaves there."""
    found = set()
    for inside, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(_STAGING)]
        above = Path(inside).relative_to(folder).as_posix()
        found |= {f"{above}/{name}" for name in files if name not in _INCIDENTAL}
    return found


def _is_only_an_export(folder: Path) -> bool:
    """Whether every file in `folder` is one that the export there wrote, as its marker lists."""
    try:
        return _files(folder) <= set(json.loads((folder / MARKER).read_text()))
    except (OSError, ValueError):
        return False


def _image_folders(dataset: Dataset) -> set[Path]:
    """The real folders that the images are in, which may lie anywhere."""
    assert dataset.source
    columns = [(file.base, file.image_paths) for file in dataset.files]
    return {
        Path(base, folder).resolve()
        for base, cells in columns or [(locate(dataset.source.data), dataset.ids)]
        for folder in {"", *(cell.rpartition("/")[0] for cell in cells)}
        if "\0" not in folder
    }
