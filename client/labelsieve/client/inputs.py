"""Turns the arguments that `scan` and `Client` share into a data set and a list of classes."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from labelsieve.datasets.classes import read_classes
from labelsieve.datasets.dataset import Dataset, Origin
from labelsieve.datasets.reading import open_dataset
from labelsieve.datasets.storage import printable
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.errors import InputError

PathLike = str | os.PathLike[str]
Classes = PathLike | Sequence[str] | Mapping[str, str] | ClassList


def as_dataset(
    data: Any,
    labels: Sequence[Any] | None = None,
    *,
    images: PathLike | None = None,
    **columns: str | None,
) -> Dataset:
    """A path or URL, a DataFrame, a Hugging Face dataset, or a list of images with `labels`.

    The `columns` are those that an `Origin` names.
    """
    columns["images"] = None if images is None else os.fspath(images)
    if not isinstance(data, str | os.PathLike):
        from labelsieve.datasets.memory import in_memory

        return in_memory(data, labels, **columns)
    if labels is not None:
        raise InputError("`labels` goes with a list of images: a folder or a file brings its own")
    return open_dataset(Origin(data=os.fspath(data), **columns))


def as_classes(classes: Classes | None) -> ClassList | None:
    """A table's path, a list of labels, or a mapping from each label to its name."""
    if classes is None or isinstance(classes, ClassList):
        return classes
    if isinstance(classes, str | os.PathLike):
        return read_classes(os.fspath(classes))
    names = classes if isinstance(classes, Mapping) else dict.fromkeys(classes, "")
    specs = (
        ClassSpec(label=printable(str(label)), name=printable(str(name or "")))
        for label, name in names.items()
    )
    return ClassList(classes=tuple(specs))
