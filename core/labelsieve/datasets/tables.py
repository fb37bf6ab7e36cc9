"""The one reader of tables: CSV, TSV, Parquet, JSON and JSON Lines, with every cell as text."""

import io
import json
import math
import os
import posixpath
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from labelsieve.datasets import delimited, label_studio
from labelsieve.datasets.delimited import Grid, RowTest, name_key, write_csv
from labelsieve.datasets.image_files import suffix, suffix_from_bytes
from labelsieve.datasets.storage import Storage, locate, printable
from labelsieve.errors import InputError, listed
from labelsieve.limits import check_limit

__all__ = ["Table", "as_text", "read_table", "write_csv"]

Format = Literal["CSV", "Parquet", "JSON", "JSON Lines", "Label Studio JSON", "memory"]
_ENCODINGS = ("utf_8", "utf_16", "cp1252")
_ADVICE_BY_START = {
    b"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"\x1f\x8b": "compressed: unpack it first",
    b"version https://git-lfs": "a Git LFS pointer: run `git lfs pull`",
}


@dataclass(frozen=True)
class Table:
    """Named columns of equal length, and where they came from."""

    location: str
    format: Format
    columns: dict[str, Sequence[Any] | pa.ChunkedArray]
    """By distinct names. A Parquet column that holds images has only their paths here."""
    lines: Sequence[int]
    """The line, or the number from 1, of each row."""
    header: list[str] | None = None
    """Of a CSV file, as typed; None if it has none, and its columns are named 1, 2, ..."""
    separator: str = ","
    records: Sequence[dict[str, Any]] = ()
    """Of a JSON file, as parsed."""
    schema: pa.Schema | None = None
    """Of a Parquet file."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def name(self) -> str:
        """What messages call the table."""
        return printable(posixpath.basename(self.location))

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self.columns)

    def find(self, *names: str) -> str | None:
        """The column with the first of `names` that there is, in any case and spacing."""
        for name in names:
            if name in self.columns:
                return name
            for column in self.columns:
                if name_key(column) == name_key(name):
                    return column
        return None

    def require(self, *names: str) -> str:
        """As `find`, but raises `InputError`, listing the columns, if there is none."""
        found = self.find(*names)
        if found is None:
            raise InputError(
                f"{self.name} has no column {names[0]!r}: its columns are {listed(self.names, 30)}"
            )
        return found

    def text(self, name: str, rows: Sequence[int] | None = None) -> list[str]:
        """The cells of a column, or of some of its rows, as text. A missing value is empty."""
        values = self.columns[name]
        if isinstance(values, pa.ChunkedArray):
            some = values if rows is None else values.take(pa.array(rows, pa.int64()))
            values = some.to_pylist()
        elif rows is not None:
            values = [values[row] for row in rows]
        return list(values if self.format == "CSV" else map(as_text, values))

    def where(self, row: int) -> str:
        """The place of a row, for a message: "a.csv, line 7"."""
        unit = "line" if self.format in ("CSV", "JSON Lines") else "row"
        return f"{self.name}, {unit} {self.lines[row]}"

    def without_header(self) -> "Table":
        """This CSV table, with what was taken for its header as its first row."""
        rows = [list(self.header or ()), *map(list, zip(*self.columns.values(), strict=True))]
        lines = [self.lines[0] - 1, *self.lines]
        return _from_grid(Grid(rows, lines, self.separator, has_header=False), self.location)


def as_text(value: Any) -> str:
    """A value as it would be typed. `7.0`, an integer in a column with gaps, is `7`."""
    if isinstance(value, str):
        return printable(value)
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list) and len(value) <= 1:
        return as_text(value[0]) if value else ""
    if isinstance(value, bool | list | dict):
        return printable(json.dumps(value, ensure_ascii=False, default=str))
    return str(value)


def read_table(
    path: str | os.PathLike[str],
    *,
    known: Collection[str] = (),
    storage: Storage | None = None,
    is_data: RowTest | None = None,
) -> Table:
    """Read a table. `known` column names and `is_data` help to find the header of a CSV file."""
    location = locate(path)
    name = printable(posixpath.basename(location))
    with (storage or Storage()).open(location) as file:
        start = file.read(32)
        if start.startswith(b"PAR1"):
            return _from_parquet(file, location)
        for signature, advice in _ADVICE_BY_START.items():
            if start.startswith(signature):
                raise InputError(f"{name} is {advice}")
        if suffix_from_bytes(start):
            raise InputError(f"{name} is an image, not a table: give the folder that holds it")
        text = _decode(start + file.read(), name)
    if suffix(name) in ("json", "jsonl", "ndjson") or text.lstrip().startswith('{"'):
        return _from_json(text, location, name)
    return _from_grid(delimited.parse(text, name, known, is_data), location)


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


def _from_grid(grid: Grid, location: str) -> Table:
    first, rows, lines, has_header = grid.rows[0], grid.rows, grid.lines, grid.has_header
    width = len(first)
    if has_header:  # Files that were joined end to end repeat their header.
        kept = [at for at, row in enumerate(rows) if row != first]
        rows, lines = [rows[at] for at in kept], [lines[at] for at in kept]
    else:
        width = max(width, Counter(map(len, rows)).most_common(1)[0][0])
    for row, line in zip(rows, lines, strict=True):
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{printable(posixpath.basename(location))}, line {line}: {len(row)} cells "
                    f"where {width} are expected. Put a cell that holds {grid.separator!r} in "
                    "quotation marks"
                )
            row[:] = (row + [""] * width)[:width]
    columns: dict[str, Sequence[Any]] = {}
    for at in range(width):
        name = (first[at].strip() if has_header else "") or str(at + 1)
        while name in columns:
            name += f" ({at + 1})"
        columns[name] = [row[at] for row in rows]
    return Table(location, "CSV", columns, lines, first if has_header else None, grid.separator)


def _from_json(text: str, location: str, name: str) -> Table:
    is_array = text.lstrip().startswith("[")
    records, lines, line = [], [], 1
    try:
        if is_array:
            records = json.loads(text)
            lines = list(range(1, len(records) + 1))
        else:
            for line, record in enumerate(io.StringIO(text, newline=None), start=1):
                if record.strip():
                    records.append(json.loads(record.strip()))
                    lines.append(line)
    except (json.JSONDecodeError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{name}, line {line}: {getattr(error, 'msg', error)}. Expected a JSON list of "
            "objects, or one object a line"
        ) from None
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} must hold one JSON object for each row")
    form: Format = "JSON" if is_array else "JSON Lines"
    flat = records
    if label_studio.is_export(records):
        form, flat = "Label Studio JSON", label_studio.flatten(records, name)
    keys = dict.fromkeys(key for record in flat for key in record)
    columns = {printable(key): [record.get(key) for record in flat] for key in keys}
    return Table(location, form, dict(columns), lines, records=records)


def holds_images(kind: pa.DataType) -> bool:
    """Whether a Parquet column has bytes, bare or in Hugging Face's struct of bytes and path."""
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0 and holds_images(kind.field("bytes").type)
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _from_parquet(file: IO[bytes], location: str) -> Table:
    parquet = pq.ParquetFile(file)
    schema, rows = parquet.schema_arrow, parquet.metadata.num_rows
    check_limit("audit_rows", rows)
    columns = {}
    for field in schema:
        if not holds_images(field.type):
            columns[field.name] = parquet.read([field.name]).column(0)
        elif pa.types.is_struct(field.type) and field.type.get_field_index("path") >= 0:
            columns[field.name] = parquet.read([f"{field.name}.path"]).flatten().column(0)
        else:
            columns[field.name] = pa.chunked_array([pa.nulls(rows)])
    return Table(location, "Parquet", columns, range(1, rows + 1), schema=schema)
