"""Data sets that are described by one label file, or by one for each split or shard."""

import bisect
import itertools
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from labelsieve.datasets import columns
from labelsieve.datasets.dataset import Dataset, Origin, split_named, splits_named
from labelsieve.datasets.delimited import name_key, names_an_image
from labelsieve.datasets.embedded import read_cells
from labelsieve.datasets.finder import Finder, as_path, is_web_address
from labelsieve.datasets.folders import Levels
from labelsieve.datasets.storage import Storage, locate, printable
from labelsieve.datasets.tables import Table, read_table
from labelsieve.domain.classes import ClassList
from labelsieve.errors import InputError, NotFoundError
from labelsieve.limits import check_limit

_SHUFFLED_ROWS_A_PASS = 512


@dataclass(frozen=True)
class LabelFile:
    """One table, and what its columns mean."""

    table: Table
    path: str
    """Below the data set's folder; empty if the file itself is the data set."""
    base: str
    """The folder that image paths start from."""
    image_column: str
    label_column: str | None
    group_column: str | None
    notes: list[str]

    @classmethod
    def read(
        cls, source: Origin, path: str, finder: Finder, *, labelled: bool = True
    ) -> "LabelFile":
        """Read the label file at `path` below the source, and find its columns."""
        location = locate(source.data) + (f"/{path}" if path else "")
        base = locate(source.images) if source.images else posixpath.dirname(location)
        exists = partial(finder.exists, base)
        table = _read_table(location, source, finder.storage, exists)
        if not len(table) and not path:
            raise InputError(f"{table.name} has no rows")
        image = (
            table.require(source.image_column)
            if source.image_column
            else columns.image_column(table, exists)
        )
        label, notes = None, list[str]()
        group = source.group_column and (table.find if path else table.require)(source.group_column)
        if source.label_column and not (path and table.find(source.label_column) is None):
            label = table.require(source.label_column)
        elif labelled and not source.label_column:
            label, notes = columns.label_column(table, image, group)
        return cls(table, path, base, image, label, group, notes)

    @property
    def is_embedded(self) -> bool:
        """Whether the table holds the images themselves."""
        return self.image_column in columns.embedded_columns(self.table)

    def classes(self) -> ClassList | None:
        """The classes that the labels are numbers of, if the file names them."""
        return columns.listed_classes(self.table, self.label_column)

    def ids(self) -> list[str]:
        """The image cells as typed, below the file's own folder. A bare image has its row."""
        cells = self.table.text(self.image_column)
        if self.is_embedded:
            name = printable(self.path) or self.table.name
            return [cell or f"{name}#{row}" for row, cell in enumerate(cells)]
        folder = printable(posixpath.dirname(self.path))
        return [f"{folder}/{cell}" for cell in cells] if folder else cells

    def labels(self) -> list[str]:
        """The labels as typed, or by name where they are numbers of named classes."""
        return columns.read_labels(self.table, self.label_column, self.classes())

    def splits(self) -> NDArray[np.uint8]:
        """From the file's place in the data set, or else from its cells."""
        words = [*self.path.split("/")[:-1], re.split(r"[-.]", posixpath.basename(self.path))[0]]
        if split := next(filter(None, map(split_named, words)), None):
            return np.full(len(self.table), split, np.uint8)
        return splits_of(self.table, self.image_column, self.label_column)


def splits_of(table: Table, image: str, label: str | None) -> NDArray[np.uint8]:
    """The split of each row, from a split column or else from the folders in the image paths."""
    if column := columns.split_column(table, [image, label]):
        return splits_named(table.text(column))
    folders = [cell.replace("\\", "/").rpartition("/")[0] for cell in table.text(image)]
    parts = {folder: tuple(folder.split("/")) if folder else () for folder in set(folders)}
    levels = Levels.of(set(parts.values()))
    names = {folder: levels.split(at) for folder, at in parts.items()}
    splits = splits_named(names[folder] for folder in folders)
    # One folder above every image divides nothing: /home/test/photos/ is not a test split.
    return splits if len(set(names.values())) > 1 else np.zeros_like(splits)


