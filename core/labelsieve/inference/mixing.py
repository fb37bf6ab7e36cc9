"""Mixes the features and the labeller into a posterior, and tunes the mix on the given labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize

from labelsieve.inference.arrays import Floats, Indices, margins, normalise, softmax
from labelsieve.inference.labeller import KINDS, Mistakes

EVALUATIONS = 15
RIGHT_ROWS, WRONG_ROWS = 1.0, 0.2
"""The prior on the odds, as rows with a right label and rows with each kind of mistake."""
ANCHOR_SHARE, CLUTTER = 0.25, 0.15
"""The clearest share of each class, and the share of a classifier's mistakes that reach it."""
TOLL, SLIP_TOLL = 0.015, 0.3
"""What a row pays for each e-fold of look-alike mistakes, and the share of that for slips."""
OVERSHOOT, HARDNESS = 1.6, 4.0
"""For mistakes that follow the image: the most extra sharpness, and extra odds when unclear."""


@dataclass(frozen=True)
class Case:
    """All that is known of some rows. Each table is [rows, classes]."""

    features: Floats
    """[features, rows, classes]."""
    log_prior: Floats
    labels: Indices
    mistakes: Mistakes
    answers: Floats
    """The likelihood of the answers. A fit allows that a few are wrong."""


@dataclass(frozen=True)
class Mix:
    """The few numbers that turn a case into a posterior."""

    weights: Floats
    """The weight of each feature that best predicts the labels."""
    odds: Floats
    """The odds of each kind of mistake."""
    blur: float = 1.0
    """How much sharper the images' own clusters are than the labels make them seem: 1 or more."""
    usual_margin: float = 1.0
    loss: float = 0.0

    @property
    def sharpened(self) -> Floats:
        """The weights that predict the true class."""
        return self.weights * np.float32(self.blur * min(self.blur, OVERSHOOT))

    def posterior(self, logits: Floats, mistakes: Mistakes) -> Floats:
        """P(true class | image, label), from the logits of P(true class | image)."""
        hardness: Floats | float = 1.0
        if self.blur > 1:  # Such labellers err most where the image is unclear.
            lead = margins(logits).max(axis=1, keepdims=True) / self.usual_margin
            hardness = 1 + HARDNESS * min(self.blur - 1, 1) * np.exp(-3 * lead)
        numerator, denominator = mistakes.likelihood(self.odds, hardness)
        return normalise(softmax(logits) * numerator / denominator + 1e-30)


def logits_of(case: Case, weights: Floats) -> Floats:
    """The logits of P(true class | image)."""
    return np.tensordot(weights, case.features, 1) + case.log_prior


@dataclass(frozen=True)
class Anchor:
    """How often labels contradict the images. Wrong labels show among the clearest images of each
    class as well, whereas a classifier's own mistakes hardly do."""

    clear: float
    """The rate among the clearest images."""
    overall: float
    rows: int
    """The number of clearest images."""
    separation: float
    """The mean of the best class's margin over its deviation: about 1 for one cloud of images."""

    @classmethod
    def of(cls, logits: Floats, labels: Indices) -> Self:
        """Measure it on the labelled rows."""
        logits, labels = logits[labels >= 0], labels[labels >= 0]
        if not len(labels):
            return cls(0, 0, 1, 0)
        best, lead = logits.argmax(axis=1), margins(logits).max(axis=1)
        separation = float(lead.mean() / (lead.std() + 1e-9))
        order = np.lexsort((-lead, best))
        sizes = np.bincount(best)
        rank = np.arange(len(best)) - (np.cumsum(sizes) - sizes)[best[order]]
        clear = (best != labels)[order[rank < ANCHOR_SHARE * sizes[best[order]]]]
        return cls(float(clear.mean()), float((best != labels).mean()), len(clear), separation)

    @property
    def contrast(self) -> float:
        """0 where the classes overlap, and 1 where they form clear clusters."""
        return float(np.interp(self.separation, [1.4, 1.8], [0, 1]))

    @property
    def overlap(self) -> float:
        """How far, 0 to 1, overlapping classes could be what contradicts the labels.

        Not where the classes are discernible, and most of their clearest images disagree.
        """
        discernible = np.interp(self.separation, [1.2, 1.35], [0, 1])
        return float(
            (1 - self.contrast) * (1 - discernible * np.interp(self.clear, [0.55, 0.65], [0, 1]))
        )

    def noise(self, clutter: float) -> float:
        """The rate among the clearest, less this share of what the unclear images add."""
        return self.clear - clutter * max(self.overall - self.clear, 0)

    def ceiling(self) -> float:
        """The most noise that the clearest images bear out, as odds."""
        error = np.sqrt(self.clear * (1 - self.clear) / self.rows)
        clutter = CLUTTER * (1.7 - 0.7 * self.contrast)
        rate = min(max(self.noise(clutter) + error, 0) + 0.7 / self.rows, 0.95)
        return float(rate / (1 - rate))


