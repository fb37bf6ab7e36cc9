"""A model of whoever gave the labels: how likely each row's label is under each true class."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from labelsieve.inference.arrays import Beliefs, Floats, Indices, softmax

KINDS = 4
"""Kinds of mistake: a slip, a habit, the likeliest other class, and the nearest other class."""

RATE_PRIOR = 10.0
LOOK_SHARPNESS = 4.0


@dataclass(frozen=True)
class Mistakes:
    """How some rows' labels could have come about. Each table is [rows, true classes]."""

    given: Floats
    """1 where the label is right; everywhere, for a row without a label."""
    kinds: Floats
    """The chance of the label under each kind of mistake, times `proneness`: [KINDS, ...]."""
    proneness: Floats
    """The odds of a mistake in each class, relative to the usual odds."""

    def likelihood(self, odds: Floats, hardness: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """The chance of each row's label as a numerator and a denominator, given the odds."""
        wrong = np.tensordot(odds, self.kinds, 1)
        return self.given + hardness * wrong, 1 + hardness * odds.sum() * self.proneness


@dataclass(frozen=True)
class Labeller:
    """Expected counts over the labelled rows of a fit."""

    sizes: Floats
    """The rows of each true class."""
    wrong: csr_array
    """The wrong labels: [given class, true class]."""
    frequency: Floats
    """The smoothed share of each label."""

    @classmethod
    def of(cls, labels: Indices, beliefs: Beliefs) -> Self:
        """Count the mistakes that `beliefs` imply."""
        beliefs, labels, count = beliefs[labels >= 0], labels[labels >= 0], beliefs.count
        rows, ranks = np.nonzero((beliefs.classes != labels[:, None]) & (beliefs.mass > 1e-4))
        cells = labels[rows], beliefs.classes[rows, ranks]
        wrong = csr_array((beliefs.mass[rows, ranks], cells), (count, count))
        frequency = (np.bincount(labels, minlength=count) + 1) / (len(labels) + count)
        return cls(beliefs.totals(), wrong, frequency.astype(np.float32))

    def mistakes(
        self, labels: Indices, mass: Floats, logits: Floats, appearance: Floats
    ) -> Mistakes:
        """The mistakes that could explain `labels`, leaving out each row's own `mass`."""
        labelled, labels = labels[:, None] >= 0, np.maximum(labels, 0)
        other = labels[:, None] != np.arange(len(self.sizes))
        own = mass * other
        lost = np.maximum(self.wrong.sum(axis=0) - own, 0)
        slip = self._slip(labels, own.sum(axis=1, keepdims=True))
        habit = (np.maximum(self.wrong[labels].toarray() - own, 0) + slip / 2) / (lost + 0.5)
        proneness = self._proneness(lost, np.maximum(self.sizes - mass, 0)) * labelled
        kinds = np.stack([slip, habit, look_alike(logits, labels), look_alike(appearance, labels)])
        kinds *= proneness * other
        return Mistakes((~(other & labelled)).astype(np.float32), kinds, proneness)

    def _slip(self, labels: Indices, own: Floats) -> Floats:
        """A slip lands where other mistakes have, whatever the true class."""
        landed = self.wrong.sum(axis=1) + len(self.sizes) * self.frequency
        least = len(self.sizes) * self.frequency[labels, None]
        here = np.maximum(landed[labels, None] - own, least)
        return here / np.maximum(landed.sum() - own - landed, here)

    def _proneness(self, lost: Floats, sizes: Floats) -> Floats:
        rate = self.wrong.sum() / max(self.sizes.sum(), 1)
        kept = np.maximum(sizes - lost, 0)
        worse = (lost + RATE_PRIOR) / (rate * sizes + RATE_PRIOR)
        return worse * ((1 - rate) * sizes + RATE_PRIOR) / (kept + RATE_PRIOR)


def look_alike(scores: Floats, labels: Indices) -> Floats:
    """The chance of each label if a wrong one is drawn by its score, for each true class."""
    rows, best = np.arange(len(scores)), scores.argmax(axis=1)
    pull = softmax(scores * (LOOK_SHARPNESS / (scores.std(axis=1, keepdims=True) + 1e-6)))
    chosen, strongest = pull[rows, labels][:, None], pull[rows, best][:, None]
    pull[rows, best] = 0
    rest = pull.sum(axis=1, keepdims=True)
    rivals = rest + strongest - pull
    rivals[rows, best] = rest[:, 0]
    return np.minimum(chosen / rivals, 1)
