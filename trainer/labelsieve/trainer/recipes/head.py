"""The residual head: a shrunk linear discriminant, mixed with the text logits.

The mixing weights are fitted to logits taken out of fold, so they need no clean data, and a
source that does not predict unseen rows gets no weight.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse
from scipy.special import softmax

from labelsieve.domain.evidence import ClassEmbeddings, ModelView
from labelsieve.trainer.data.soft_labels import CELLS_AT_ONCE, Floats, Rows, SoftLabels

FOLDS = 5
SHRINKAGE = 0.3
"""Each variance gains this many times the mean variance, times dimensions / rows."""
_EXPECTED_WEIGHTS = (1.0, 0.5, 1.0, 0.0)
"""Of the `Terms`, before any row has been seen. The discriminant's is for a spread of 1."""
_PULL_TO_EXPECTED = 0.3


class Terms(NamedTuple):
    """The sources of a logit that one model offers, or a weight for each."""

    text: Floats
    """The prompts' logits, less each class's mean over the data set."""
    text_offset: Floats
    """That mean, which is often more the prompt's bias than the class's frequency."""
    discriminant: Floats
    frequency: Floats
    """The log of each class's size."""


def discriminant(scatter: Floats, sums: Floats, sizes: Floats) -> Floats:
    """Weights [classes, dimensions] on centred embeddings, from their moments.

    They are the class means under the inverse of the shared covariance, all made equally long in
    that metric. With their own lengths, large classes would swallow small ones round by round.
    """
    rows, dimensions = sizes.sum() + 1, len(scatter)
    means = sums / (sizes[:, None] + 1)
    within = scatter - (means.T * sizes) @ means
    floor = 1e-5 * np.trace(scatter) + 1e-6  # Keeps the matrix positive in float32.
    within[np.diag_indices(dimensions)] += max(SHRINKAGE * np.trace(within) / rows, floor / 10)
    weights = linalg.cho_solve(linalg.cho_factor(within), means.T).T * (rows + dimensions)
    squares = (weights * means).sum(axis=1)
    lengths = np.sqrt(squares + 0.01 * squares.mean() + 1e-12)
    return weights * (lengths.mean() / lengths[:, None])


class Discriminant:
    """One model's evidence on the class of each row. Of a row that it has not seen, it has none."""

    def __init__(self, view: ModelView, keys: NDArray[np.uint64]) -> None:
        self.prompts = view.prompts
        self._folds = (keys % FOLDS).astype(np.intp)  # Copies of an image share a fold.
        self.mean = view.embeddings.mean(axis=0, dtype=np.float32)
        self.centred = np.zeros((len(keys), len(self.mean)), np.float32)
        self.centred[view.rows] = view.embeddings - self.mean
        self._members = [view.rows[self._folds[view.rows] == fold] for fold in range(FOLDS)]
        parts = (self.centred[rows] for rows in self._members)
        self._scatters = np.stack([part.T @ part for part in parts])

    def learn(self, soft_labels: SoftLabels) -> None:
        """Fit a discriminant without each fold, and one to all rows."""
        tables: list[sparse.csr_array] = [soft_labels.table[rows] for rows in self._members]
        sums = np.stack(
            [t.T @ self.centred[rows] for t, rows in zip(tables, self._members, strict=True)]
        )
        moments = self._scatters, sums, np.stack([table.sum(axis=0) for table in tables])
        self._without = [
            discriminant(*(np.delete(moment, fold, axis=0).sum(axis=0) for moment in moments))
            for fold in range(FOLDS)
        ]
        self._moments = [moment.sum(axis=0) for moment in moments]

    def terms(self, rows: Rows) -> Terms:
        """Each source's logits [rows, classes], none of which has learned from its own row."""
        centred = self.centred[rows]
        text = self.prompts.mean_logits(centred) - self.prompts.bias
        held_out = np.zeros_like(text)
        for fold, weights in enumerate(self._without):
            held = self._folds[rows] == fold
            held_out[held] = centred[held] @ weights.T
        offset, frequency = (np.broadcast_to(bias, text.shape) for bias in self._biases())
        return Terms(text, offset, held_out, frequency)

    def classifier(self, weights: Terms, prompts: ClassEmbeddings) -> ClassEmbeddings:
        """The weighted sum of the sources, with `prompts` as the text, as one linear classifier."""
        head = weights.discriminant * discriminant(*self._moments)
        bias = (weights.text_offset - weights.text) * prompts.mean_logits(self.mean)
        bias += weights.frequency * self._biases()[1] - head @ self.mean
        macro, micro = (
            (weights.text * rows + head / prompts.logit_scale).astype(np.float32)
            for rows in (prompts.macro, prompts.micro)
        )
        return replace(prompts, macro=macro, micro=micro, bias=bias.astype(np.float32))

    def _biases(self) -> tuple[Floats, Floats]:
        return self.prompts.mean_logits(self.mean), np.log(self._moments[2] + 1)


def mixing_sample(rows: Rows, keys: NDArray[np.uint64], classes: int) -> Rows:
    """As many of `rows` as a few weights need, chosen by their images and not by their order."""
    return rows[np.argsort(keys[rows], kind="stable")[: CELLS_AT_ONCE // max(classes, 500)]]


def mixing_weights(terms: Floats, likelihood: Floats) -> Floats:
    """The weights, 0 or more, of the stacked `Terms` that best predict what is known of the rows.

    `likelihood` [rows, classes] is the probability of that knowledge under each true class.
    """
    spreads = terms.std(axis=2).mean(axis=1) + 1e-6
    spreads[3] = 1  # A log of a size is a logit already, and has no spread in balanced data.
    standard = terms / spreads[:, None, None]
    expected = np.array(_EXPECTED_WEIGHTS) * np.where(np.arange(4) < 2, spreads, 1)

    def cost(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        prior = probabilities(np.tensordot(weights.astype(np.float32), standard, 1))
        joint = prior * likelihood
        totals = joint.sum(axis=1, keepdims=True)
        gradient, pull = np.tensordot(standard, prior - joint / totals), weights - expected
        return (
            _PULL_TO_EXPECTED * (pull @ pull) - np.log(totals).sum(dtype=np.float64),
            2 * _PULL_TO_EXPECTED * pull + gradient,
        )

    bounds = [(0, None), (0, None), (0, None), (0, 1)]
    best = optimize.minimize(cost, expected, jac=True, bounds=bounds, options={"maxiter": 20})
    return (best.x / spreads).astype(np.float32)


def probabilities(logits: Floats) -> Floats:
    """The softmax of each row, in which no class is quite impossible."""
    return softmax(np.maximum(logits, logits.max(axis=1, keepdims=True) - 40), axis=1)


def fit_head(
    embeddings: NDArray[np.float16],
    prompts: ClassEmbeddings,
    soft_labels: SoftLabels,
    keys: NDArray[np.uint64],
    *,
    tuned: ClassEmbeddings | None = None,
) -> ClassEmbeddings:
    """One linear classifier: the `prompts`, with a head that has learned the rows' `soft_labels`.

    The rows' `keys` choose their folds. Prompts that were `tuned` on these rows would get too much
    weight, so they take the place of `prompts` only once those have been weighed.
    """
    view = ModelView(prompts, np.arange(len(keys), dtype=np.int32), embeddings)
    fitted = Discriminant(view, keys)
    fitted.learn(soft_labels)
    rows = mixing_sample(view.rows, keys, len(prompts.bias))
    weights = mixing_weights(np.stack(fitted.terms(rows)), soft_labels.dense(rows))
    return fitted.classifier(Terms(*weights), tuned or prompts)
