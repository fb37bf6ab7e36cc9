"""Reads and checks the data that a job's spec names. No image is read and no model is loaded."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from labelsieve.artifacts.answers import read_answers, verdict_of
from labelsieve.artifacts.run import Run, load_run
from labelsieve.artifacts.run_folder import is_run_folder
from labelsieve.datasets.classes import (
    UNKNOWN_LABEL,
    listed_classes,
    match_labels,
    read_classes,
    resolve_classes,
)
from labelsieve.datasets.dataset import Dataset, Origin
from labelsieve.datasets.reading import open_dataset
from labelsieve.datasets.storage import Storage, is_remote, locate
from labelsieve.datasets.tables import read_table
from labelsieve.domain.annotations import NO_LABEL, Annotations
from labelsieve.domain.classes import ClassList
from labelsieve.domain.items import Split, content_key
from labelsieve.domain.job import JobSpec
from labelsieve.errors import InputError, listed
from labelsieve.limits import check_limit
from labelsieve.trainer.data.soft_labels import Rows


@dataclass(frozen=True)
class Examples:
    """Images, each with its class index or `NO_LABEL`, and the answers about them."""

    dataset: Dataset
    classes: ClassList
    labels: NDArray[np.int32]
    answers: Annotations = field(default_factory=Annotations)
    notes: tuple[str, ...] = ()
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each row that is not here could not be used, by id."""
    scanned: tuple[Run, Rows] | None = None
    """The run that the rows come from, and each one's row in its evidence."""

    def take(self, rows: Rows) -> Self:
        """These rows, which ascend."""
        whole, answers = self.dataset, self.answers
        dataset = replace(
            whole,
            ids=[whole.ids[row] for row in rows],
            labels=[whole.labels[row] for row in rows],
            splits=whole.splits[rows],
            read=lambda some: whole.read(rows[list(some)].tolist()),
        )
        kept = np.isin(answers.rows, rows)
        places = np.searchsorted(rows, answers.rows[kept]).astype(np.int32)
        return replace(
            self,
            dataset=dataset,
            labels=self.labels[rows],
            answers=Annotations.answers(places, answers.labels[kept], answers.yes[kept]),
            scanned=self.scanned and (self.scanned[0], self.scanned[1][rows]),
        )

    def without(self, errors: dict[int, str]) -> Self:
        """The rows that have no error. Raises `InputError` if there is none."""
        ids = self.dataset.ids
        if len(errors) == len(ids):
            raise InputError(f"no image can be used, such as {ids[0]}: {errors[0]}")
        rest = self.take(np.delete(np.arange(len(ids)), list(errors)))
        return replace(rest, skipped=self.skipped | {ids[row]: why for row, why in errors.items()})

    def noting(self, *notes: str) -> Self:
        """The same, with more to tell the user."""
        return replace(self, notes=(*self.notes, *notes))


def training_examples(spec: JobSpec, roots: Sequence[str]) -> Examples:
    """The rows to train on. Raises `InputError` if the method cannot learn from them."""
    storage, location = Storage(roots), locate(spec.data)
    storage.check(location)
    named = read_classes(spec.classes, storage=storage) if spec.classes else None
    if not is_remote(location) and is_run_folder(Path(location)):
        examples = _from_run(Path(location), spec, named, roots)
    elif spec.method == "hvl":
        examples = _from_answer_table(spec, named, roots)
    else:
        examples = _labelled(open_dataset(_source(spec, spec.data), roots=roots), spec, named)
    held_out = np.isin(examples.dataset.splits, (Split.VALIDATION, Split.TEST))
    if held_out.all():
        raise InputError("every row is in a validation or test split, and those are not trained on")
    if held_out.any():
        note = f"Left out the {held_out.sum():,} rows of the validation and test splits."
        examples = examples.take(np.flatnonzero(~held_out)).noting(note)
    examples = examples.without(
        dict.fromkeys(_of_no_class(examples), "every class was answered with no")
    )
    if spec.recipe == "paper":
        check_limit("paper_cells", len(examples.labels) * len(examples.classes))
    return learnable(examples, spec)


def _of_no_class(examples: Examples) -> list[int]:
    answers = examples.answers
    rejected = np.unique(np.column_stack([answers.rows, answers.labels])[~answers.yes], axis=0)
    rows = np.flatnonzero(np.bincount(rejected[:, 0]) == len(examples.classes))
    return np.setdiff1d(rows, answers.rows[answers.yes]).tolist()


def learnable(examples: Examples, spec: JobSpec) -> Examples:
    """`examples`, unless they lack what the method learns from."""
    if spec.method == "srr" and (examples.labels == NO_LABEL).all():
        raise InputError(
            "no image has a label, and SRR learns from labels: scan the images, answer some "
            "questions (`labelsieve review`), and use `tune hvl` on the run folder"
        )
    if spec.method == "hvl" and not len(examples.answers.rows):
        raise InputError(
            "no image has a yes or no answer, and HVL learns from those: give some with "
            "`labelsieve review`, or with `ask` and `answer`, or use `tune srr` on labels"
        )
    return examples


