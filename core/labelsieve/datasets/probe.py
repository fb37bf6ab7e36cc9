"""What a format must offer, and the file or folder that it is asked about."""

import math
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from labelsieve.datasets.dataset import Changes, Dataset, Origin, Written
from labelsieve.datasets.finder import Finder
from labelsieve.datasets.folders import Tree, walk
from labelsieve.datasets.image_files import suffix_from_bytes
from labelsieve.datasets.storage import locate, printable
from labelsieve.errors import InputError
from labelsieve.progress import Stage

T = TypeVar("T")
_ENCODINGS = ("utf_8", "utf_16", "cp1252")
_ADVICE_BY_START = {
    b"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"\x1f\x8b": "compressed: unpack it first",
}


@dataclass(frozen=True)
class Probe:
    """A file or a folder of the user's. Each look at it is taken once, whichever formats ask."""

    origin: Origin
    location: str
    finder: Finder
    is_folder: bool = False
    labelled: bool = True
    """Whether to look for a label column."""
    path: str = ""
    """Below the data set's folder; empty if this is the data set itself."""
    _seen: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        """What messages call it."""
        return printable(posixpath.basename(self.location))

    @cached_property
    def base(self) -> str:
        """The folder that the image paths in this file start from."""
        images = self.origin.images
        return locate(images) if images else posixpath.dirname(self.location)

    @cached_property
    def tree(self) -> Tree:
        """What is below a folder. A file has nothing."""
        return walk(self.location, self.finder.storage) if self.is_folder else Tree(self.location)

    @cached_property
    def start(self) -> bytes:
        """The first bytes of a file. A folder has none."""
        if self.is_folder:
            return b""
        with self.finder.storage.open(self.location) as file:
            start = file.read(512)
        if start.startswith(b"version https://git-lfs"):
            raise InputError(f"{self.name} is a Git LFS pointer: run `git lfs pull`")
        return start

    @cached_property
    def text(self) -> str:
        """The text of a file. Raises `InputError`, saying what it is instead, if it has none."""
        for signature, advice in _ADVICE_BY_START.items():
            if self.start.startswith(signature):
                raise InputError(f"{self.name} is {advice}")
        if suffix_from_bytes(self.start):
            raise InputError(f"{self.name} is an image, not a table: give the folder that holds it")
        with self.finder.storage.open(self.location) as file:
            return _decode(file.read(), self.name)

    def once(self, look: Callable[["Probe"], T]) -> T:
        """`look(self)`, kept for the next caller, so that `detect` and `read` parse only once."""
        if look not in self._seen:
            self._seen[look] = look(self)
        return self._seen[look]

    def below(self, path: str) -> "Probe":
        """A file in this folder."""
        return replace(self, location=f"{self.location}/{path}", is_folder=False, path=path)


class Format(Protocol):
    """A module of `labelsieve.datasets.formats`."""

    NAME: str

    def detect(self, probe: Probe) -> bool:
        """Whether this is the format's to read, given that no format before it has said so."""

    def read(self, probe: Probe) -> Dataset:
        """List the rows, without reading an image. Raises `InputError` with the cause and fix."""

    def rewrite(self, dataset: Dataset, changes: Changes, path: Path, stage: Stage) -> Written:
        """Write what `read` gave, with other labels, to a new file or into an empty folder."""


def read_as(form: Format, probe: Probe) -> Dataset:
    """A data set that knows how to write itself again."""
    dataset = replace(form.read(probe), format=form.NAME, is_folder=probe.is_folder)
    return replace(dataset, rewrite=partial(form.rewrite, dataset))


def _decode(data: bytes, name: str) -> str:
    import charset_normalizer

    readings = charset_normalizer.from_bytes(
        data, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    # The library's own ranking can prefer Windows-1252 for valid UTF-8 with a few Chinese words.
    best = min(readings, key=lambda one: _ENCODINGS.index(one.encoding), default=None)
    if best is None or "\0" in str(best):
        raise InputError(f"{name} is not a table of text: save it as CSV in UTF-8")
    return str(best)
