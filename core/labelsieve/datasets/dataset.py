"""The one interface behind which every layout and label format is read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from labelsieve.domain.classes import ClassList
from labelsieve.domain.items import Split
from labelsieve.errors import InputError

if TYPE_CHECKING:
    from labelsieve.datasets.label_files import LabelFile

ImageReader = Callable[[Sequence[int]], Iterator[bytes | InputError]]

_SPLITS = {
    **dict.fromkeys(("train", "training"), Split.TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), Split.VALIDATION),
    **dict.fromkeys(("test", "testing"), Split.TEST),
}


class Origin(BaseModel):
    """Where a data set is and how to read it: enough to open it again later."""

    model_config = ConfigDict(frozen=True)

    data: str
    images: str | None = None
    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None


@dataclass(frozen=True)
class Dataset:
    """The rows of a data set, in input order. Images are read only on demand."""

    source: Origin | None
    """With absolute paths and the detected columns; None for data held in memory."""
    layout: str
    """What was detected, in words, such as "class folders"."""
    ids: list[str]
    labels: list[str]
    """As typed; empty where there is none."""
    splits: NDArray[np.uint8]
    """`Split` values."""
    read: ImageReader
    """Streams the bytes of the given rows, in the given order, or why a row cannot be read."""
    notes: list[str] = field(default_factory=list)
    merge_spellings: bool = True
    """Whether labels that differ only in case and spacing are one class. Folders are not."""
    classes: ClassList | None = None
    """The classes that the format itself lists, used or not."""
    missing: Callable[[], list[int]] = list
    """Finds the rows whose file does not exist, from folder listings alone."""
    groups: list[str] | None = None
    """Each row's cell in the group column, if one is named. An empty one groups nothing."""
    files: tuple["LabelFile", ...] = ()
    """The label files that the rows come from, one after another."""

    def __len__(self) -> int:
        return len(self.ids)


def split_named(name: str) -> Split:
    """The split that a whole folder name or cell stands for, if any."""
    return _SPLITS.get(name.strip().lower(), Split.NONE)


def splits_named(names: Iterable[str]) -> NDArray[np.uint8]:
    """`split_named` of each name."""
    names = list(names)
    values = {name: split_named(name).value for name in set(names)}
    return np.array([values[name] for name in names], np.uint8)
