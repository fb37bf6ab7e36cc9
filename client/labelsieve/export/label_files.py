"""Exports that are tables: a label file in its own format, or all the rows in another."""

import copy
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from labelsieve.datasets import columns, label_studio
from labelsieve.datasets.embedded import ROWS_A_BATCH, open_parquet
from labelsieve.datasets.label_files import LabelFile
from labelsieve.datasets.storage import Storage
from labelsieve.datasets.tables import as_text, write_csv
from labelsieve.domain.items import Split
from labelsieve.export.changes import Corrected

Changes = dict[int, str]
_SPLITS = pa.array([split.name.lower() if split else "" for split in Split])
_ROWS_A_GROUP = 65_536


def changes_by_file(corrected: Corrected) -> Iterator[tuple[LabelFile, Changes]]:
    """Each label file, with the new labels by its own row numbers."""
    start = 0
    for file in corrected.dataset.files:
        rows = range(start, start + len(file.table))
        yield file, {row - start: new for row, new in corrected.changed.items() if row in rows}
        start = rows.stop


def label_name(file: LabelFile) -> str:
    """The file's label column, or a free name for one."""
    free = next(name for name in ("label", "labelsieve_label") if name not in file.table.names)
    return file.label_column or free


def as_table(corrected: Corrected) -> pa.Table:
    """Every row with its id, its corrected label and the user's other columns, all as text."""
    dataset = corrected.dataset
    image, label, cells = "id", "label", dict[str, list[str]]()
    if dataset.files:
        main = next((file for file in dataset.files if file.label_column), dataset.files[0])
        image, label = main.image_column, label_name(main)
        cells = {name: [] for file in dataset.files for name in file.table.names}
        for table in (file.table for file in dataset.files):
            for name, column in cells.items():
                column += table.text(name) if name in table.columns else [""] * len(table)
    table = pa.table(cells | {image: dataset.ids, label: corrected.labels()})
    if len(dataset.files) != 1 and dataset.splits.any() and "split" not in cells:
        return table.append_column("split", _SPLITS.take(dataset.splits))
    return table


def rewrite(file: LabelFile, changes: Changes, path: Path) -> int:
    """Write a label file again in its own format. Returns how many cells got an apostrophe."""
    if file.table.format == "CSV":
        return _rewrite_csv(file, changes, path)
    if file.table.format == "Parquet":
        rewrite_parquet([(file, changes)], path)
    else:
        _rewrite_json(file, changes, path)
    return 0


def _rewrite_csv(file: LabelFile, changes: Changes, path: Path) -> int:
    table, name = file.table, label_name(file)
    given = table.columns.get(name, [""] * len(table))
    cells = table.columns | {name: [changes.get(row, old) for row, old in enumerate(given)]}
    header = [*(table.header or table.names), name][: len(cells)]
    return write_csv(
        path,
        pa.table([pa.array(column, pa.string()) for column in cells.values()], header),
        separator=table.separator,
        header=table.header is not None,
        keep_words=True,
    )


def _typed(values: Sequence[Any], changes: Changes) -> dict[int, Any]:
    """The new labels in the type of the others in their column: `7`, `true` or `["cat"]`."""
    examples = {as_text(value): value for value in values} | {"": None}
    usual = next((value for text, value in examples.items() if text), "")

    def convert(label: str) -> Any:
        if label in examples:
            return examples[label]
        if type(usual) in (int, float) and label.isdecimal() and str(int(label)) == label:
            return int(label)
        return [label] if isinstance(usual, list) else label

    return {row: convert(label) for row, label in changes.items()}


def _rewrite_json(file: LabelFile, changes: Changes, path: Path) -> None:
    table, name = file.table, label_name(file)
    records = list(table.records)
    if table.format == "Label Studio JSON":
        for row, label in changes.items():
            records[row] = copy.deepcopy(records[row])
            label_studio.relabel(records[row], name, label, image=file.image_column)
    else:
        for row, value in _typed(table.columns.get(name, ()), changes).items():
            records[row] = records[row] | {name: value}
    lines = map(json.JSONEncoder(ensure_ascii=False).encode, records)
    text = "\n".join(lines) if table.format == "JSON Lines" else "[\n" + ",\n".join(lines) + "\n]"
    path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def rewrite_parquet(parts: Sequence[tuple[LabelFile, Changes]], path: Path) -> None:
    """Copy Parquet files of one schema into one, a few rows at a time, with the new labels."""
    first, name = parts[0][0], label_name(parts[0][0])
    assert first.table.schema is not None
    labels, metadata = _label_cells(parts, name)
    extra = {name: labels}
    splits = [file.splits() for file, _ in parts] if len(parts) > 1 else []
    if any(part.any() for part in splits) and "split" not in first.table.names:
        extra["split"] = pa.chunked_array([_SPLITS.take(part) for part in splits])
    fields = {field.name: field for field in first.table.schema}
    fields |= {key: pa.field(key, column.type) for key, column in extra.items()}
    schema, start = pa.schema(fields.values(), metadata), 0
    with path.open("wb") as out, pq.ParquetWriter(out, schema) as writer:
        for file, _ in parts:
            size = ROWS_A_BATCH if columns.embedded_columns(file.table) else _ROWS_A_GROUP
            with Storage().open(file.table.location) as stream:
                for batch in open_parquet(stream).iter_batches(size):
                    new = {key: column.slice(start, len(batch)) for key, column in extra.items()}
                    cells = [new[key] if key in new else batch[key] for key in fields]
                    writer.write_table(pa.table(cells, schema=schema))
                    start += len(batch)


def _label_cells(
    parts: Sequence[tuple[LabelFile, Changes]], name: str
) -> tuple[pa.Array, dict[bytes, bytes]]:
    """The whole label column in its own type, and the schema's metadata to go with it."""
    values: list[Any] = []
    changes: Changes = {}
    for file, own in parts:
        changes |= {len(values) + row: label for row, label in own.items()}
        column = file.table.columns.get(name)
        values += (
            column.to_pylist() if isinstance(column, pa.ChunkedArray) else [None] * len(file.table)
        )
    first = parts[0][0]
    assert first.table.schema is not None
    metadata = dict(first.table.schema.metadata or {})
    kind = first.table.schema.field(name).type if first.label_column else pa.string()
    if classes := first.classes():
        added = sorted(set(changes.values()) - {"", *classes.labels})
        numbers = {label: at for at, label in enumerate(["", *classes.labels, *added], start=-1)}
        typed = {row: numbers[label] for row, label in changes.items()}
        described = json.loads(metadata[b"huggingface"])
        described["info"]["features"][name]["names"] += added
        metadata[b"huggingface"] = json.dumps(described).encode()
    else:
        typed = _typed(values, changes)
    values = [typed.get(row, value) for row, value in enumerate(values)]
    try:
        return pa.array(values, kind), metadata
    except (pa.ArrowException, OverflowError):  # A word from --classes, in a column of numbers.
        return pa.array([as_text(value) or None for value in values], pa.string()), {}
