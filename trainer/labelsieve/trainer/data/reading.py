"""Reads and checks the data that a job's spec names. No image is read and no model is loaded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labelsieve.artifacts.answers import AnswerLog, dormant_notes, verdict_of
from labelsieve.artifacts.run import load_finished_run
from labelsieve.artifacts.run_folder import is_run_folder
from labelsieve.datasets.classes import (
    UNKNOWN_LABEL,
    listed_classes,
    match_labels,
    read_classes,
    resolve_classes,
)
from labelsieve.datasets.dataset import Dataset, Origin, as_votes
from labelsieve.datasets.reading import open_dataset
from labelsieve.datasets.storage import Storage, is_remote, locate
from labelsieve.datasets.vocabulary import is_predictions_header
from labelsieve.datasets.votes import by_image
from labelsieve.domain.annotations import NO_LABEL, Annotations, Kind
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.items import Split
from labelsieve.domain.job import JobSpec
from labelsieve.errors import InputError
from labelsieve.limits import check_limit
from labelsieve.pipeline.run_images import RunImages
from labelsieve.trainer.data.examples import Examples

NO_BOXES = "a tuned model classifies whole images, and this data set's rows are boxes"
NO_COLUMNS = "a run folder brings its own images and labels: leave out --images and the columns"


def training_examples(spec: JobSpec, roots: Sequence[str]) -> Examples:
    """The rows to train on. Raises `InputError` if the method cannot learn from them."""
    origin = origin_of(spec, spec.data)

    def named(labels: Sequence[str]) -> ClassList | None:
        storage = Storage(roots)
        return read_classes(spec.classes, storage=storage, labels=labels) if spec.classes else None

    def labelled(dataset: Dataset) -> Examples:
        classes, labels, notes, *_ = resolve_classes(
            dataset.labels,
            listed=listed_classes(dataset, named(dataset.labels), template=spec.template),
            merge_spellings=dataset.merge_spellings,
        )
        return _examples(dataset, classes, labels).noting(*dataset.notes, *notes)

    if folder := _run_folder(origin, roots):
        beside = spec.eval_data or spec.validation_data
        if not beside and (spec.images or spec.image_column or spec.label_column):
            raise InputError(NO_COLUMNS)
        examples = _from_run(folder, origin, roots)
        classes = _reworded(examples.classes, named(examples.dataset.labels), spec.template)
        examples = replace(examples, classes=classes)
    elif spec.method == "hvl":
        examples = _from_answer_table(origin, _one_table(origin, roots), roots, labelled)
    elif _has_answers(dataset := open_dataset(origin, roots=roots)):
        examples = _from_answer_table(origin, dataset, roots, labelled, as_labels=True)
    else:
        examples = labelled(dataset).noting(*_notes_on_votes(dataset))
    held_out = np.isin(examples.dataset.splits, (Split.VALIDATION, Split.TEST))
    if held_out.all():
        raise InputError("every row is in a validation or test split, and those are not trained on")
    if held_out.any():
        note = (
            f"Left out the {held_out.sum():,} rows of the validation and test splits from training."
        )
        examples = examples.take(np.flatnonzero(~held_out)).noting(note)
    examples = examples.skipping(
        examples.verdicts.classless, "a person has said that it is of no class"
    )
    if spec.recipe == "paper":
        check_limit("paper_cells", len(examples.labels) * len(examples.classes))
    examples.check_learnable(spec.method)
    return examples


def open_examples(origin: Origin, roots: Sequence[str] | None) -> Examples:
    """Every row of a run folder, a table of answers or any data set, whatever its labels are."""
    if folder := _run_folder(origin, roots):
        return _from_run(folder, origin, roots)
    if (rows := _one_table(origin, roots)) and _has_answers(rows):
        return _from_answer_table(origin, rows, roots, _as_typed)
    return each_image_once(open_dataset(origin, roots=roots))


def each_image_once(dataset: Dataset) -> Examples:
    """A data set to measure on. The rows that name one image are votes on its label."""
    images, notes = _by_image(dataset), []
    if len(images) < len(dataset):
        notes.append(
            f"{len(dataset):,} rows name {len(images):,} images. Each image counts once, with its "
            "commonest label."
        )
    if any(is_predictions_header(",".join(file.table.names)) for file in dataset.files):
        notes.append(
            "These labels are a table of `predict`. Unless a person has checked them, this is the "
            "agreement with that model, and no accuracy."
        )
    return _as_typed(replace(images, notes=images.notes + notes))


def is_folder(data: str, roots: Sequence[str] | None) -> bool:
    """Whether `data` is a folder, or an archive that is read as one."""
    storage, location = Storage(roots), locate(data)
    storage.mount(location)
    return storage.is_folder(location)


def _by_image(dataset: Dataset) -> Dataset:
    """With a row for each image. Those that a table holds may differ though they share a name."""
    if len(set(dataset.ids)) == len(dataset):
        return dataset
    are_paths = dataset.files and not any(file.is_embedded for file in dataset.files)
    votes = as_votes([""] * len(dataset), dataset.labels)
    return by_image(replace(dataset, votes=votes, held_as=None if are_paths else dataset.ids))


def _notes_on_votes(dataset: Dataset) -> Iterator[str]:
    if (images := len(_by_image(dataset))) < len(dataset):
        yield (
            f"{len(dataset):,} rows name {images:,} images, and each row was counted as an image. "
            "If they are votes, scan them with --annotator-column, and tune on the run folder."
        )


def _as_typed(dataset: Dataset) -> Examples:
    """A data set with a class for each spelling of a label."""
    used = sorted(label for label in set(dataset.labels) if label.strip())
    classes = ClassList(classes=tuple(ClassSpec(label=label) for label in used))
    return _examples(dataset, classes, match_labels(dataset.labels, classes))


def origin_of(spec: JobSpec, data: str) -> Origin:
    """`data`, to be read with a spec's options."""
    options = spec.model_dump(include={"images", "image_column", "label_column", "group_column"})
    return Origin(data=data, **{name: value for name, value in options.items() if value})


