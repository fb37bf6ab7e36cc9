"""The settings of the quality benchmark: a set, a sample of it, and a kind of noise."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import data
from labelsieve.domain.evidence import Evidence, ModelView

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
STAND_INS = (
    ("caltech", "fine-grained"),
    ("caltech", "cluttered"),
    ("cifar10n", "cluttered"),
    ("eurosat", "nameless"),
    ("caltech", "faint"),
    ("cifar10n", "faint"),
)


@dataclass(frozen=True)
class Setting:
    """A row of the table. `sample` is "all", "16", "long tail", or a kind of `STAND_INS`."""

    name: str
    sample: str
    noise: str
    rate: float

    def __str__(self) -> str:
        return f"{self.name} {self.sample} {self.noise}" + f" {self.rate:.1%}" * (self.rate > 0)

    @property
    def random(self) -> bool:
        """Whether another seed gives other rows or labels."""
        return self.sample != "all" or self.rate > 0


def main_settings() -> Iterator[Setting]:
    """Every set, whole and at 16 images a class (which is all of Caltech), under every noise."""
    for name in data.SETS:
        human = [(column, 0.0) for column in data.HUMAN_COLUMNS if name == "cifar10n"]
        for sample in ("all",) if name == "caltech" else ("all", "16"):
            yield from (Setting(name, sample, *noise) for noise in (*NOISES, *human))
        for noise in (("clean", 0.0), ("symmetric", 0.25), ("pair", 0.25)):
            yield Setting(name, "long tail", *noise)


def stand_in_settings() -> Iterator[Setting]:
    """Harder sets, made by spoiling the embeddings of the real ones."""
    for name, sample in STAND_INS:
        yield from (Setting(name, sample, *noise) for noise in FEW_NOISES)


def draw(
    folder: Path, setting: Setting, seed: int, models: tuple[str, ...]
) -> tuple[Evidence, data.Labels]:
    """A setting's evidence, with every model's view of every row, and the true labels."""
    labelled = _train(folder, setting.name)
    if setting.sample == "long tail":
        labelled = data.long_tail(labelled, 8 if setting.name == "caltech" else 20, seed)
    elif setting.sample != "all":
        labelled = labelled.sample(16 if setting.sample == "16" else 100, seed)
    evidence = labelled.evidence(labelled.truth, models)
    if spoil := _SPOILERS.get(setting.sample):
        views = (
            spoil(view, labelled.truth, np.random.default_rng(seed)) for view in evidence.views
        )
        evidence = replace(evidence, views=tuple(views))
    labels = _noisy(labelled, setting, seed, evidence.views[0].embeddings)
    return replace(evidence, labels=labels), labelled.truth


def _noisy(labelled: data.LabelledSet, setting: Setting, seed: int, points: NDArray) -> data.Labels:
    seed += 1000
    if setting.noise == "symmetric":
        return data.symmetric_noise(labelled.truth, setting.rate, seed)
    if setting.noise == "pair":
        return data.pair_noise(labelled.truth, setting.rate, seed)
    if setting.noise == "look-alike":
        return data.lookalike_noise(labelled.truth, setting.rate, seed, points)
    return labelled.truth if setting.noise == "clean" else labelled.human[setting.noise]


def _fine_grained(view: ModelView, truth: data.Labels, rng: np.random.Generator) -> ModelView:
    """Pull the classes together in families of five, and give a third of them another's name."""
    points, count = view.embeddings.astype(np.float32), len(view.prompts.macro)
    families, misread = rng.permutation(count) // 5, rng.permutation(count)[: count // 3]
    names = np.arange(count)
    names[misread] = np.roll(misread, 1)
    same = families[:, None] == families
    pull = 0.4 * np.eye(count) + 0.6 * same / same.sum(axis=1, keepdims=True)
    means = np.stack([points[truth == c].mean(axis=0) for c in range(count)])
    macro, micro = (data.unit(pull @ t[names]) for t in (view.prompts.macro, view.prompts.micro))
    moved = data.unit(points + (pull @ means - means)[truth]).astype(np.float16)
    return ModelView(replace(view.prompts, macro=macro, micro=micro), view.rows, moved)


def _cluttered(view: ModelView, truth: data.Labels, rng: np.random.Generator) -> ModelView:
    """Blend each image with another of the set, which in one case of nine is the stronger."""
    points, share = view.embeddings.astype(np.float32), rng.beta(4, 8, (len(truth), 1))
    blended = (1 - share) * points + share * points[rng.permutation(len(truth))]
    return replace(view, embeddings=data.unit(blended).astype(np.float16))


def _faint(view: ModelView, truth: data.Labels, rng: np.random.Generator) -> ModelView:
    """Add Gaussian noise with the set's own covariance, so that the classes overlap."""
    points = view.embeddings.astype(np.float32)
    blend = rng.standard_normal((len(points),) * 2, np.float32) / len(points) ** 0.5
    moved = points + blend @ (points - points.mean(axis=0))
    return replace(view, embeddings=data.unit(moved).astype(np.float16))


def _nameless(view: ModelView, truth: data.Labels, rng: np.random.Generator) -> ModelView:
    """Replace the prompts' embeddings with ones that say nothing of the classes."""
    macro = view.prompts.macro
    random = data.unit(macro.mean(axis=0) + 0.2 * data.unit(rng.normal(size=macro.shape)))
    return replace(view, prompts=replace(view.prompts, macro=random, micro=random))


_SPOILERS = {
    "fine-grained": _fine_grained,
    "cluttered": _cluttered,
    "faint": _faint,
    "nameless": _nameless,
}


@functools.cache
def _train(folder: Path, name: str) -> data.LabelledSet:
    return data.load(folder, name).train()
