"""Soft labels, kept as a few candidates a row so that memory does not grow with the classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from labelsieve.domain.evidence import ClassEmbeddings, Posterior

Floats = NDArray[np.float32]
Rows = NDArray[np.integer]

CANDIDATES = 16
CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class SoftLabels:
    """The probability of each row's true class: a sparse [rows, classes] whose rows sum to 1.

    Every row stores the same number of candidates.
    """

    table: sparse.csr_array

    @classmethod
    def of(cls, candidates: Rows, weights: Floats, classes: int) -> Self:
        """From each row's `candidates` and their `weights`, both [rows, k]."""
        weights = np.maximum(weights, 1e-30, dtype=np.float32)
        shares = weights / weights.sum(axis=1, keepdims=True)
        shares[shares < 1e-9] = 0  # Arithmetic on numbers near the smallest float is slow.
        starts = np.arange(len(candidates) + 1) * candidates.shape[1]
        shape = len(candidates), classes
        return cls(sparse.csr_array((shares.ravel(), candidates.flatten(), starts), shape))

    @classmethod
    def from_posterior(cls, posterior: Posterior, classes: int) -> Self:
        """From Screening's posterior. Do not train on a row to which that gives no mass."""
        return cls.of(posterior.candidates, posterior.probabilities, classes)

    @classmethod
    def gather(cls, weights: Callable[[Rows], Floats], rows: int, classes: int) -> Self:
        """From `weights(some rows)`, which gives [some rows, classes]."""
        kept, parts = min(CANDIDATES, classes), []
        for some in chunks(rows, classes):
            table = weights(some)
            best = np.argpartition(table, -kept, axis=1)[:, -kept:]
            parts.append(cls.of(best, np.take_along_axis(table, best, axis=1), classes).table)
        return cls(sparse.vstack(parts, format="csr"))

    def take(self, rows: Rows) -> Self:
        """Those of these rows."""
        return type(self)(self.table[rows])

    def dense(self, rows: Rows) -> Floats:
        """[these rows, classes]."""
        return self.table[rows].toarray()

    def best(self) -> NDArray[np.intp]:
        """Each row's most likely class."""
        shape = self.table.shape[0], -1
        places = self.table.data.reshape(shape).argmax(axis=1, keepdims=True)
        return np.take_along_axis(self.table.indices.reshape(shape), places, axis=1)[:, 0]

    def of_labels(self, labels: Rows) -> Floats:
        """The probability that each row is of the class in `labels`; NaN where that is negative."""
        found = self.table[np.arange(len(labels)), np.maximum(labels, 0)]
        return np.where(labels < 0, np.float32(np.nan), found)


def chunks(rows: int, classes: int) -> Iterator[NDArray[np.intp]]:
    """The row numbers, so few at a time that a [rows, classes] table of them is small."""
    step = max(1, CELLS_AT_ONCE // max(classes, 256))
    return (np.arange(start, min(start + step, rows)) for start in range(0, rows, step))


def classify(
    classifier: ClassEmbeddings, embeddings: NDArray[np.floating]
) -> tuple[NDArray[np.intp], Floats]:
    """Each embedding's most likely class, and its probability."""
    best, confidence = np.zeros(len(embeddings), np.intp), np.zeros(len(embeddings), np.float32)
    for rows in chunks(len(embeddings), len(classifier.bias)):
        logits = classifier.mean_logits(embeddings[rows])
        best[rows] = logits.argmax(axis=1)
        confidence[rows] = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
    return best, confidence
