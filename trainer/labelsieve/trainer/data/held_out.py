"""Chooses the rows that a model is measured on, and puts their labels in the model's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelsieve.datasets.classes import UNKNOWN_LABEL, match_labels
from labelsieve.datasets.dataset import Origin
from labelsieve.domain.annotations import NO_LABEL, Annotations
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.evaluation import LeftOut
from labelsieve.domain.items import Split
from labelsieve.domain.job import JobSpec
from labelsieve.domain.merging import Merges, chained, merged_classes
from labelsieve.errors import InputError, listed
from labelsieve.inference.arrays import Indices, Mask
from labelsieve.trainer.data.examples import Examples
from labelsieve.trainer.data.reading import is_folder, open_examples, origin_of


@dataclass(frozen=True)
class HeldOut:
    """The labelled rows of one split of `source`, with a person's answers applied."""

    source: Examples
    split: Split
    rows: Indices
    """Their positions in `source`."""
    examples: Examples
    """Its classes are the model's, less those that were merged away in `source`."""
    places: Indices
    """The index among those of each of the model's classes."""
    confirmed: Mask
    left_out: LeftOut


def held_out(
    source: Examples, classes: ClassList, merges: Merges, what: str, split: Split | None = None
) -> HeldOut:
    """For a model with these `classes` and `merges`. `what` is the user's name for the data.

    Without a `split`, it is the test split, or else the validation split, or else every row.
    """
    verdicts, splits = source.verdicts, source.dataset.splits
    confirmed, stands = verdicts.confirmed != NO_LABEL, verdicts.allow(source.labels[:, None])[:, 0]
    given = np.select([confirmed, stands], [verdicts.confirmed, source.labels], NO_LABEL)
    if split is None:
        split = Split(splits[(source.labels != NO_LABEL) | verdicts.answered].max(initial=0))
        split = Split.NONE if split == Split.TRAIN else split
    inside = (splits == split) | (not split)
    rows = np.flatnonzero(inside & (given != NO_LABEL))
    if not len(rows):
        where = f" in its {split.name.lower()} split" if split else ""
        fix = "data that has some there, or no splits" if split else "class folders or a label file"
        raise InputError(f"{what} has no labelled image{where}: give {fix}")

    merges = chained(merges, source.merges)
    # Merges of classes that the model does not know would pass those off as known.
    known = {merges.get(label, label) for label in classes.labels}
    merges = {old: new for old, new in merges.items() if new in known}
    aliases = sorted({*merges, *merges.values()} - {*classes.labels})
    specs = (*classes.classes, *(ClassSpec(label=label) for label in aliases))
    spelled = classes.model_copy(update={"classes": specs})
    matched = match_labels(source.classes.labels, spelled)[given[rows]]
    if len(unknown := np.unique(given[rows][matched == UNKNOWN_LABEL])):
        raise InputError(
            f"{what} has labels that are not among the model's classes: "
            f"{listed([source.classes.labels[label] for label in unknown])}. The model has "
            f"{listed(classes.labels)}. Relabel those rows or leave them out, or tune with their "
            "classes in --classes"
        )
    left, places = merged_classes(spelled, merges)
    no_class = int((inside & verdicts.classless).sum())
    left_out = LeftOut(
        no_class=no_class,
        unlabelled=inside.sum() - len(rows) - no_class,
        unreadable=((source.unread_splits == split) | (not split)).sum(),
    )
    examples = replace(
        source.take(rows), classes=left, labels=places[matched], answers=Annotations(), skipped={}
    )
    return HeldOut(source, split, rows, examples, places, confirmed[rows], left_out)


def evaluation_rows(spec: JobSpec, training: Examples, roots: Sequence[str] | None) -> HeldOut:
    """The rows that a job's model is measured on."""
    source = open_beside(spec, spec.eval_data, training.group_column, roots)
    return held_out(source, training.classes, training.merges, "--eval")


def validation_examples(spec: JobSpec, training: Examples, roots: Sequence[str]) -> Examples:
    """The rows that choose the epoch to keep: the validation split, or all if there is none."""
    if spec.recipe != "paper":
        raise InputError(
            "--validation chooses among the epochs of the recipe paper, and fast needs none: "
            "leave it out"
        )
    source = open_beside(spec, spec.validation_data, training.group_column, roots)
    split = Split.VALIDATION if source.dataset.splits.any() else Split.NONE
    examples = held_out(source, training.classes, training.merges, "--validation", split).examples
    if examples.classes != training.classes:
        raise InputError("--validation has merged classes that the training data keeps apart")
    return examples


def open_beside(spec: JobSpec, data: str, groups: str, roots: Sequence[str] | None) -> Examples:
    """Data that a job names, read with the training data's options. A folder may do without."""
    origin, plain = origin_of(spec, data), Origin(data=data)
    try:
        return open_grouped(origin, groups, roots)
    except InputError:
        if origin == plain or data == spec.data or not is_folder(data, roots):
            raise
        return open_grouped(plain, groups, roots)


def open_grouped(origin: Origin, groups: str, roots: Sequence[str] | None) -> Examples:
    """As `open_examples`, with the group column `groups` if the data has it."""
    try:
        return open_examples(origin.model_copy(update={"group_column": groups or None}), roots)
    except InputError:
        if not groups:
            raise
        return open_examples(origin.model_copy(update={"group_column": None}), roots)
