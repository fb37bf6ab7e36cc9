"""Exports that copy the images: into class folders, or to the places that they had."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from labelsieve.datasets import image_files
from labelsieve.datasets.classes import match_labels
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.finder import as_path
from labelsieve.datasets.folders import Levels
from labelsieve.domain.classes import ClassList
from labelsieve.domain.items import Split
from labelsieve.errors import InputError
from labelsieve.export.changes import Corrected
from labelsieve.progress import Stage

# What some file system refuses or reads as a path, and the dot that would hide a folder.
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$')
_LONGEST_NAME = 200
_SPLIT_FOLDERS = {
    Split.NONE: "unsplit/",
    Split.TRAIN: "train/",
    Split.VALIDATION: "val/",
    Split.TEST: "test/",
}


def safe_name(text: str) -> str:
    """Text as the name of one file or folder: `../x` is `%2E.%2Fx`."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)
    if len(name.encode()) <= _LONGEST_NAME:
        return name
    return name.encode()[: _LONGEST_NAME - 8].decode(errors="ignore") + "~" + name[-5:]


class _Names:
    """Hands out paths that differ in more than case, as some file systems need."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._counts = dict.fromkeys(map(str.lower, taken), 1)

    def claim(self, path: str) -> str:
        stem, suffix = (
            posixpath.splitext(path) if image_files.has_image_suffix(path) else (path, "")
        )
        key, free = path.lower(), path
        while free.lower() in self._counts:
            self._counts[key] += 1
            free = f"{stem}-{self._counts[key]}{suffix}"
        self._counts[free.lower()] = 1
        return free


def class_folder_paths(corrected: Corrected, classes: ClassList) -> list[str]:
    """Where each row's image goes. One without a label goes beside the class folders."""
    if not corrected.dataset.files:
        return _moved_paths(corrected)
    dataset, labels = corrected.dataset, corrected.labels()
    known = classes.labels  # Merged spellings share the folder of their class.
    indices = match_labels(labels, classes).tolist()
    labels = [known[at] if at >= 0 else label for at, label in zip(indices, labels, strict=True)]
    folders = _class_folders(labels, set())
    splits = _SPLIT_FOLDERS if dataset.splits.any() else {Split.NONE: ""}
    names = _Names()
    return [
        names.claim(splits[split] + folders[label] + _file_name(name))
        for split, label, name in zip(dataset.splits.tolist(), labels, dataset.ids, strict=True)
    ]


def _file_name(cell: str) -> str:
    return safe_name(posixpath.basename(as_path(cell)) or "image")


def _moved_paths(corrected: Corrected) -> list[str]:
    """Class folders again: an image keeps its path, but for the class in it."""
    dataset, paths = corrected.dataset, list(corrected.dataset.ids)
    depth = Levels.of({tuple(path.split("/")[:-1]) for path in paths}).class_depth
    folders = _class_folders(corrected.changed.values(), set(dataset.labels))
    names = _Names(path for row, path in enumerate(paths) if row not in corrected.changed)
    for row, label in corrected.changed.items():
        *above, name = paths[row].split("/")
        top = "".join(f"{part}/" for part in above[:depth])
        below = "".join(f"{part}/" for part in above[depth + 1 :]) if label else ""
        paths[row] = names.claim(top + folders[label] + below + name)
    return paths


def _class_folders(labels: Iterable[str], existing: set[str]) -> dict[str, str]:
    """A folder of its own for each label, with its slash. An existing folder keeps its name."""
    names = _Names(existing)
    return {
        label: (label if label in existing else names.claim(safe_name(label))) + "/"
        for label in sorted(set(labels) - {""})
    } | {"": ""}


def own_paths(dataset: Dataset) -> list[str]:
    """Where the metadata of an image folder says that each image is; "" if not in the folder."""
    paths = [
        posixpath.normpath(posixpath.join(posixpath.dirname(file.path), as_path(cell)))
        for file in dataset.files
        for cell in file.table.text(file.image_column)
    ]
    return ["" if re.match(r"/|\.\.?(/|$)|\w+:/", path) else path for path in paths]


def copy_images(dataset: Dataset, paths: list[str], folder: Path, stage: Stage) -> list[str]:
    """Copy each image's bytes to its path. Returns the paths as written, "" where nothing was."""
    advance = stage("Copying the images", len(paths))
    taken, made, written, result = set(paths), {""}, set[str](), []
    for path, image in zip(paths, dataset.read(range(len(paths))), strict=True):
        advance(1)
        if not path or isinstance(image, InputError):
            result.append("")
            continue
        if dataset.files and not image_files.has_image_suffix(path):  # An id, not a file name.
            full = f"{path}.{image_files.suffix_from_bytes(image) or 'jpg'}"
            path = path if full in taken else full
        if (parent := posixpath.dirname(path)) not in made:
            (folder / parent).mkdir(parents=True, exist_ok=True)
            made.add(parent)
        if path not in written:  # Metadata may list one image twice.
            with (folder / path).open("xb") as file:
                file.write(image)
            written.add(path)
        result.append(path)
    return result
