"""Data sets that a Python program already holds. pandas and `datasets` are never imported."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from labelsieve.datasets import columns
from labelsieve.datasets.dataset import Dataset, split_named
from labelsieve.datasets.finder import Finder, as_path
from labelsieve.datasets.label_files import fit_paths, splits_of
from labelsieve.datasets.storage import Storage, locate, printable
from labelsieve.datasets.tables import Table, holds_images
from labelsieve.errors import InputError
from labelsieve.images.decode import as_seen, to_eight_bits
from labelsieve.limits import check_limit

Stored: TypeAlias = list[Any] | pa.ChunkedArray
"""A column that holds the images themselves."""


def in_memory(
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    images: str | None = None,
) -> Dataset:
    """A DataFrame, an Arrow table, a Hugging Face dataset or dict of them, or a list of images.

    An image is a path, the bytes of a file, a Pillow image or an array. Paths start from `images`
    or the working directory. A row's id is its path or, without one, its position.
    """
    options = {"image_column": image_column, "label_column": label_column, "images": images}
    options["group_column"] = group_column
    if isinstance(data, Mapping) and data and all(map(_is_hugging_face, data.values())):
        return _joined({name: in_memory(part, labels, **options) for name, part in data.items()})
    if _is_hugging_face(data):
        table, stored = _from_hugging_face(data)
    elif isinstance(data, pa.Table | Mapping) or hasattr(data, "columns"):
        names = getattr(data, "column_names", None) or getattr(data, "columns", data)
        table, stored = _from_columns({name: _values(data[name]) for name in names})
    else:
        items = _values(data)
        if labels is None and items and all(isinstance(x, tuple) and len(x) == 2 for x in items):
            items, labels = map(list, zip(*items, strict=True))
        table, stored = _from_columns({"image": items})
        image_column = "image"
    if not len(table):
        raise InputError("the data has no rows")
    check_limit("audit_rows", len(table))
    if labels is not None:
        given = _values(labels)
        if len(given) != len(table):
            raise InputError(f"there are {len(table):,} images and {len(given):,} labels")
        label_column = "given labels"
        table = replace(table, columns=table.columns | {label_column: list(map(_plain, given))})
    return _dataset(table, stored, image_column, label_column, group_column, images)


def _dataset(
    table: Table,
    stored: dict[str, Stored],
    image: str | None,
    label: str | None,
    group: str | None,
    folder: str | None,
) -> Dataset:
    finder, base = Finder(Storage()), locate(folder or ".")
    if image:
        image = table.require(image)
    else:
        image = columns.image_column(table, lambda path: finder.exists(base, path))
    group = group and table.require(group)
    label, notes = (
        (table.require(label), []) if label else columns.label_column(table, image, group)
    )
    classes = columns.listed_classes(table, label)
    cells, held = table.text(image), stored.get(image)
    paths = [as_path(cell) for cell in cells]
    if held is None:
        paths = fit_paths(table, paths, base, finder, notes, moved=folder is not None)

    def find(row: int) -> str:
        return finder.find(base, paths[row])

    def read(rows: Sequence[int]) -> Iterator[bytes | InputError]:
        if held is None:
            yield from finder.storage.read_images(rows, find)
            return
        for row in rows:
            try:
                data = _encode(held[row])
                yield finder.storage.read_image(find(row)) if data is None else data
            except InputError as error:
                yield error

    return Dataset(
        source=None,
        layout="data in memory",
        ids=[cell or str(row) for row, cell in enumerate(cells)],
        labels=columns.read_labels(table, label, classes),
        splits=splits_of(table, image, label),
        read=read,
        notes=notes,
        classes=classes,
        groups=columns.read_groups(table, group) if group else None,
    )


def _joined(parts: Mapping[str, Dataset]) -> Dataset:
    """The splits of a `DatasetDict` as one data set."""
    places = [(name, row) for name, part in parts.items() for row in range(len(part))]

    def read(rows: Sequence[int]) -> Iterator[bytes | InputError]:
        for name, some in groupby((places[row] for row in rows), lambda place: place[0]):
            yield from parts[name].read([row for _, row in some])

    return replace(
        next(iter(parts.values())),
        ids=[f"{name}/{parts[name].ids[row]}" for name, row in places],
        labels=[label for part in parts.values() for label in part.labels],
        groups=[group for part in parts.values() for group in part.groups or ()] or None,
        splits=np.repeat(
            np.array([split_named(str(name)) for name in parts], np.uint8),
            [len(part) for part in parts.values()],
        ),
        read=read,
    )


def _is_hugging_face(data: Any) -> bool:
    return hasattr(data, "with_format") and hasattr(data, "features")


def _from_hugging_face(data: Any) -> tuple[Table, dict[str, Stored]]:
    """Through Arrow, which gives each image's own bytes and decodes nothing."""
    if not hasattr(data, "__len__"):
        raise InputError("a streaming dataset cannot be read twice: load it without streaming=True")
    arrow = data.with_format("arrow")[:]
    cells, stored = {}, dict[str, Stored]()
    for name, column in zip(arrow.column_names, arrow.columns, strict=True):
        cells[name] = column
        if holds_images(column.type):
            has_path = pa.types.is_struct(column.type) and "path" in column.type.names
            cells[name] = pc.struct_field(column, "path") if has_path else [""] * len(data)
            stored[name] = column
    lines = range(len(data))
    return Table("the data", "memory", cells, lines, schema=data.features.arrow_schema), stored


