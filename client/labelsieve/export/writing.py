"""An export from start to finish: choose its form, check its place, and write it."""

import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa

from labelsieve.artifacts.run import Run
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.delimited import write_csv
from labelsieve.datasets.image_files import suffix
from labelsieve.datasets.storage import locate, printable
from labelsieve.errors import InputError, PreconditionError, listed
from labelsieve.export import converting
from labelsieve.export.changes import Left, correct
from labelsieve.export.target import Target
from labelsieve.progress import Stage, unreported

Form = Literal["folders", "csv", "parquet"]
_FORMS = {"csv": "csv", "tsv": "csv", "parquet": "parquet"}
_OTHER_FILES = ("json", "jsonl", "ndjson", "txt", "xls", "xlsx", "zip")


@dataclass(frozen=True)
class Exported:
    """What an export wrote."""

    path: Path
    """What to give as the data set from now on."""
    record: Path
    changes: pa.Table
    rows: int
    left: Left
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
    target, conversion = _plan(dataset, to, form)
    target.check(dataset, overwrite=overwrite)
    if target.existing():
        _refuse_loss(target, corrected.gone())
    stage("Writing", None)
    notes, record = list(corrected.notes), corrected.record
    name = to.name if target.is_file else _file_name(dataset, conversion)
    with target.writing() as (staging, staged_record):
        place = staging if target.is_file else staging / name
        if conversion == "folders":
            written = converting.to_class_folders(corrected, run.evidence.classes, staging, stage)
        elif conversion:
            written = converting.to_table(corrected, conversion, place, stage)
        else:
            assert dataset.rewrite
            written = dataset.rewrite(corrected.changed, place, stage)
        if (paths := written.paths) is not None:
            moved = pa.array([printable(paths[row]) for row in corrected.changed], pa.string())
            record = record.append_column("path", moved)
        write_csv(staged_record, record)
        left_out = [row for row, path in enumerate(paths or ()) if not path]
        if left_out and target.existing():
            lost = left_out if target.would_shrink(staging) else corrected.unreadable(left_out)
            _refuse_loss(target, [dataset.ids[row] for row in lost])
    if left_out:
        notes.append(
            f"{len(left_out):,} images were not copied, as they cannot be read or lie outside the "
            f"data set's folder: {listed([dataset.ids[row] for row in left_out])}."
        )
    if paths is None:
        notes += _images_notes(dataset, target.folder)
    notes += written.notes
    path, rows = target.folder / name, len(dataset) - len(left_out)
    return Exported(path, target.record, record, rows, corrected.left, notes)


def _refuse_loss(target: Target, ids: list[str]) -> None:
    """The earlier export may be the only copy of what the data set has lost."""
    if ids:
        raise PreconditionError(
            f"{target.path} is not replaced, as the data set has lost {len(ids):,} of its rows or "
            f"images ({listed(ids)}): put them back or choose another --to. If they are meant to "
            "go, take their rows out and scan again"
        )


def _plan(dataset: Dataset, to: Path, form: Form | None) -> tuple[Target, str | None]:
    """The target, and the form to convert to: None keeps the data's own."""
    ending, own_ending = suffix(to.name), suffix(_file_name(dataset, None))
    if form == "folders" and not dataset.origin:
        raise InputError("this run's images were held in memory: export to a .csv or a .parquet")
    if not ending or ending not in (*_FORMS, *_OTHER_FILES, own_ending):
        wanted = form or dataset.format or "csv"
        return Target(to, is_file=False), None if wanted == dataset.format else wanted
    if form and form != _FORMS.get(ending):
        raise InputError(f"--format {form} does not fit the name {to.name}: leave one of them out")
    if ending not in (*_FORMS, own_ending):
        raise InputError(f"cannot convert to .{ending}: give --to a folder, a .csv or a .parquet")
    return Target(to, is_file=True), None if ending == own_ending else ending


def _file_name(dataset: Dataset, conversion: str | None) -> str:
    """The name of the data set inside an export's folder; empty if it is that folder."""
    if conversion:
        return "" if conversion == "folders" else f"labels.{conversion}"
    if dataset.is_folder or not dataset.origin:
        return ""
    name = printable(posixpath.basename(locate(dataset.origin.data)))
    return "labels.csv" if name.lower() == "changes.csv" else name


def _images_notes(dataset: Dataset, folder: Path) -> list[str]:
    """A table holds paths as they were typed, which may not lead to the images from its place."""
    if not dataset.origin or any(file.is_embedded for file in dataset.files):
        return []
    is_table = dataset.files and not dataset.is_folder
    base = dataset.files[0].base if is_table else locate(dataset.origin.data)
    return [] if base == locate(folder) else [f"To scan or tune on it, add --images {base}"]
