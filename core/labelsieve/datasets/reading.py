"""Opening a data set, whatever its layout."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from labelsieve.datasets import columns
from labelsieve.datasets.dataset import Dataset, Origin
from labelsieve.datasets.folders import Levels, Tree, read_folders, walk
from labelsieve.datasets.label_files import read_label_files
from labelsieve.datasets.storage import Storage, locate, portable, printable
from labelsieve.datasets.tables import read_table
from labelsieve.errors import InputError, NotFoundError, listed

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def open_dataset(
    source: Origin, *, roots: Sequence[str] | None = None, labelled: bool = True
) -> Dataset:
    """List the rows of a folder or a label file. No image is read until `Dataset.read`.

    With `roots`, nothing outside those folders is read, wherever paths and links lead. Unless
    `labelled`, no label column is looked for. Raises `InputError` naming the cause and the fix.
    """
    storage, data = Storage(roots), locate(source.data)
    images = locate(source.images) if source.images else None
    if images and not storage.is_folder(images):
        raise NotFoundError(f"--images: {printable(images)} is not a folder")
    source = source.model_copy(
        update={"data": portable(data), "images": images and portable(images)}
    )
    if not storage.is_folder(data):
        return read_label_files(source, [""], storage, labelled=labelled)
    tree = walk(data, storage)
    if paths := _shards(tree, storage) or _metadata_files(tree, storage):
        dataset = read_label_files(source, paths, storage, labelled=labelled)
        return replace(dataset, notes=[*tree.notes, *dataset.notes, *_unlisted(tree, dataset)])
    dataset = read_folders(tree, storage)
    _check_folders(source, tree, dataset, labelled=labelled)
    return dataset


def _metadata_files(tree: Tree, storage: Storage) -> list[str]:
    """The files that make a folder a Hugging Face image folder, at most one in each folder."""
    found = [path for path in tree.tables() if posixpath.basename(path) in _METADATA]
    paths = sorted({posixpath.dirname(path): path for path in reversed(found)}.values())
    if not paths:
        return []
    first = read_table(f"{tree.root}/{paths[0]}", known=["file_name"], storage=storage)
    # Metadata that has only captions leaves the labels to the class folders, if there are any.
    levels = Levels.of(set(tree.images))
    has_classes = len(set(map(levels.label, tree.images))) > 1
    is_source = first.find(*columns.LABEL_NAMES) or not has_classes
    return paths if "file_name" in first.names and is_source else []


def _shards(tree: Tree, storage: Storage) -> list[str]:
    """The Parquet files of a folder whose images are inside them."""
    paths = [path for path in tree.tables() if path.endswith(".parquet")]
    if not paths or tree.images.keys() - {()}:
        return []
    first = read_table(f"{tree.root}/{paths[0]}", storage=storage)
    return paths if columns.embedded_columns(first) else []


def _unlisted(tree: Tree, dataset: Dataset) -> list[str]:
    extra = sum(map(len, tree.images.values())) - len(set(dataset.ids))
    return [f"Left out {extra:,} images that the metadata does not list."] if extra > 0 else []


def _check_folders(source: Origin, tree: Tree, dataset: Dataset, *, labelled: bool) -> None:
    folder, tables = printable(tree.root), [printable(path) for path in tree.tables()]
    advice = f"give a label file as the data, such as {listed(tables)} in it" if tables else ""
    if not len(dataset):
        cause = f"; {tree.notes[0]}" if tree.notes else ""
        raise InputError(
            f"{folder} holds no images: "
            f"{advice or 'give a folder of class folders, or a label file'}{cause}"
        )
    if source.images or source.image_column or source.label_column or source.group_column:
        raise InputError(
            f"{folder} is a folder, and --images and the column options are for "
            f"label files: {advice or 'leave them out'}"
        )
    only = set(dataset.labels)
    if labelled and tables and len(only) == 1 and only != {""}:
        raise InputError(f"{folder} has all its images in one folder, {only.pop()!r}: {advice}")