def _read_table(
    location: str, source: Origin, storage: Storage, exists: Callable[[str], bool]
) -> Table:
    """Ids without a suffix look like a header, so a row is data if it leads to a file."""
    chosen = filter(None, (source.image_column, source.label_column, source.group_column))
    known = {*columns.KNOWN_NAMES, *(name_key(name) for name in chosen if not name.isdigit())}

    def is_data(row: list[str]) -> bool:
        names = [cell for cell in row if name_key(cell) not in known]
        return name_key(row[0]) not in known and any(exists(as_path(cell)) for cell in names)

    table = read_table(location, known=known, storage=storage, is_data=is_data)
    if not table.header or name_key(table.header[0]) in known or not len(table):
        return table
    # The first image may be missing. Its label, unlike a column's name, comes again below it.
    below = list(table.columns.values())
    repeats = any(cell and cell in column for cell, column in zip(table.header, below, strict=True))
    is_bare = not names_an_image([column[0] for column in below])
    return table.without_header() if repeats and is_bare else table


class _Images:
    """The images of one label file."""

    def __init__(self, file: LabelFile, finder: Finder) -> None:
        self.file, self.finder, self.notes = file, finder, list[str]()
        self.paths = [as_path(cell) for cell in file.table.text(file.image_column)]
        if self.paths and not file.is_embedded:
            self.paths = fit_paths(file.table, self.paths, file.base, finder, self.notes)

    def find(self, row: int) -> str:
        return self.finder.find(self.file.base, self.paths[row])

    def missing(self) -> list[int]:
        exists, base = self.finder.exists, self.file.base
        paths = () if self.file.is_embedded else self.paths
        return [row for row, path in enumerate(paths) if not exists(base, path)]

    def read(self, rows: Sequence[int]) -> Iterator[bytes | InputError]:
        """The images at `rows`, which ascend if they are embedded."""
        storage, file = self.finder.storage, self.file
        if not file.is_embedded:
            yield from storage.read_images(rows, self.find)
            return
        cells = read_cells(storage, file.table.location, file.image_column, rows)
        for row, cell in zip(rows, cells, strict=True):
            try:
                data = storage.read_image(self.find(row)) if cell is None else cell
                check_limit("image_bytes", len(data))
            except InputError as error:
                yield error
            else:
                yield data


def fit_paths(
    table: Table,
    paths: list[str],
    base: str,
    finder: Finder,
    notes: list[str],
    *,
    moved: bool = True,
) -> list[str]:
    """The paths as they lead to files below `base`. Refuses web addresses, or no file at all."""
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


def read_label_files(
    source: Origin, paths: Sequence[str], storage: Storage, *, labelled: bool
) -> Dataset:
    """The rows of the label files at `paths` below the source, one file after another."""
    finder = Finder(storage)
    files = [LabelFile.read(source, path, finder, labelled=labelled) for path in paths]
    starts = [0, *itertools.accumulate(len(file.table) for file in files)]
    check_limit("audit_rows", starts[-1])
    main = next((file for file in files if file.label_column), None)
    if source.label_column and main is None:
        files[0].table.require(source.label_column)
    if source.group_column and not any(file.group_column for file in files):
        files[0].table.require(source.group_column)
    main = main or files[0]
    images = [_Images(file, finder) for file in files]

    def read_in_order(rows: Sequence[int]) -> Iterator[bytes | InputError]:
        for at, some in itertools.groupby(rows, lambda row: bisect.bisect(starts, row) - 1):
            yield from images[at].read([row - starts[at] for row in some])

    def read(rows: Sequence[int]) -> Iterator[bytes | InputError]:
        if not any(file.is_embedded for file in files) or np.all(np.diff(rows) >= 0):
            yield from read_in_order(rows)
            return
        for start in range(0, len(rows), _SHUFFLED_ROWS_A_PASS):
            some = rows[start : start + _SHUFFLED_ROWS_A_PASS]
            found = dict(zip(sorted(some), read_in_order(sorted(some)), strict=True))
            yield from (found[row] for row in some)

    notes = (note for part in images for note in (*part.file.notes, *part.notes))
    return Dataset(
        source=source.model_copy(
            update={"image_column": main.image_column, "label_column": main.label_column}
        ),
        layout=_layout(main),
        ids=[name for file in files for name in file.ids()],
        labels=[label for file in files for label in file.labels()],
        splits=np.concatenate([file.splits() for file in files]),
        read=read,
        notes=list(dict.fromkeys(notes)),
        classes=main.classes(),
        groups=[
            cell for file in files for cell in columns.read_groups(file.table, file.group_column)
        ]
        if source.group_column
        else None,
        files=tuple(files),
        missing=lambda: [
            starts[at] + row for at, part in enumerate(images) for row in part.missing()
        ],
    )


def _layout(file: LabelFile) -> str:
    if file.is_embedded:
        return "Parquet with the images inside"
    if posixpath.basename(file.path).startswith("metadata."):
        return "a Hugging Face image folder"
    return f"a {file.table.format} label file"
