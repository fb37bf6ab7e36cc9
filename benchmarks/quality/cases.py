"""The settings of planted noise: a set, a sample of it, and a kind of noise."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.quality import models
from benchmarks.quality.methods import Case
from labelsieve.domain.evidence import ModelView

RATES = (0.125, 0.25, 0.375, 0.5, 0.625, 0.75)
NOISES = (
    ("clean", 0.0),
    *(("symmetric", rate) for rate in RATES),
    *(("pair", rate) for rate in RATES),
    *(("look-alike", rate) for rate in RATES[:3]),
)
FEW_NOISES = (
    ("clean", 0.0),
    *((kind, rate) for kind in ("symmetric", "pair") for rate in (0.125, 0.375, 0.75)),
    ("look-alike", 0.25),
)


@dataclass(frozen=True)
class Setting:
    """A row of the table. `sample` is "all", "long tail", or the images a class."""

    name: str
    sample: str
    noise: str
    rate: float

    def __str__(self) -> str:
        return f"{self.name} {self.sample} {self.noise}" + f" {self.rate:.1%}" * (self.rate > 0)


def main_settings() -> Iterator[Setting]:
    """Every set, whole and at 16 images a class (which is all of Caltech).

    The two on which cleanlab is slowest get fewer kinds of noise.
    """
    for name in data.SETS:
        for sample in ("all",) if name == "caltech" else ("all", "16"):
            noises = FEW_NOISES if sample == "all" and name in ("cifar10n", "caltech") else NOISES
            yield from (Setting(name, sample, *noise) for noise in noises)
        for noise in (("clean", 0.0), ("symmetric", 0.25), ("pair", 0.25)):
            yield Setting(name, "long tail", *noise)


def draw(folder: Path, setting: Setting, seed: int, names: tuple[str, ...]) -> Case:
    """A setting with the reference embeddings of these `data.MODELS`."""
    labelled = _sample(folder, setting, seed)
    labels = _noisy(labelled, setting, seed + 1000)
    return Case(labelled.evidence(labels, names), labelled.truth)


def with_default_models(folder: Path, setting: Setting, seed: int = 0) -> Case:
    """A setting with the reference embeddings of CLIP and SigLIP 2, and the product's of DINOv2."""
    evidence, truth = draw(folder, setting, seed, ("vit-b-32", "siglip2"))
    rows = np.flatnonzero(
        np.isin(_train(folder, setting.name).ids, _sample(folder, setting, seed).ids)
    )
    views = (*evidence.views, _dino(folder, setting.name).take(rows))
    return Case(replace(evidence, views=views), truth)


def _sample(folder: Path, setting: Setting, seed: int) -> data.LabelledSet:
    labelled = _train(folder, setting.name)
    if setting.sample == "long tail":
        return data.long_tail(labelled, 8 if setting.name == "caltech" else 20, seed)
    return labelled if setting.sample == "all" else labelled.sample(int(setting.sample), seed)


def _noisy(labelled: data.LabelledSet, setting: Setting, seed: int) -> data.Labels:
    if setting.noise == "symmetric":
        return data.symmetric_noise(labelled.truth, setting.rate, seed)
    if setting.noise == "pair":
        return data.pair_noise(labelled.truth, setting.rate, seed)
    if setting.noise == "look-alike":
        points = labelled.view("vit-b-32").embeddings
        return data.lookalike_noise(labelled.truth, setting.rate, seed, points)
    return labelled.truth if setting.noise == "clean" else labelled.human[setting.noise]


@functools.cache
def _dino(folder: Path, name: str) -> ModelView:
    labelled = _train(folder, name)
    images = [(labelled.folder / image).read_bytes() for image in labelled.ids]
    return models.view(models.DINO, labelled.classes, images)


@functools.cache
def _train(folder: Path, name: str) -> data.LabelledSet:
    return data.load(folder, name).train()
