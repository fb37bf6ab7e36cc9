"""A model's embedding space as a data set fills it. Nothing here depends on a label."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from labelsieve.inference.arrays import Floats, Indices, runs

RIDGES = (0.1, 3.0)
"""What is added to the scatter of the points: one sharp discriminant, and one broad."""


@dataclass(frozen=True)
class Sight:
    """What one model saw of a block of rows."""

    rows: Indices
    """Positions in the block."""
    points: Floats
    leverage: Floats
    """The squared whitened length of each point, for each ridge: [ridges, rows, 1]."""
    reach: Floats
    """How strongly each point moves the scores of all the others: [ridges, rows, 1]."""


@dataclass(frozen=True)
class Space:
    """Centres embeddings, and scales them to *points* whose mean squared length is 1."""

    centre: Floats
    scale: float
    axes: Floats
    """The principal axes of the points, as columns, the widest last."""
    scatter: Floats
    """The sum of squares along each axis."""
    count: int

    @classmethod
    def of(cls, embeddings: Floats, rows: Indices) -> Self:
        """The space that these rows of `embeddings` fill."""
        width, parts = embeddings.shape[1], [rows[run] for run in runs(len(rows), 8192)]
        total, products = np.zeros(width), np.zeros((width, width))
        for part in parts:
            total += embeddings[part].astype(np.float32).sum(axis=0, dtype=np.float64)
        centre = (total / max(len(rows), 1)).astype(np.float32)
        for part in parts:
            centred = embeddings[part].astype(np.float32) - centre
            products += centred.T @ centred
        variance = np.trace(products) / max(len(rows), 1)
        variance = variance if variance > 1e-8 else 1.0
        scatter, axes = np.linalg.eigh((products / variance).astype(np.float32))
        return cls(centre, float(variance**0.5), axes, np.maximum(scatter, 0), len(rows))

    def points(self, embeddings: Floats) -> Floats:
        """The points of these embeddings."""
        points = embeddings.astype(np.float32)
        points -= self.centre
        points /= self.scale
        return points

    def spreads(self, ridge: float) -> Floats:
        """The scatter along each axis, with the ridge, and a floor that float32 can resolve."""
        return self.scatter + ridge + 1e-5 * self.scatter[-1]

    def observations(self, ridge: float) -> float:
        """The number of rows that the scatter stands for, counting the ridge's share."""
        return self.count + ridge * len(self.scatter)

    def sight(self, rows: Indices, embeddings: Floats) -> Sight:
        """The sight of these embeddings, which are of `rows` of some block."""
        points = self.points(embeddings)
        inverses = np.stack([1 / self.spreads(ridge) for ridge in RIDGES])
        squares = np.square(points @ self.axes).T
        leverage, squared = inverses @ squares, (self.scatter * inverses**2) @ squares
        reach = np.sqrt(np.maximum(squared - leverage**2, 0)) / np.maximum(1 - leverage, 0.02)
        return Sight(rows, points, leverage[..., None], reach[..., None])