def _from_columns(values: dict[Any, list[Any]]) -> tuple[Table, dict[str, Stored]]:
    lengths = set(map(len, values.values()))
    if len(lengths) > 1:
        raise InputError("the columns of the data differ in length")
    cells: dict[str, Sequence[Any]] = {}
    stored: dict[str, Stored] = {}
    for key, column in values.items():
        name = printable(str(key))
        if any(map(_is_image, column)):
            cells[name] = [_path_of(value) for value in column]
            stored[name] = column
        else:
            cells[name] = list(map(_plain, column))
    schema = pa.schema([(name, pa.binary()) for name in stored])
    return Table("the data", "memory", cells, range(max(lengths, default=0)), schema=schema), stored


def _values(column: Any) -> list[Any]:
    """A list, an array, a tensor, a Series or an Arrow column as a list, with None for a gap."""
    if isinstance(column, Mapping | set | frozenset):
        raise InputError(f"expected a list, in the rows' order, not a {type(column).__name__}")
    if hasattr(column, "columns"):
        raise InputError("expected one column, and got a table: is a column's name repeated?")
    if hasattr(column, "isna"):
        gaps = column.isna().tolist()
        return [None if gap else value for value, gap in zip(column.tolist(), gaps, strict=True)]
    if hasattr(column, "to_pylist"):
        return column.to_pylist()
    if isinstance(column, str | bytes | Image.Image) or not (
        isinstance(column, Iterable) or hasattr(column, "__getitem__")
    ):
        raise InputError(f"expected a list, with one item a row, not a {type(column).__name__}")
    return list(column)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _is_image(value: Any) -> bool:
    if isinstance(value, str | int | float):
        return False
    if isinstance(value, dict):
        return "bytes" in value
    return isinstance(value, bytes | bytearray | Image.Image) or getattr(value, "ndim", 0) >= 2


def _path_of(value: Any) -> str:
    if isinstance(value, dict):
        return value.get("path") or ""
    return os.fspath(value) if isinstance(value, str | os.PathLike) else ""


def _encode(value: Any) -> bytes | None:
    """An image as the bytes of a file, without loss; None if it has only a path."""
    value = value.as_py() if isinstance(value, pa.Scalar) else value
    value = value.get("bytes") if isinstance(value, dict) else value
    if value is None or isinstance(value, str | os.PathLike):
        return None
    if isinstance(value, bytes | bytearray):
        check_limit("image_bytes", len(value))
        return bytes(value)
    out = io.BytesIO()
    try:
        image = value if isinstance(value, Image.Image) else _from_array(np.asarray(value))
        check_limit("image_pixels", image.width * image.height)
        as_seen(image).save(out, "PNG", compress_level=1, icc_profile=None)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"this {type(value).__name__} is not a usable image: {error}") from None
    check_limit("image_bytes", out.tell())
    return out.getvalue()


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4) and array.shape[0] in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or array.shape[2:] in ((3,), (4,))):
        raise ValueError(f"its shape is {array.shape}, not height × width with 1, 3 or 4 channels")
    return Image.fromarray(to_eight_bits(array))
