"""A fitted model boiled down to linear classifiers, which score new rows one by one."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.inference.arrays import Floats, Indices
from labelsieve.inference.labeller import Labeller
from labelsieve.inference.mixing import Mix
from labelsieve.inference.model import Model
from labelsieve.inference.naming import Doubt
from labelsieve.inference.table import Block

Tensors = dict[str, NDArray]
ASSUMED_ODDS = (0.08, 1e-6, 0.02, 1e-6)


@dataclass(frozen=True)
class Profile:
    """Each affine map is [dimensions + 1, classes], with the bias in its last row."""

    logits: list[list[Floats]]
    """For rows that one model saw, then two: the map of each model."""
    appearance: list[Floats]
    mixes: list[Mix]
    labeller: Labeller
    doubt: Doubt

    @classmethod
    def of(cls, model: Model, doubt: Doubt) -> Self:
        """A model is affine for rows outside its fit, so the axes and the origin reveal it."""
        maps, appearance = zip(*(_affine(model, v) for v in range(len(model.readers))), strict=True)
        mixes, logits = [model.mix(views + 1) for views in range(len(maps))], []
        for views, mix in enumerate(mixes, 1):
            weights = mix.sharpened.reshape(views, -1)
            logits.append([np.tensordot(weights[view], maps[view], 1) for view in range(views)])
            logits[-1][0][-1] += model.log_prior(np.zeros(1, np.float32))
        return cls(logits, list(appearance), mixes, model.labeller, doubt)

    @classmethod
    def assumed(cls, models: Sequence[ClassEmbeddings]) -> Self:
        """The class embeddings as they are, with about one label in eleven taken to be wrong."""
        maps = [np.vstack([(m.macro + m.micro).T * (m.logit_scale / 2), m.bias]) for m in models]
        logits = [[each / views for each in maps[:views]] for views in range(1, len(maps) + 1)]
        count = len(models[0].macro)
        labeller = Labeller(
            np.zeros(count, np.float32),
            csr_array((count, count), dtype=np.float32),
            np.full(count, 1 / count, np.float32),
        )
        mix = Mix(np.ones(1, np.float32), np.array(ASSUMED_ODDS, np.float32))
        return cls(logits, maps, [mix] * len(maps), labeller, Doubt.none(count))

    def posterior(self, labels: Indices, seen: Sequence[tuple[Indices, Floats]]) -> Floats:
        """P(true class | image, label), from each model's rows and their embeddings."""
        posterior = np.empty((len(labels), len(self.labeller.sizes)), np.float32)
        seen = seen[: len(self.mixes)]
        for views, (rows, _) in enumerate(seen, 1):
            rows = np.setdiff1d(rows, seen[views][0]) if views < len(seen) else rows
            inputs = [e[np.searchsorted(r, rows)].astype(np.float32) for r, e in seen[:views]]
            logits = _apply(self.logits[views - 1], inputs)
            appearance = _apply(self.appearance[:views], inputs)
            mistakes = self.labeller.mistakes(
                labels[rows], np.zeros_like(logits), logits, appearance
            )
            posterior[rows] = self.mixes[views - 1].posterior(logits, mistakes)
        return self.doubt.spread(posterior, labels)

    def tensors(self) -> Tensors:
        """The profile as the tensors of a bundle."""
        wrong = self.labeller.wrong.tocoo()
        tensors = {
            "sizes": self.labeller.sizes,
            "frequency": self.labeller.frequency,
            "wrong": wrong.data,
            "wrong.cells": np.stack(wrong.coords),
            "doubt.rivals": self.doubt.rivals,
            "doubt.shares": self.doubt.shares,
            "doubt.blindness": np.array([self.doubt.blindness], np.float32),
        }
        for index, mix in enumerate(self.mixes):
            tensors[f"mix.{index}"] = np.r_[mix.blur, mix.usual_margin, mix.odds].astype(np.float32)
            tensors[f"appearance.{index}"] = self.appearance[index]
            tensors |= {f"logits.{index}.{v}": each for v, each in enumerate(self.logits[index])}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors, models: int) -> Self:
        """The profile of this many models whose `tensors` these are."""
        count = len(tensors["sizes"])
        wrong = csr_array((tensors["wrong"], tuple(tensors["wrong.cells"])), (count, count))
        numbers = [tensors[f"mix.{index}"] for index in range(models)]
        return cls(
            [[tensors[f"logits.{i}.{view}"] for view in range(i + 1)] for i in range(models)],
            [tensors[f"appearance.{index}"] for index in range(models)],
            [Mix(np.ones(1), each[2:], float(each[0]), float(each[1])) for each in numbers],
            Labeller(tensors["sizes"], wrong, tensors["frequency"]),
            Doubt(
                tensors["doubt.rivals"], tensors["doubt.shares"], tensors["doubt.blindness"].item()
            ),
        )


def _apply(maps: Sequence[Floats], inputs: Sequence[Floats]) -> Floats:
    """The sum of each model's map of its embeddings."""
    terms = (x @ each[:-1] + each[-1] for x, each in zip(inputs, maps, strict=True))
    return functools.reduce(np.add, terms)


def _affine(model: Model, view: int) -> tuple[Floats, Floats]:
    """One model's features [features, ...] and its appearance, as affine maps of an embedding."""
    space = model.readers[view].space
    width = len(space.centre)
    rows = np.arange(width + 1)
    sight = space.sight(rows, space.centre + space.scale * np.eye(width + 1, width))
    nobody = np.full(width + 1, -1)
    block = Block(slice(0), nobody, np.empty(0, np.bool_), nobody, (sight,) * (view + 1))
    maps = []
    for values in model.view_features(view, block):
        slopes = (values[..., :-1, :] - values[..., -1:, :]) / np.float32(space.scale)
        origin = values[..., -1:, :] - space.centre[None] @ slopes
        maps.append(np.concatenate([slopes, origin], axis=-2))
    return maps[0], maps[1]