def cluster_sharpness(logits: Floats, mass: Floats) -> float:
    """The factor that would calibrate the logits, from how the images cluster around `mass`.

    A Gaussian log-likelihood ratio has twice its mean for a variance. That gives too little for
    the margin over each row's best rival, and too much for the margin over each class's usual
    rival, so this is their geometric mean.
    """
    lead, total = margins(logits), mass.sum() + 1e-9
    mean = (mass * lead).sum() / total
    by_row = 2 * mean * (total + 1) / ((mass * (lead - mean) ** 2).sum() + mean**2 + 1e-6)

    present = np.unique(mass.argmax(axis=1))
    mass, logits = mass[:, present], logits - logits.mean(axis=1, keepdims=True)
    sizes, typical = mass.sum(axis=0) + 1e-9, mass.T @ logits
    typical[np.arange(len(present)), present] = -np.inf
    lead = logits[:, present] - logits[:, typical.argmax(axis=1)]
    means = (mass * lead).sum(axis=0) / sizes
    variances = ((mass * (lead - means) ** 2).sum(axis=0) + means**2 / 4 + 1e-6) / sizes
    overlap = sizes * np.exp(-(means**2) / (8 * variances + 1.6 * variances.mean()))
    by_class = 2 * (overlap @ means) / (overlap @ variances + 1e-9)
    return float(np.sqrt(max(by_row, 0) * max(by_class, 0)) / (1.05 + 1 / logits.shape[1]))


def tune(case: Case, start: Mix, prior: Floats, anchor: Anchor, counts: Floats) -> Mix:
    """The weights and odds that best predict the labels and answers of a case.

    `prior` holds each weight's mean and deviation, `anchor` bounds the odds, and each row stands
    for `counts` [rows, 1] rows.
    """
    (usual, spread), size = prior, prior.shape[1]
    rows = float(counts[case.labels >= 0].sum())
    # Where classes overlap, a mistake toward a like class is also what the classifier would make.
    # So such mistakes pay a toll, unless slips show that the labels are not clean anyway.
    alike = np.r_[max(1 / (case.features.shape[2] - 1) ** 2, SLIP_TOLL), np.ones(KINDS - 1)]
    toll = TOLL * rows * anchor.overlap / (1 + ((1 - alike) @ start.odds / 0.1) ** 2)
    units = np.r_[1 / (case.features[:, :256].std(axis=2).mean(axis=1) + 0.3), np.ones(KINDS)]

    def objective(scaled: Floats) -> tuple[float, Floats]:
        weights, log_odds = np.split(scaled * units, [size])
        loss, by_weight, by_odds = _surprise(case, weights, np.exp(log_odds), counts)
        penalty, slope = _odds_penalty(log_odds, anchor.ceiling(), rows, toll, alike)
        off = (weights - usual) / spread
        gradient = np.r_[by_weight + off / spread, by_odds + slope]
        return loss + penalty + off @ off / 2, gradient * units

    found = minimize(
        objective,
        np.r_[start.weights, np.log(start.odds)] / units,
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * size + [(-14, 2)] * KINDS,
        options={"maxfun": EVALUATIONS, "ftol": 1e-5},
    )
    weights, log_odds = np.split((found.x * units).astype(np.float32), [size])
    return Mix(weights, np.exp(log_odds), loss=float(found.fun))


def sharpen(mix: Mix, case: Case, mass: Floats, anchor: Anchor) -> Mix:
    """Restore the sharpness that labels hide when their mistakes follow the image.

    `mass` is the belief in each class, and 0 for a row that should not count.
    """
    blur = max(cluster_sharpness(np.tensordot(mix.weights, case.features, 1), mass), 1)
    # Labels that are right on every clear image hide nothing, and a cloud has no sharpness.
    noisy = min((max(anchor.noise(CLUTTER / 2), 0) + 0.5 / anchor.rows) / 0.008, 1)
    blur = 1 + (blur - 1) * noisy * float(np.interp(anchor.contrast, [0.4, 0.8], [0, 1]))
    mix = replace(mix, blur=blur)
    if blur == 1:
        return mix
    lead = margins(logits_of(case, mix.sharpened)).max(axis=1)
    return replace(mix, usual_margin=float(np.average(lead, weights=mass.sum(axis=1))) + 1e-6)


def _surprise(
    case: Case, weights: Floats, odds: Floats, counts: Floats
) -> tuple[float, Floats, Floats]:
    """The negative log-likelihood, and its gradient by the weights and by the log odds."""
    odds = odds.astype(np.float32)
    prior = softmax(logits_of(case, weights.astype(np.float32)))
    numerator, denominator = case.mistakes.likelihood(odds)
    shares = prior * case.answers / denominator
    totals = np.einsum("ij,ij->i", shares, numerator)[:, None] + 1e-30
    shares *= counts / totals
    posterior = shares * numerator
    normalising = (posterior * case.mistakes.proneness / denominator).sum()
    return (
        -float((counts * np.log(totals)).sum(dtype=np.float64)),
        np.tensordot(case.features, prior * counts - posterior, 2),
        odds * (normalising - np.tensordot(case.mistakes.kinds, shares, 2)),
    )


def _odds_penalty(
    log_odds: Floats, ceiling: float, rows: float, toll: float, alike: Floats
) -> tuple[float, Floats]:
    """What the odds cost before any label is seen, and its gradient by the log odds."""
    odds = np.exp(log_odds)
    total, strength = odds.sum(), RIGHT_ROWS + KINDS * WRONG_ROWS
    prior = strength * np.log1p(total) - WRONG_ROWS * log_odds.sum()
    excess, wall = np.log(max(total / ceiling, 1)), 0.3 * rows
    penalty = prior + wall * excess**2 + toll * np.log1p(alike @ odds / 0.02)
    slope = (
        strength / (1 + total) + 2 * wall * excess / total + toll * alike / (0.02 + alike @ odds)
    )
    return float(penalty), odds * slope - WRONG_ROWS
