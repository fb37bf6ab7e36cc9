"""The sets whose wrong labels were given by people, and the clean ones."""

import functools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.quality import models, photos
from benchmarks.quality.cases import Setting, with_default_models
from benchmarks.quality.methods import Case
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.inference.audit import audit

JPEG, JPEG_ROWS, JPEG_QUALITY = "CIFAR-10N aggre, JPEG", 1500, 75
MOST_SIGLIP_ROWS = 5000
"""SigLIP 2 is slow, so of a larger set it embeds only the rows that a default scan sends it."""


def named(labels: list[str]) -> ClassList:
    """Classes that have only their labels for names."""
    return ClassList(classes=tuple(ClassSpec(label=label) for label in labels))


@functools.cache
def from_table(folder: Path, name: str) -> Case:
    """The set in `name`/labels.csv. Without a column `truth`, its labels are taken to be right."""
    table = data.read_table(folder / name / "labels.csv")
    images = [(folder / name / row["image"]).read_bytes() for row in table]
    given = [row["label"] for row in table]
    return _case(images, given, [row.get("truth", row["label"]) for row in table])


@functools.cache
def as_jpegs(folder: Path) -> Case:
    """CIFAR-10N's first images, saved as ordinary JPEGs, with the labels `aggre`."""
    table = data.read_table(folder / "cifar10n/labels.csv")[:JPEG_ROWS]
    paths = (folder / "cifar10n" / row["image"] for row in table)
    images = [photos.jpeg(photos.opened(path), JPEG_QUALITY) for path in paths]
    return _case(images, [row["aggre"] for row in table], [row["clean"] for row in table])


def labelme_again(folder: Path, seed: int) -> Case:
    """LabelMe with another draw of one vote for each image."""
    case, votes = from_table(folder, "labelme"), data.read_table(folder / "labelme/votes.csv")
    shuffled = (votes[index] for index in np.random.default_rng(seed).permutation(len(votes)))
    drawn = {vote["image"]: vote["label"] for vote in shuffled}
    labels = [drawn[row["image"]] for row in data.read_table(folder / "labelme/labels.csv")]
    return case.labelled(np.searchsorted(case.evidence.classes.labels, labels))


def corrected(case: Case) -> Case:
    """With the true labels, and without the images of no class."""
    case = case.take(np.flatnonzero(case.truth >= 0))
    return case.labelled(case.truth)


REAL: dict[str, Callable[[Path], Case]] = {
    "LabelMe": partial(from_table, name="labelme"),
    "FER2013": partial(from_table, name="fer2013"),
    "CIFAR-100N": partial(from_table, name="cifar100n"),
    "CIFAR-10 test": partial(from_table, name="cifar10-test"),
    **{
        f"CIFAR-10N {column}": partial(
            with_default_models, setting=Setting("cifar10n", "all", column, 0)
        )
        for column in data.HUMAN_COLUMNS
    },
    JPEG: as_jpegs,
}
MAIN = tuple(REAL)[:4]


def _case(images: list[bytes], given: list[str], truth: list[str]) -> Case:
    labels = sorted(set(given))
    index = {label: place for place, label in enumerate(labels)}
    classes, early = named(labels), (models.CLIP, models.DINO)
    evidence = models.evidence_of(images, classes, np.searchsorted(labels, given), early)
    rows = (
        np.flatnonzero(audit(evidence).needs_verifier) if len(images) > MOST_SIGLIP_ROWS else None
    )
    views = evidence.views[0], models.view(models.SIGLIP, classes, images, rows), evidence.views[1]
    truths = np.array([index.get(label, photos.NO_CLASS) for label in truth])
    return Case(replace(evidence, views=views), truths)