def evaluation_examples(spec: JobSpec, classes: ClassList, roots: Sequence[str]) -> Examples:
    """The labelled rows to measure on: the test split, or else the validation split, or all."""
    source = _source(spec, spec.eval_data)
    if Storage(roots).is_folder(locate(spec.eval_data)):
        source = Origin(data=spec.eval_data)
    dataset = open_dataset(source, roots=roots)
    labels = match_labels(dataset.labels, classes)
    chosen = labels != NO_LABEL
    if (split := dataset.splits[chosen].max(initial=Split.NONE)) > Split.TRAIN:
        chosen &= dataset.splits == split
    if unknown := {
        dataset.labels[row] for row in np.flatnonzero(chosen & (labels == UNKNOWN_LABEL))
    }:
        raise InputError(
            f"--eval has labels that are not among the model's classes: {listed(sorted(unknown))}. "
            "Add them with --classes, or leave those rows out"
        )
    if not chosen.any():
        raise InputError("--eval has no labelled image: give class folders or a label file")
    return Examples(dataset, classes, labels).take(np.flatnonzero(chosen))


def _source(spec: JobSpec, data: str) -> Origin:
    options = spec.model_dump(include={"images", "image_column", "label_column"})
    return Origin(data=data, **{name: value or None for name, value in options.items()})


def _labelled(dataset: Dataset, spec: JobSpec, named: ClassList | None) -> Examples:
    classes, labels, notes = resolve_classes(
        dataset.labels,
        listed=listed_classes(dataset, named, template=spec.template),
        merge_spellings=dataset.merge_spellings,
    )
    return Examples(dataset, classes, labels, notes=(*dataset.notes, *notes))


def _from_answer_table(spec: JobSpec, named: ClassList | None, roots: Sequence[str]) -> Examples:
    """One row for each image of a table `image,label,answer`. Its labels are only proposals."""
    storage = Storage(roots)
    if storage.is_folder(locate(spec.data)):
        raise InputError(
            f"{spec.data} holds no answers: HVL takes a run folder, or a table with the columns "
            "image, label and answer. For class folders, use `tune srr`"
        )
    table = read_table(spec.data, known=("image", "label", "answer"), storage=storage)
    words = table.text(table.require("answer"))
    column = spec.label_column or table.require("label", "question_label")
    source = _source(spec, spec.data).model_copy(update={"label_column": column})
    proposals = _labelled(open_dataset(source, roots=roots), spec, named)
    typed = table.text(name) if (name := table.find("correct_label")) else [""] * len(table)
    corrected = match_labels(typed, proposals.classes)
    firsts: dict[str, int] = {}
    found = []
    for row, (image, word) in enumerate(zip(proposals.dataset.ids, words, strict=True)):
        first, verdict = firsts.setdefault(image, row), verdict_of(word)
        if verdict is None and word.strip():
            raise InputError(f"{table.where(row)}: the answer {word[:80]!r} is not yes or no")
        if verdict in ("yes", "no"):
            if proposals.labels[row] == NO_LABEL:
                raise InputError(f"{table.where(row)}: the answer has no label that it is about")
            found.append((first, proposals.labels[row], verdict == "yes"))
        if corrected[row] == UNKNOWN_LABEL:
            raise InputError(
                f"{table.where(row)}: {typed[row][:80]!r} is no class: list it in --classes"
            )
        if corrected[row] != NO_LABEL:
            found.append((first, corrected[row], True))
    rows, labels, yes = np.array(found, np.int32).reshape(-1, 3).T
    unlabelled = replace(
        proposals,
        labels=np.full_like(proposals.labels, NO_LABEL),
        answers=Annotations.answers(rows, labels, yes > 0),
    )
    return unlabelled.take(np.array(list(firsts.values())))


def _from_run(
    folder: Path, spec: JobSpec, named: ClassList | None, roots: Sequence[str]
) -> Examples:
    if not spec.eval_data and (spec.images or spec.image_column or spec.label_column):
        raise InputError(
            "a run folder brings its own images and labels: leave out --images and the columns"
        )
    for file in folder.iterdir():
        Storage(roots).check(str(file))
    run = load_run(folder)
    evidence, rows = run.evidence, np.arange(len(run.scored))
    dataset = Dataset(
        source=run.source,
        layout="a run folder",
        ids=[run.ids[row] for row in run.scored],
        labels=[run.labels[row] for row in run.scored],
        splits=evidence.splits,
        read=_ScannedImages(run, roots).read,
    )
    return Examples(
        dataset,
        _reworded(evidence.classes, named, spec.template),
        evidence.labels,
        answers=read_answers(folder, evidence.keys, evidence.classes),
        skipped={run.ids[row]: why for row, why in run.errors.items()},
        scanned=(run, rows),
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


class _ScannedImages:
    """The images behind a run's evidence. Their data set is opened only if one is read."""

    def __init__(self, run: Run, roots: Sequence[str]) -> None:
        self._run, self._roots = run, roots

    @functools.cached_property
    def _opened(self) -> tuple[Dataset, dict[str, int]]:
        if self._run.source is None:
            raise InputError("this needs the images, and the run was made from data in memory")
        dataset = open_dataset(self._run.source, roots=self._roots)
        return dataset, {image: row for row, image in enumerate(dataset.ids)}

    def read(self, rows: Sequence[int]) -> Iterator[bytes | InputError]:
        run, (dataset, places) = self._run, self._opened
        found = [places.get(run.ids[run.scored[row]]) for row in rows]
        images = dataset.read([place for place in found if place is not None])
        for row, place in zip(rows, found, strict=True):
            image = InputError("it has gone since the scan") if place is None else next(images)
            if isinstance(image, bytes) and content_key(image) != run.evidence.keys[row]:
                image = InputError("the image has changed since the scan")
            yield image
