"""Opening a data set, whatever its format."""

import os
from collections.abc import Sequence
from typing import Any

from labelsieve.datasets.dataset import Dataset, Origin
from labelsieve.datasets.finder import Finder
from labelsieve.datasets.formats import FORMATS, PATH_RULES
from labelsieve.datasets.memory import in_memory
from labelsieve.datasets.probe import Probe, read_as
from labelsieve.datasets.storage import PathLike, Storage, locate, portable, printable
from labelsieve.errors import InputError, NotFoundError


def open_dataset(
    origin: Origin, *, roots: Sequence[str] | None = None, labelled: bool = True
) -> Dataset:
    """List the rows of a folder or a label file. No image is read until `Dataset.read`.

    With `roots`, nothing outside those folders is read, wherever paths and links lead. Unless
    `labelled`, no label column is looked for. Raises `InputError` naming the cause and the fix.
    """
    storage, data = Storage(roots), locate(origin.data)
    images = locate(origin.images) if origin.images else None
    if images and not storage.is_folder(images):
        raise NotFoundError(f"--images: {printable(images)} is not a folder")
    origin = origin.model_copy(
        update={"data": portable(data), "images": images and portable(images)}
    )
    probe = Probe(origin, data, Finder(storage, PATH_RULES), storage.is_folder(data), labelled)
    return read_as(next(form for form in FORMATS if form.detect(probe)), probe)


def as_dataset(
    data: Any,
    labels: Sequence[Any] | None = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    *,
    labelled: bool = True,
) -> Dataset:
    """A path or URL, a DataFrame, a Hugging Face dataset, or a list of images with `labels`."""
    folder = None if images is None else os.fspath(images)
    columns = {"image_column": image_column, "label_column": label_column}
    options = columns | {"group_column": group_column, "images": folder}
    if not isinstance(data, str | os.PathLike):
        return in_memory(data, labels, labelled=labelled, **options)
    if labels is not None:
        raise InputError("`labels` goes with a list of images: a folder or a file brings its own")
    return open_dataset(Origin(data=os.fspath(data), **options), labelled=labelled)
