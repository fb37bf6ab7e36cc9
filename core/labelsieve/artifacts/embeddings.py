"""What `labelsieve embed` stores: all that a scan needs of the images. See docs/embedding.md.

Writers only add files, each named by its content, so any number of them can work at once.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from labelsieve.artifacts.bundle import Header, parse_header
from labelsieve.artifacts.folder import Folder
from labelsieve.datasets.archives import Entry, Member, Outline
from labelsieve.datasets.folders import OWN_MARKER
from labelsieve.datasets.storage import PathLike, locate
from labelsieve.domain.evidence import ModelId
from labelsieve.domain.fingerprint import VERSION
from labelsieve.errors import InputError, NotFoundError, PreconditionError

Keys = NDArray[np.uint64]

_HEADER = "embeddings.json"
_SPACE = "space.json"
_OUTLINE = ("name", "start", "offset", "size", "kind", "target", "text")


class StoreHeader(Header):
    """What marks a folder as the output of `embed`."""

    format: str = "labelsieve embeddings"
    format_version: int = 1


class Space(Header):
    """What made some embeddings. Those of two spaces are never used together."""

    format: str = "labelsieve embedding space"
    format_version: int = 1
    model: ModelId
    engine: str
    precision: str
    dimensions: int

    def __str__(self) -> str:
        return f"{self.model.name} ({self.engine} {self.precision})"

    @property
    def folder(self) -> str:
        """A name for people, and a digest that no other space has."""
        words = f"{self.model.name.rpartition('/')[2][:60]}-{self.engine}-{self.precision}"
        made_by = self.model_dump_json(exclude={"format", "format_version"})
        return f"{re.sub('[^A-Za-z0-9]+', '-', words)}-{xxh3_64_hexdigest(made_by.encode())}"


@dataclass(frozen=True)
class Shelf:
    """Values by 64-bit keys, in any number of Parquet parts. A key may be in several."""

    folder: Folder

    def parts(self) -> list[str]:
        """The names of the parts."""
        return [name for name in self.folder.names() if name.endswith(".parquet")]

    def keys(self, part: str) -> Keys:
        """The keys of a part. Its values are not fetched."""
        with self.folder.open(part) as file, self._parsing(part):
            return _parse(file, ["key"])["key"].to_numpy()

    def table(self, part: str) -> pa.Table | None:
        """A whole part, if there is one of this name."""
        content = self.folder.read(part)
        with self._parsing(part):
            return None if content is None else _parse(pa.BufferReader(content))

    def read(self, part: str, like: NDArray[Any]) -> tuple[Keys, NDArray[Any]]:
        """The keys of a part, and its values as rows `like` those of an array."""
        if (table := self.table(part)) is None:
            raise NotFoundError(f"{self.folder}/{part} was deleted while in use: run this again")
        with self._parsing(part):
            values = table["value"].combine_chunks()
            if like.ndim == 1:
                return table["key"].to_numpy(), values.to_numpy(zero_copy_only=False)
            flat = np.frombuffer(values.buffers()[1], like.dtype, len(values) * like.shape[1])
            return table["key"].to_numpy(), flat.reshape(len(values), like.shape[1])

    def add(self, keys: Keys, values: NDArray[Any]) -> None:
        """Write a part. Each row of a table becomes one binary value."""
        if values.ndim == 1:
            column = pa.array(values)
        else:
            kind, data = pa.binary(values[0].nbytes), pa.py_buffer(values.tobytes())
            column = pa.Array.from_buffers(kind, len(values), [None, data])
        content = _serialize(pa.table({"key": keys, "value": column}))
        self.folder.write(f"{xxh3_128_hexdigest(content)}.parquet", content)

    @contextmanager
    def _parsing(self, part: str) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            raise PreconditionError(
                f"{self.folder}/{part} cannot be read ({error}): if it is damaged, delete it and "
                "run `labelsieve embed` again"
            ) from None


class EmbeddingStore:
    """The folder or URL that `embed` writes. It may hold any number of data sets and models."""

    def __init__(self, folder: Folder, *, writable: bool = False) -> None:
        self.folder, self._writable = folder, writable
        self.stamps = Shelf(folder / "stamps")
        """The content key that each stamp stood for."""
        self.headers = Shelf(folder / "headers")
        """By stamp, for an image with boxes: what their places and their keys follow from."""
        self.errors = Shelf(folder / "errors")
        """By content key, as the other shelves are: why it is no image."""
        self.fingerprints = Shelf(folder / f"fingerprints-{VERSION}")
        self._outlines = Shelf(folder / "tars")
        self._unwritten: dict[tuple[Folder, str], bytes] = {}

    @classmethod
    def open(cls, url: PathLike) -> Self:
        """A store that `embed` has written."""
        folder = Folder(locate(url))
        if (text := folder.read(_HEADER)) is None:
            raise NotFoundError(
                f"{folder} holds no embeddings: give what `labelsieve embed` was given as --to"
            )
        parse_header(text, StoreHeader, f"{folder}/{_HEADER}")
        return cls(folder)

    @classmethod
    def create(cls, url: PathLike) -> Self:
        """A store to add to, unless that would mix it with something else. `commit` makes it."""
        store = cls(folder := Folder(locate(url)), writable=True)
        if _HEADER in (names := folder.names()):
            cls.open(url)
        elif names:
            raise InputError(f"{folder} holds other files: give --to a new or an empty folder")
        else:
            folder.check()
            store._unwritten[folder, OWN_MARKER] = b""
            store._unwritten[folder, _HEADER] = StoreHeader().model_dump_json().encode()
        return store

    def commit(self) -> None:
        """Write all that is no part. It waits for the first, so an early failure leaves nothing."""
        for (folder, name), content in self._unwritten.items():
            folder.write(name, content)
        self._unwritten.clear()

    def spaces(self) -> list[Space]:
        """Those that it has embeddings in."""
        folders = [self.folder / "models" / name for name in (self.folder / "models").names()]
        texts = {f"{folder}/{_SPACE}": folder.read(_SPACE) for folder in folders}
        return [parse_header(text, Space, where) for where, text in texts.items() if text]

    def shelf(self, space: Space) -> Shelf:
        """The embeddings in a space."""
        return Shelf(self.folder / "models" / space.folder)

    def describe(self, space: Space) -> None:
        """Say what is on a space's shelf, before anything is."""
        self._unwritten[self.shelf(space).folder, _SPACE] = space.model_dump_json(indent=2).encode()

    def outline(self, stamp: int, make: Callable[[], Outline]) -> Outline | None:
        """That of the tar archive with this stamp. A writer has it made if there is none."""
        name = f"{stamp:016x}.parquet"
        if (table := self._outlines.table(name)) is not None:
            rows = zip(*(table[column].to_pylist() for column in _OUTLINE), strict=True)
            return [
                Entry(Member(_text(path), start, offset, size), kind, _text(target), text)
                for path, start, offset, size, kind, target, text in rows
            ]
        if not self._writable or not (outline := make()):
            return None
        cells = [(_bytes(m.name), *m[1:4], kind, _bytes(to), text) for m, kind, to, text in outline]
        columns = dict(zip(_OUTLINE, zip(*cells, strict=True), strict=True))
        self._unwritten[self._outlines.folder, name] = _serialize(pa.table(columns))
        return outline


def _parse(file: Any, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)


def _serialize(table: pa.Table) -> bytes:
    plain = {"use_dictionary": False, "write_statistics": False}
    pq.write_table(
        table, out := io.BytesIO(), compression="zstd", write_page_checksum=True, **plain
    )
    return out.getvalue()


def _bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")
