"""What a source is, and the embedding space that most of them work in."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from labelsieve.domain.evidence import Evidence, ModelId, ModelView
from labelsieve.inference.arrays import Floats, Indices, blocks
from labelsieve.inference.hyperparameters import Hyperparameters
from labelsieve.inference.witnesses import Witnesses


class Space:
    """One model's embeddings as *points*: centred, and of mean squared length 1.

    Rows are counted as in the view. Where it has only some of a label's rows, they stand for the
    rest in the centre, so that a choice of rows favours no class.
    """

    def __init__(self, view: ModelView, witnesses: Witnesses, labels: Indices) -> None:
        self.view, self.groups = view, witnesses.groups[view.rows]
        self.weights, strata = witnesses.weights[view.rows], labels[view.rows] + 1
        seen, whole = np.bincount(strata, self.weights), np.bincount(labels + 1, witnesses.weights)
        shares = self.weights * whole[strata] / np.maximum(seen[strata], 1e-6)
        self.count, self.centre, self.scale = float(self.weights.sum()), np.float32(0), 1.0
        self.centre = sum(shares[run] @ x for run, x in self.parts()) / shares.sum()
        self.centre = self.centre.astype(np.float32)
        weighted = (x * np.sqrt(self.weights[run, None]) for run, x in self.parts())
        scatter = np.asarray(sum((x.T @ x).astype(np.float64) for x in weighted))
        self.scale = float(np.sqrt(np.trace(scatter) / self.count)) + 1e-4
        self.scatter = scatter / self.scale**2

    def points(self, rows: Indices | slice) -> Floats:
        """The points of some rows."""
        points = self.view.embeddings[rows].astype(np.float32)
        points -= self.centre
        points /= self.scale
        return points

    def parts(self) -> Iterator[tuple[slice, Floats]]:
        """Every row's point, a run of rows at a time."""
        return ((run, self.points(run)) for run in blocks(*self.view.embeddings.shape))

    def variances(self, slopes: Floats) -> Floats:
        """The variance over the points of each column of `points @ slopes`."""
        scatter = self.scatter.astype(np.float32)
        return np.maximum(((scatter @ slopes) * slopes).sum(axis=0), 0) / np.float32(self.count)

    def affine(self, slopes: Floats) -> tuple[ModelId, Floats]:
        """`points @ slopes` as a map of embeddings: [dimensions + 1, classes], the bias last."""
        return self.view.model, np.vstack([slopes, -self.centre @ slopes]) / np.float32(self.scale)


class Source(ABC):
    """Gives held-out class scores for the rows that it covers, with a spread of about 1."""

    name: str
    rows: Indices
    """The rows that it covers, ascending."""
    expected: float
    """The weight to expect of it, if it were alone, before any label has been seen."""
    learns = False
    """It learns from the labels, and so cannot tell if a class's images have the right name."""

    @classmethod
    @abstractmethod
    def offered(
        cls, evidence: Evidence, spaces: Sequence[Space], hyper: Hyperparameters
    ) -> list[Self]:
        """The sources of this kind that the evidence allows."""

    def learn(self, targets: csr_array) -> None:  # noqa: B027 (only for those that `learns`)
        """Learn from every row's soft label, [rows, classes]. An empty row has none."""

    @abstractmethod
    def scores(self, run: slice) -> Floats:
        """The scores [rows, classes] of `self.rows[run]`, none learned from the row's own group."""

    def affine(self) -> tuple[ModelId, Floats] | None:
        """For a profile: the scores of new images as `Space.affine`, if it can score any."""
        return None
