"""An export from start to finish: choose its form, check its place, and write it."""

import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from labelsieve.artifacts.run import Run
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.image_files import suffix
from labelsieve.datasets.storage import locate, printable
from labelsieve.datasets.tables import write_csv
from labelsieve.domain.classes import ClassList
from labelsieve.errors import InputError, listed
from labelsieve.export import folders, label_files
from labelsieve.export.changes import Corrected, correct
from labelsieve.export.target import Target
from labelsieve.progress import Stage, unreported

Form = Literal["folders", "csv", "parquet"]
_FORMS: dict[str, Form] = {"csv": "csv", "tsv": "csv", "parquet": "parquet"}
_OTHER_FILES = ("json", "jsonl", "ndjson", "txt", "xls", "xlsx", "zip")


@dataclass(frozen=True)
class Exported:
    """What an export wrote."""

    path: Path
    """What to give as the data set from now on."""
    record: Path
    changes: pa.Table
    rows: int
    still_flagged: int
    notes: list[str]


def write_export(
    run: Run,
    to: Path,
    *,
    form: Form | None = None,
    min_confidence: float | None = None,
    overwrite: bool = False,
    stage: Stage = unreported,
) -> Exported:
    """Write the corrected data set. Without a `form` or a suffix on `to`, it keeps its own."""
    corrected = correct(run, min_confidence=min_confidence)
    dataset = corrected.dataset
    target, form = _plan(dataset, to, form)
    target.check(dataset, overwrite=overwrite)
    stage("Writing", None)
    notes, record, rows, path = list(corrected.notes), corrected.record, len(dataset), to
    with target.writing() as staging:
        if form == "folders" or (form is None and _is_folder(dataset)):
            paths = _write_folder(corrected, form, run.evidence.classes, staging, stage, notes)
            moved = pa.array([printable(paths[row]) for row in corrected.changed], pa.string())
            record = record.append_column("path", moved)
            rows -= paths.count("")
        else:
            name = to.name if target.is_file else _table_name(dataset, form)
            _write_table(corrected, form, staging / name, notes)
            path = target.folder / name
            notes.extend(_images_notes(dataset, target.folder))
        write_csv(staging / target.record.name, record)
    return Exported(path, target.record, record, rows, corrected.still_flagged, notes)


def _is_folder(dataset: Dataset) -> bool:
    return not dataset.files or bool(dataset.files[0].path)


def _plan(dataset: Dataset, to: Path, form: Form | None) -> tuple[Target, Form | None]:
    """The target, and the form to convert to: None keeps the label files' own."""
    ending = suffix(to.name)
    if form == "folders" and not dataset.source:
        raise InputError("this run's images were held in memory: export to a .csv or a .parquet")
    if ending not in _FORMS and ending not in _OTHER_FILES:
        if not dataset.source:
            form = form or "csv"
        elif not dataset.files:
            form = form or "folders"
        elif not _is_folder(dataset) and form == dataset.files[0].table.format.lower():
            form = None
        return Target(to, is_file=False), form
    if form and form != _FORMS.get(ending):
        raise InputError(f"--format {form} does not fit the name {to.name}: leave one of them out")
    if not _is_folder(dataset) and ending == suffix(dataset.files[0].table.name):
        return Target(to, is_file=True), None
    if ending not in _FORMS:
        raise InputError(f"cannot convert to .{ending}: give --to a folder, a .csv or a .parquet")
    return Target(to, is_file=True), _FORMS[ending]


def _table_name(dataset: Dataset, form: Form | None) -> str:
    name = f"labels.{form}" if form else dataset.files[0].table.name
    return "labels.csv" if name.lower() == "changes.csv" else name


def _write_table(corrected: Corrected, form: Form | None, path: Path, notes: list[str]) -> None:
    files, marked = corrected.dataset.files, 0
    parts = list(label_files.changes_by_file(corrected))
    embedded = any(file.is_embedded for file in files)
    one_schema = all(f.table.schema and f.table.schema == files[0].table.schema for f in files)
    if form is None:
        marked = label_files.rewrite(*parts[0], path)
    elif form == "parquet" and embedded and one_schema:
        label_files.rewrite_parquet(parts, path)
        return
    elif form == "parquet":
        with path.open("wb") as file:  # Arrow itself opens only paths that are UTF-8.
            pq.write_table(label_files.as_table(corrected), file)
    else:
        separator = "\t" if suffix(path.name) == "tsv" else ","
        table = label_files.as_table(corrected)
        marked = write_csv(path, table, separator=separator, keep_words=True)
    if embedded and form:
        notes.append("The images are not in this file. To keep them, export without converting.")
    notes.extend(_formula_notes(marked))


def _write_folder(
    corrected: Corrected,
    form: Form | None,
    classes: ClassList,
    folder: Path,
    stage: Stage,
    notes: list[str],
) -> list[str]:
    """Write class folders or a Hugging Face layout. Returns where each row's image went."""
    dataset, marked = corrected.dataset, 0
    if form is None:
        for file, changes in label_files.changes_by_file(corrected):
            (folder / posixpath.dirname(file.path)).mkdir(parents=True, exist_ok=True)
            marked += label_files.rewrite(file, changes, folder / file.path)
    if form is None and dataset.files[0].is_embedded:
        return [file.path for file in dataset.files for _ in range(len(file.table))]
    planned = folders.class_folder_paths(corrected, classes) if form else folders.own_paths(dataset)
    paths = folders.copy_images(dataset, planned, folder, stage)
    if form and dataset.files:  # Folders have no room for the ids and the other columns.
        table = label_files.as_table(corrected).append_column("exported_path", [paths])
        marked = write_csv(folder / "labels.csv", table, keep_words=True)
    if lost := [name for name, path in zip(dataset.ids, paths, strict=True) if not path]:
        notes.append(
            f"{len(lost):,} images were not copied, as they cannot be read or lie outside the "
            f"data set's folder: {listed(lost)}."
        )
    notes.extend(_formula_notes(marked))
    return paths


def _images_notes(dataset: Dataset, folder: Path) -> list[str]:
    """A table holds paths as they were typed, which may not lead to the images from its place."""
    if not dataset.source or any(file.is_embedded for file in dataset.files):
        return []
    base = locate(dataset.source.data) if _is_folder(dataset) else dataset.files[0].base
    return [] if base == locate(folder) else [f"To scan or tune on it, add --images {base}"]


def _formula_notes(marked: int) -> list[str]:
    note = (
        f"{marked:,} cells that a spreadsheet would run as formulas start with an apostrophe. "
        "An export to Parquet has them exactly."
    )
    return [note] if marked else []
