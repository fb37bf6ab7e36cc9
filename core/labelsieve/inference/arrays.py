"""Array helpers, and the sparse table of what is believed of each row."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

CANDIDATES = 5


def normalise(mass: Floats) -> Floats:
    """Each row scaled to sum to 1."""
    return mass / mass.sum(axis=1, keepdims=True)


def softmax(logits: Floats) -> Floats:
    """The softmax of each row. No entry is 0, or so small as to slow float32 arithmetic."""
    return normalise(np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -40)))


def dot_rows(left: Floats, right: Floats) -> Floats:
    """The inner product of each pair of rows, as a column."""
    return np.einsum("ij,ij->i", left, right)[:, None]


def margins(logits: Floats) -> Floats:
    """How far each class is above the best of the others: positive only for a row's best."""
    rows, best = np.arange(len(logits)), logits.argmax(axis=1)
    gaps = logits - logits[rows, best][:, None]
    gaps[rows, best] = -np.inf
    gaps[rows, best] = -gaps.max(axis=1)
    return gaps


def scramble(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser: evenly spread numbers, even from keys that count 1, 2, 3."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def runs(count: int, longest: int) -> list[slice]:
    """`count` rows as consecutive runs of nearly equal length, none over `longest`."""
    edges = np.linspace(0, count, -(-count // longest) + 1).astype(int).tolist()
    return [slice(*pair) for pair in itertools.pairwise(edges)]


@dataclass(frozen=True)
class Beliefs:
    """The likeliest few of `count` classes for each row, best first. Both arrays are [rows, k]."""

    classes: NDArray[np.int32]
    mass: Floats
    count: int

    @classmethod
    def of(cls, probabilities: Floats) -> Self:
        """The largest entries of a dense table [rows, classes]."""
        count = probabilities.shape[1]
        kept = min(CANDIDATES, count)
        best = np.argpartition(probabilities, -kept, axis=1)[:, -kept:]
        mass = np.take_along_axis(probabilities, best, axis=1)
        order = np.argsort(-mass, axis=1, kind="stable")
        best, mass = np.take_along_axis(best, order, 1), np.take_along_axis(mass, order, 1)
        return cls(best.astype(np.int32), mass.astype(np.float32), count)

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """The rows of each part in turn."""
        classes, mass, counts = zip(*((p.classes, p.mass, p.count) for p in parts), strict=True)
        return cls(np.concatenate(classes), np.concatenate(mass), counts[0])

    def __getitem__(self, rows: slice | Indices | Mask) -> Self:
        return type(self)(self.classes[rows], self.mass[rows], self.count)

    def __setitem__(self, rows: Indices, other: Self) -> None:
        self.classes[rows], self.mass[rows] = other.classes, other.mass

    def scaled(self, factors: NDArray[Any]) -> Self:
        """The mass times `factors`, which broadcast against [rows, k]."""
        return type(self)(self.classes, (self.mass * factors).astype(np.float32), self.count)

    def totals(self) -> Floats:
        """The mass of each class."""
        sums = np.bincount(self.classes.ravel(), self.mass.ravel(), self.count)
        return sums.astype(np.float32)

    def dense(self) -> Floats:
        """The table [rows, classes]."""
        table = np.zeros((len(self.mass), self.count), np.float32)
        np.put_along_axis(table, self.classes, self.mass, axis=1)
        return table

    def sparse(self) -> csr_array:
        """The table [rows, classes], for products."""
        rows, kept = self.mass.shape
        starts = np.arange(rows + 1, dtype=np.int32) * kept
        return csr_array((self.mass.flatten(), self.classes.flatten(), starts), (rows, self.count))
