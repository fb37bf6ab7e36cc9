"""What is not known of the share of wrong labels, and what answers teach about it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from labelsieve.inference.arrays import Floats, Mask

LEVEL = 0.9
"""The probability that the range holds the rate."""
_LEVELS = (np.arange(1000) + 0.5) / 1000
_SLOPES = np.exp(0.5 * ndtri((np.arange(9) + 0.5) / 9))
_SHIFTS = np.linspace(-16, 16, 321)
_BINS = np.linspace(-35, 35, 561)


@dataclass(frozen=True)
class Calibration:
    """A line through the log-odds that a label is wrong."""

    shift: float = 0.0
    slope: float = 1.0

    def wrong(self, log_odds: Floats) -> Floats:
        """The probability that each label is wrong."""
        return expit(self.shift + self.slope * log_odds)

    def after(self, first: Self) -> Self:
        """The one that does what `first` and then this do."""
        return type(self)(self.shift + self.slope * first.shift, self.slope * first.slope)


def calibrate(
    log_odds: Floats, answered: Mask, likelihoods: Floats, below: float, above: float
) -> tuple[Calibration, Floats]:
    """The calibration that the answers suggest, and the range of the unanswered rows' wrong labels.

    `log_odds` are of every label being wrong, before any answer. Their rate may be `below` lower
    or `above` higher, with Student's heavy tails. `likelihoods` [2, answered rows] are those of the
    answers on the `answered` rows, were the label right and were it wrong.
    """
    chances = expit(_SHIFTS[:, None] + _SLOPES[:, None, None] * _BINS)
    every, rest = (_histogram(some) for some in (log_odds, log_odds[~answered]))
    steps = stdtrit(2, _LEVELS) / stdtrit(2, (1 + LEVEL) / 2)
    rates = expit(log_odds).mean() + steps * np.where(steps < 0, below, above)
    totals = chances @ every / len(log_odds)
    shifts = np.array([np.interp(rates, total, _SHIFTS) for total in totals])

    # A thousand answers, spread evenly over the doubts, are enough for two numbers.
    some = np.lexsort((*likelihoods, log_odds[answered]))[:: answered.sum() // 1000 + 1]
    asked, (if_right, if_wrong) = log_odds[answered][some], likelihoods[:, some]
    fit = np.zeros(shifts.shape)  # Each calibration is equally likely beforehand.
    for index, slope in enumerate(_SLOPES):
        wrong = expit(shifts[index, :, None] + slope * asked)
        fit[index] = np.log((1 - wrong) * if_right + wrong * if_wrong).sum(axis=1)
    belief = np.exp(fit - fit.max()) / np.exp(fit - fit.max()).sum()

    by_rate = belief.sum(axis=0)
    tails = (1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2
    quantiles = np.interp(tails, np.cumsum(by_rate) - by_rate / 2, rates)
    slope = float(np.exp(belief.sum(axis=1) @ np.log(_SLOPES)))
    chances = expit(_SHIFTS[:, None] + slope * _BINS)
    low, shift, high = np.interp(quantiles, chances @ every / len(log_odds), _SHIFTS)
    found = Calibration(float(shift), slope) if answered.any() else Calibration()
    return found, np.interp([low, high], _SHIFTS, chances @ rest)


def _histogram(log_odds: Floats) -> Floats:
    edges = (_BINS[1:] + _BINS[:-1]) / 2
    return np.bincount(np.searchsorted(edges, log_odds), minlength=len(_BINS)).astype(np.float64)


def log_odds_of(wrong: Floats) -> Floats:
    """Those of some probabilities, kept finite."""
    return logit(np.clip(wrong, 1e-15, 1 - 1e-15))
