"""From a table of images and labels, in whichever format, to a data set."""

import posixpath
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from labelsieve.datasets import columns
from labelsieve.datasets.dataset import Dataset, LabelFile, split_named, splits_named
from labelsieve.datasets.finder import Finder, is_web_address
from labelsieve.datasets.folders import Levels
from labelsieve.datasets.probe import Probe
from labelsieve.datasets.storage import attempt, printable, within_limit
from labelsieve.datasets.table import Table
from labelsieve.errors import InputError, NotFoundError
from labelsieve.limits import check_limit


def read_label_file(probe: Probe, table: Table, layout: str, *, moved: bool = True) -> Dataset:
    """Find a table's columns and its images, which may have `moved` since it was written."""
    origin, finder, base = probe.origin, probe.finder, probe.base
    if not len(table) and not probe.path:
        raise InputError(f"{table.name} has no rows")
    check_limit("audit_rows", len(table))
    image = (
        table.require(origin.image_column)
        if origin.image_column
        else columns.image_column(table, finder, base)
    )
    find = table.find if probe.path else table.require  # One file of several may lack a column.
    label, group = (name and find(name) for name in (origin.label_column, origin.group_column))
    notes: list[str] = []
    if probe.labelled and not origin.label_column:
        label, notes = columns.label_column(table, image, group)
    paths = list(map(finder.as_path, table.text(image)))
    file = LabelFile(table, probe.path, base, image, label, paths)
    if paths and not file.is_embedded:
        paths = _fit_paths(file, finder, notes, moved=moved)

    def read_files(rows: Sequence[int]) -> Iterator[bytes | InputError]:
        return finder.storage.read_images(rows, lambda row: finder.find(base, paths[row]))

    def read_embedded(rows: Sequence[int]) -> Iterator[bytes | InputError]:
        for row, cell in zip(rows, table.images(image, rows), strict=True):
            yield from read_files([row]) if cell is None else [attempt(within_limit, cell)]

    classes, files = columns.numbered_classes(table, label), () if file.is_embedded else paths
    groups = [cell.strip() for cell in table.text(group)] if group else [""] * len(table)
    return Dataset(
        origin=origin.model_copy(update={"image_column": image, "label_column": label}),
        layout=layout,
        ids=_ids(file),
        labels=columns.read_labels(table, label, classes),
        splits=_splits(file),
        read=read_embedded if file.is_embedded else read_files,
        notes=notes,
        classes=classes,
        missing=lambda: [row for row, path in enumerate(files) if not finder.exists(base, path)],
        groups=groups if origin.group_column else None,
        files=(file,),
    )


def _ids(file: LabelFile) -> list[str]:
    """The image cells as typed, below the file's own folder. A bare image has its row."""
    cells = file.table.text(file.image_column)
    if file.is_embedded:
        name = printable(file.path) or file.table.name
        return [cell or f"{name}#{row}" for row, cell in enumerate(cells)]
    folder = printable(posixpath.dirname(file.path))
    return [f"{folder}/{cell}" for cell in cells] if folder else cells


def _splits(file: LabelFile) -> NDArray[np.uint8]:
    """From the file's place in the data set, a split column, or the folders in the image paths."""
    table, image = file.table, file.image_column
    words = [*file.path.split("/")[:-1], re.split(r"[-.]", posixpath.basename(file.path))[0]]
    if split := next(filter(None, map(split_named, words)), None):
        return np.full(len(table), split, np.uint8)
    if column := columns.split_column(table, [image, file.label_column]):
        return splits_named(table.text(column))
    folders = [cell.replace("\\", "/").rpartition("/")[0] for cell in table.text(image)]
    parts = {folder: tuple(folder.split("/")) if folder else () for folder in set(folders)}
    levels = Levels.of(set(parts.values()))
    names = {folder: levels.split(at) for folder, at in parts.items()}
    splits = splits_named(names[folder] for folder in folders)
    # One folder above every image divides nothing: /home/test/photos/ is not a test split.
    return splits if len(set(names.values())) > 1 else np.zeros_like(splits)


def _fit_paths(file: LabelFile, finder: Finder, notes: list[str], *, moved: bool) -> list[str]:
    """The paths as they lead to files. Refuses web addresses, or no file at all."""
    table, paths, base = file.table, file.image_paths, file.base
    if web := [row for row, path in enumerate(paths) if is_web_address(path)]:
        raise InputError(
            f"{table.where(web[0])}: the image is a web address ({len(web):,} are), and those are "
            "never fetched. Download the images, and list their paths instead"
        )
    fitted = finder.fit(base, paths, moved=moved)
    if fitted is None:
        try:
            finder.find(base, next(filter(None, paths), ""))
        except InputError as error:
            raise NotFoundError(
                f"none of the images in {table.name} was found ({error}): "
                "give their folder with --images, or their column with --image-column"
            ) from None
        return paths
    if fitted[1]:
        notes.append(f"Found the images in {printable(base)} by leaving out {fitted[1]}.")
    return fitted[0]
