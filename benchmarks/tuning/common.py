"""What the tuning benchmarks share."""

import argparse
import functools
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.data import MODELS, LabelledSet, load
from labelsieve.domain.evidence import ClassEmbeddings, Evidence, Posterior
from labelsieve.encoders.loading import choose_device, load_clip
from labelsieve.inference.audit import audit
from labelsieve.trainer.data.soft_labels import SoftLabels, classify
from labelsieve.trainer.prompts.text_tower import TextTower
from labelsieve.trainer.recipes import fast
from labelsieve.trainer.recipes.loop import TrainingLoop


def arguments(description: str) -> argparse.ArgumentParser:
    """A parser that takes the data folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder")
    return parser


def train_and_test(data: Path, name: str) -> tuple[LabelledSet, LabelledSet]:
    """A set's two splits. CIFAR-10N has none, so its last quarter is held out."""
    whole = load(data, name)
    if len(whole.test()):
        return whole.train(), whole.test()
    held_out = np.arange(len(whole)) >= len(whole) * 3 // 4
    return whole.take(~held_out), whole.take(held_out)


def described(labelled: LabelledSet, most: int | None = None) -> LabelledSet:
    """The set with the model-written descriptions of its classes, or the first `most` of each."""
    written = tomllib.loads(Path(__file__).with_name("descriptions.toml").read_text())
    specs = tuple(
        spec.model_copy(update={"descriptions": tuple(written[labelled.name][spec.label][:most])})
        for spec in labelled.classes.classes
    )
    return replace(labelled, classes=labelled.classes.model_copy(update={"classes": specs}))


@functools.cache
def text_tower(model: str) -> TextTower:
    """The text tower of a model of `MODELS`, as a job would hold it."""
    towers = load_clip(MODELS[model])
    return TextTower(towers.model, towers.tokenizer, torch.device(choose_device("auto")))


def certain(labels: np.ndarray, classes: int) -> SoftLabels:
    """Labels that are taken at their word."""
    return SoftLabels.of(labels[:, None], np.ones((len(labels), 1), np.float32), classes)


def screened(evidence: Evidence, posterior: Posterior) -> tuple[Evidence, SoftLabels]:
    """The rows that are of some class, and their soft labels."""
    rows = np.flatnonzero(~posterior.classless)
    candidates, weights = posterior.candidates[rows], posterior.probabilities[rows]
    return evidence.take(rows), SoftLabels.of(candidates, weights, len(evidence.classes))


def tuned(
    evidence: Evidence, soft_labels: SoftLabels | None = None, *, model: str, seed: int
) -> ClassEmbeddings:
    """The `fast` recipe on the view of `model`, which comes first.

    Without `soft_labels` it takes Screening's, as a job does.
    """
    if soft_labels is None:
        evidence, soft_labels = screened(evidence, audit(evidence, doubt_answers=True).posterior)
    settings, loop = fast.FastSettings(), TrainingLoop(seed)
    base, tower = evidence.views[0], text_tower(model)
    return fast.tune(evidence, base, soft_labels, tower, settings, loop).classifier


def accuracy(classifier: ClassEmbeddings, test: LabelledSet, model: str) -> float:
    """In percent, on the reference embeddings."""
    return 100 * float((classify(classifier, test.view(model).embeddings)[0] == test.truth).mean())


def print_header(cells: Sequence[str]) -> None:
    """Start a Markdown table."""
    print()
    print_row(cells)
    print_row(["---"] * len(cells))


def print_row(cells: Iterable[str | float]) -> None:
    """One row of a Markdown table."""
    print("|", " | ".join(c if isinstance(c, str) else f"{c:.1f}" for c in cells), "|", flush=True)
