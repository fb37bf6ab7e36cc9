"""Ridge regression from one model's embeddings to the labels, with each group left out exactly."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from labelsieve.domain.evidence import Evidence, ModelId
from labelsieve.inference.arrays import Floats, blocks
from labelsieve.inference.hyperparameters import Hyperparameters
from labelsieve.inference.sources.base import Source, Space


class Ridge(Source):
    """One regression a class, each against all the others, so a class need not have one look."""

    learns = True
    expected = 3.0

    def __init__(self, space: Space, hyper: Hyperparameters) -> None:
        self.name, self.rows = f"ridge on {space.view.model.name}", space.view.rows
        self._space, self._equalising = space, hyper.equalising
        penalised = space.scatter + hyper.ridge * np.eye(len(space.scatter))
        self._inverse = np.linalg.inv(penalised).astype(np.float32)

    @classmethod
    def offered(
        cls, evidence: Evidence, spaces: Sequence[Space], hyper: Hyperparameters
    ) -> list[Self]:
        # A model that saw only some rows saw the doubtful ones, whose labels would mislead it.
        return [cls(space, hyper) for space in spaces if len(space.groups) == len(evidence.labels)]

    def learn(self, targets: csr_array) -> None:
        space, self._targets = self._space, targets[self.rows]
        weighted, self._mass = self._targets * space.weights[:, None], self._targets.sum(axis=1)
        weighted, self._mean = weighted.tocsr(), weighted.sum(axis=0) / (weighted.sum() + 1e-6)
        sums = np.asarray(sum(weighted[run].T @ points for run, points in space.parts()))
        slopes = self._inverse @ (sums - np.outer(self._mean, sums.sum(axis=0))).T
        self._scales = equalising_scales(space.variances(slopes), self._equalising)
        self._slopes = (slopes * self._scales).astype(np.float32)

    def scores(self, run: slice) -> Floats:
        pull = self._influence[run]
        mates = np.unique(pull.indices)
        points = self._space.points(run) + pull[:, mates] @ self._space.points(mates)
        # The last column puts back the mean that `learn` took off the targets.
        slopes = np.vstack([self._slopes, self._mean * self._scales], dtype=np.float32)
        scores = np.column_stack([points, pull @ self._mass]) @ slopes
        own = (pull @ self._targets).tocoo()
        scores[own.row, own.col] -= own.data * self._scales[own.col]
        return scores

    def affine(self) -> tuple[ModelId, Floats]:
        return self._space.affine(self._slopes)

    @cached_property
    def _influence(self) -> csr_array:
        """G, such that `fitted - G @ residuals` are the scores without each row's group.

        By Woodbury's identity, a group's block of G is H (I - H)⁻¹, for its block H of the hat
        matrix. The groups that have equally many fitted rows are solved together.
        """
        space, fitted = self._space, np.flatnonzero(self._space.weights)
        fitted = fitted[np.argsort(space.groups[fitted], kind="stable")]
        starts = np.searchsorted(space.groups[fitted], space.groups)
        sizes = np.searchsorted(space.groups[fitted], space.groups, "right") - starts
        entries = []
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            alike = alike[np.argsort(starts[alike], kind="stable")]
            for rows in (alike[run] for run in blocks(len(alike), size * len(self._inverse))):
                firsts, group = np.unique(starts[rows], return_inverse=True)
                mates = fitted[firsts[:, None] + np.arange(size)]
                points, weights = space.points(mates), space.weights[mates][:, None]
                white = (points.reshape(mates.size, -1) @ self._inverse).reshape(points.shape)
                inner = (points @ white.mT + 1 / (space.count + 1)) * weights
                outer = space.points(rows)[:, None] @ white[group].mT + 1 / (space.count + 1)
                pull = (outer * weights[group]) @ np.linalg.inv(np.eye(size) - inner)[group]
                entries.append((pull.ravel(), rows.repeat(size), mates[group].ravel()))
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        return csr_array((values.astype(np.float32), tuple(places)), (len(sizes),) * 2)


def equalising_scales(variances: Floats, equalising: float) -> Floats:
    """Factors that give the classes' scores like spreads, of 1 on average.

    A label that people use too seldom has faint scores, however plain its class is.
    """
    spreads = np.sqrt(variances) + 1e-4
    scales = (spreads + spreads.mean() / 10) ** -equalising
    return scales / (np.sqrt(np.mean((scales * spreads) ** 2)))