def _run_folder(origin: Origin, roots: Sequence[str] | None) -> Path | None:
    Storage(roots).check(location := locate(origin.data))
    return Path(location) if not is_remote(location) and is_run_folder(Path(location)) else None


def _examples(dataset: Dataset, classes: ClassList, labels: NDArray[np.int32]) -> Examples:
    if dataset.boxes:
        raise InputError(NO_BOXES)
    column = dataset.origin and dataset.origin.group_column
    return Examples(dataset, classes, labels, group_column=column or "")


def _one_table(origin: Origin, roots: Sequence[str] | None) -> Dataset | None:
    """The rows of a label file, before its labels are looked for. A folder gives None."""
    if is_folder(origin.data, roots):
        return None
    return open_dataset(origin, roots=roots, labelled=False)


def _has_answers(dataset: Dataset) -> bool:
    if not dataset.files:
        return False
    table, labels = dataset.files[0].table, dataset.files[0].label_column
    if not (column := table.find("answer")) or column == labels:
        return False
    return bool(table.find("label", "question_label")) and any(
        map(verdict_of, set(table.text(column)))
    )


def _from_answer_table(
    origin: Origin,
    rows: Dataset | None,
    roots: Sequence[str] | None,
    read: Callable[[Dataset], Examples],
    *,
    as_labels: bool = False,
) -> Examples:
    """One row for each image of a table `image,label,answer`.

    Its labels are only proposals, unless an image's first is taken `as_labels` are in a scan.
    """
    if not (rows and rows.files):
        raise InputError(
            f"{origin.data} holds no answers: HVL takes a run folder, or a table with the columns "
            "image, label and answer. For class folders, use `tune srr`"
        )
    table = rows.files[0].table
    words = table.text(table.require("answer"))
    column = origin.label_column or table.require("label", "question_label")
    # With the format named, an image's several proposals are not refused as several labels.
    again = origin.model_copy(update={"label_column": column, "format": rows.format})
    proposals = read(open_dataset(again, roots=roots))
    typed = table.text(name) if (name := table.find("correct_label")) else [""] * len(table)
    corrected = match_labels(typed, proposals.classes)
    firsts: dict[str, int] = {}
    found = []
    for row, (image, word) in enumerate(zip(proposals.dataset.ids, words, strict=True)):
        first, verdict = firsts.setdefault(image, row), verdict_of(word)
        if verdict is None and word.strip():
            raise InputError(f"{table.where(row)}: the answer {word[:80]!r} is not yes, no or none")
        kind, label = verdict and Kind[verdict.upper()], proposals.labels[row]
        if kind in (Kind.YES, Kind.NO) and label == NO_LABEL:
            raise InputError(f"{table.where(row)}: the answer has no label that it is about")
        if kind is not None:
            found.append((first, NO_LABEL if kind == Kind.NONE else label, kind))
        if corrected[row] == UNKNOWN_LABEL and verdict_of(typed[row]) == "none":
            found.append((first, NO_LABEL, Kind.NONE))
        elif corrected[row] == UNKNOWN_LABEL:
            raise InputError(
                f"{table.where(row)}: {typed[row][:80]!r} is no class: list it in --classes"
            )
        elif corrected[row] != NO_LABEL:
            found.append((first, corrected[row], Kind.YES))
    answered = replace(
        proposals,
        labels=proposals.labels if as_labels else np.full_like(proposals.labels, NO_LABEL),
        answers=Annotations.of(*np.array(found, np.int32).reshape(-1, 3).T),
    )
    return answered.take(np.array(list(firsts.values())))


def _from_run(folder: Path, origin: Origin, roots: Sequence[str] | None) -> Examples:
    for file in folder.iterdir():
        Storage(roots).check(str(file))
    run, said = load_finished_run(folder), AnswerLog(folder).said()
    if run.evidence.is_box.any():
        raise InputError(NO_BOXES)
    if origin.group_column and run.evidence.groups is None:
        raise InputError("this run has no groups: scan into it again with --group-column")
    evidence, images = said.applied_to(run.as_scanned), RunImages(run, roots=roots)
    dataset = Dataset(
        None,
        layout="a run folder",
        ids=[run.ids[row] for row in run.scored],
        labels=[run.labels[row] for row in run.scored],
        splits=evidence.splits,
        read=lambda rows: images.read(run.scored[list(rows)].tolist()),
        groups=None if evidence.groups is None else [str(key or "") for key in evidence.groups],
    )
    return Examples(
        dataset,
        evidence.classes,
        evidence.labels,
        answers=evidence.answers,
        notes=tuple(dormant_notes(said.answers, evidence.keys, evidence.classes)),
        skipped={run.ids[row]: why for row, why in run.errors.items()},
        scanned=evidence,
        merges=said.merges,
        unread_splits=run.splits[list(run.errors)],
        group_column=(run.origin and run.origin.group_column) or "",
    )


def _reworded(classes: ClassList, named: ClassList | None, template: str) -> ClassList:
    """A run's classes with other names, descriptions or template."""
    specs = list(classes.classes)
    for spec in named.classes if named else ():
        (index,) = match_labels([spec.label], classes)
        if index < 0:
            raise InputError(f"the run has no class {spec.label!r}: scan again with these classes")
        specs[index] = spec.model_copy(update={"label": specs[index].label})
    reworded = ClassList(classes=tuple(specs), template=template or classes.template)
    reworded.check()
    return reworded
