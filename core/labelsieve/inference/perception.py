"""Finds the mistakes that a likelihood cannot: those that people make on unclear images.

There, a person's mistake and the classifier's look alike, and a fit takes both for the
classifier's. On the clearest images only the person errs, so the rate is measured on those, and
carried to the others along the curve that people follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp, softmax

from labelsieve.inference.arrays import Floats, Indices, Mask, lead, ranks_within
from labelsieve.inference.hyperparameters import (
    CLEARER,
    FEW_ROWS,
    LEAST_AGREEMENT,
    MISTAKES,
    RANGE_ABOVE,
    RANGE_BELOW,
    Hyperparameters,
)
from labelsieve.inference.labeller import unclarity
from labelsieve.inference.shortlist import Shortlist

_EVEN = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class Disagreement:
    """How often the labels differ from the class that the image alone suggests."""

    clear: float
    """Among the clearest images of each class."""
    overall: float
    chance: float
    """What it would be if the labels had nothing to do with the images."""
    discord: float | None
    """The sources' own error, as they show it by disagreeing. One model alone cannot."""
    leads: Floats
    """As `Labeller.leads`."""
    unclarity: Floats
    """Of each vote's image. The arrays below also have an entry for each vote."""
    best: Indices
    """The column that the image alone suggests."""
    differs: Mask
    weights: Floats
    clear_weights: Floats

    @classmethod
    def of(
        cls, rows: Shortlist, logits: Floats, weights: Floats, share: float, discord: float | None
    ) -> Self:
        """From the logits of P(true class | image), and each row's weight as a witness."""
        logits, weights = logits[rows.votes.rows], weights[rows.votes.rows]
        best = rows.classes[rows.votes.rows, column := logits[:, :-1].argmax(axis=1)]
        ahead, strata = lead(logits[:, :-1]), np.where(weights > 0, best + 1, 0)
        within = ranks_within(strata, -ahead) < share * np.bincount(strata)[strata]
        least = np.full(rows.count + 1, np.inf)
        np.minimum.at(least, strata[within], ahead[within])
        clear = weights * (ahead > least[strata] - 1e-3)  # Equals go together, in any order.
        differs, leads = best != rows.votes.labels, np.quantile(ahead[weights > 0], _EVEN)
        among, overall = (float(np.average(differs, weights=some)) for some in (clear, weights))
        sizes = [np.bincount(each, weights, rows.count) for each in (best, rows.votes.labels)]
        chance, unclear = 1 - float(np.dot(*sizes) / sizes[0].sum() ** 2), unclarity(logits, leads)
        return cls(among, overall, chance, discord, leads, unclear, column, differs, weights, clear)

    @property
    def blind(self) -> bool:
        """Many labels differ, and either most are wrong or the sources see little.

        Cohen's κ over all images measures both. Its share of κ on the clearest measures the second.
        """
        error = np.sqrt(self.overall * (1 - self.overall) / self.weights.sum())
        overall, clear = (max(self.chance - rate, 0) for rate in (self.overall + error, self.clear))
        return self.overall > LEAST_AGREEMENT and overall**2 <= LEAST_AGREEMENT * self.chance * max(
            clear, overall
        )

    def reach(self, rate: float, allowance: float) -> tuple[float, float]:
        """How far below and above an estimated `rate` of wrong labels the true one may be.

        It leans upward, as a mistake that the sources share with the labeller is not seen.
        """
        count = self.clear_weights.sum() + 2
        clear = (self.clear * (count - 2) + 1) / count
        gap = max(self.overall - self.clear, 2 * np.sqrt(clear * (1 - clear) / count))
        below = RANGE_BELOW * gap
        if self.discord is None:  # Then only the clearest images' mistakes are surely people's.
            below = max(below, rate - self.mistakes(allowance) / count)
        return below, float(np.clip(self.overall - rate, *np.multiply(RANGE_ABOVE, gap)))

    def mistakes(self, allowance: float) -> float:
        """The labeller's mistakes on the clearest images: all but the classifier's own.

        A few more images, at half the overall rate, steady the count of a small set.
        """
        gap, count = max(self.overall - self.clear, 0), self.clear_weights.sum()
        own = allowance * gap * (gap if self.discord is None else self.discord)
        return max(count * (self.clear - own) + FEW_ROWS * self.overall / 2, 0) + 0.05

    def log_odds(self, slope: float, allowance: float) -> float:
        """Of a mistake on the clearest image of all."""
        rate = self.mistakes(allowance) / (self.clear_weights.sum() + FEW_ROWS)
        return float(logit(rate) - slope * np.average(self.unclarity, None, self.clear_weights))

    def explained(self, slope: float, allowance: float) -> float:
        """The share of the disagreement, 0 to 1, that such a labeller would account for."""
        errors = expit(self.log_odds(slope, allowance) + slope * self.unclarity)
        return min(float(np.average(errors, weights=self.weights)) / (self.overall + 1e-6), 1)


def perception(found: Disagreement, kinds: Sequence[Floats], hyper: Hyperparameters) -> float:
    """φ: the probability that the mistakes on the clearer images are a person's.

    There, those rise at about half of their slope. The rivals err as often on every image, either
    at random or by a rule that takes each class for one other. `kinds` are each label's chance as
    a slip, a habit and a look-alike.
    """
    weights = found.weights * (found.unclarity <= CLEARER)
    step = np.rint(found.unclarity * (len(_EVEN) - 1)).astype(int)
    wrong, total = (np.bincount(step, w, len(_EVEN)) for w in (weights * found.differs, weights))
    rises = np.multiply.outer([0, 0, hyper.slope / 2], _EVEN)[:, None]
    curves = np.arange(-10, 3, 0.05)[:, None] + rises
    by_rate = logsumexp(log_expit(curves) @ wrong + log_expit(-curves) @ (total - wrong), axis=1)
    slips, habits, looks = (kind[found.differs, found.best[found.differs]] for kind in kinds)
    # A rule must be this class's rule and give this label, so its habit counts twice.
    kinds_by_labeller = np.array([[slips, habits**power, looks] for power in (1, 2, 1)])
    by_kind = np.log(np.einsum("lk,lkv->lv", MISTAKES, kinds_by_labeller)) @ weights[found.differs]
    enough = -np.expm1(-found.mistakes(hyper.allowance) / FEW_ROWS)
    return float(softmax(by_rate + by_kind)[-1] * enough)


def sharpened(weights: Floats, learns: Mask, blur: float, hyper: Hyperparameters) -> Floats:
    """The weights for the true class, from those for labels that a person has blurred so far."""
    discounted = weights * np.where(learns, 1, 1 - blur * hyper.names_discount)
    return discounted * (1 + blur * hyper.sharpening) * weights.sum() / (discounted.sum() + 1e-9)
