"""Estimates the wrong labels left, from the model's doubts and the spot checks on them.

The sum of the doubts is no honest estimate, because a model cannot know how overconfident it is.
So a row's real chance of being wrong is taken to be an unknown curve of its doubt, and the answers
to the questions that were drawn at random weigh the possible curves.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from labelsieve.artifacts.answers import Answer
from labelsieve.review.standing import Standing

LEVEL = 0.95
_DRAWS = 2000
_LOG_ODDS = np.linspace(-12, 6, 37)
"""The doubts at which curves are worked out. Every other is rounded to one of these."""
_STEPS = np.array([0.5, 0.5, 0.2])
_GRID = np.stack(np.meshgrid(*(np.arange(-3, 3.1, step) for step in _STEPS)), -1).reshape(-1, 3)


@dataclass(frozen=True)
class ErrorsLeft:
    """About `errors` rows are still wrong: from `low` to `high`, with the probability `LEVEL`."""

    errors: int
    low: int
    high: int
    checks: int
    """The spot checks that it rests on."""

    def __str__(self) -> str:
        return (
            f"about {self.errors:,} ({LEVEL:.0%} interval {self.low:,} to {self.high:,}; "
            f"spot checks: {self.checks:,})"
        )


def estimate_errors(beliefs: Standing, answers: Sequence[Answer]) -> ErrorsLeft:
    """How many rows' standing labels are wrong, given all the answers so far, oldest first."""
    doubts, wrong, lateness = _spot_checks(answers)
    # Without labels the answers make the model, so an early check tested quite another one.
    weights = lateness**beliefs.unlabelled_share
    curves = real_chances(_GRID)
    fit = np.log(curves) @ _tally(doubts[wrong], weights[wrong])
    fit += np.log1p(-curves) @ _tally(doubts[~wrong], weights[~wrong])
    usual = fit - (_GRID**2).sum(axis=1) / 2
    # For the upper end, many unsuspected errors are as likely as few until the checks say not.
    wary = usual + np.maximum(_GRID[:, 2], 0) ** 2 / 2
    rows, tail = _tally(beliefs.doubt[~beliefs.confirmed]), (1 - LEVEL) / 2
    low, middle = np.quantile(_draw_errors(usual, rows), [tail, 0.5])
    high = np.quantile(_draw_errors(wary, rows), 1 - tail)
    return ErrorsLeft(round(middle), math.floor(low), math.ceil(high), len(doubts))


def _draw_errors(log_belief: NDArray[np.float64], rows: NDArray) -> NDArray[np.int64]:
    """Likely numbers of errors among so many `rows` at each doubt, under a belief on the grid."""
    rng, belief = np.random.default_rng(0), np.exp(log_belief - log_belief.max())
    drawn = rng.choice(_GRID, _DRAWS, p=belief / belief.sum())
    drawn += rng.uniform(-0.5, 0.5, drawn.shape) * _STEPS
    return rng.binomial(rows, real_chances(drawn)).sum(axis=1)


def real_chances(curves: NDArray[np.float64]) -> NDArray[np.float64]:
    """A row's chance of being wrong at each of the doubts: [curves, doubts].

    A curve is three numbers, each standard normal beforehand. They shift and flatten the log-odds,
    and set the share of rows that are wrong without raising any doubt.
    """
    shift = 0.3 + 0.8 * curves[:, 0:1]
    slope = 0.9 * np.exp(0.3 * curves[:, 1:2])
    unsuspected = expit(-7.5 + 2.7 * curves[:, 2:3])
    chances = unsuspected + (1 - unsuspected) * expit(shift + slope * _LOG_ODDS)
    return np.minimum(chances, 1 - 1e-9)


def _spot_checks(answers: Sequence[Answer]) -> tuple[NDArray, NDArray[np.bool_], NDArray]:
    """Each check's doubt, whether it found an error, and how late it came, from 0 to 1."""
    latest = {
        (answer.key, answer.label): (answer.doubt, answer.verdict == "no", place / len(answers))
        for place, answer in enumerate(answers, 1)
        if answer.doubt is not None and answer.verdict != "unsure"
    }
    doubts, wrong, lateness = np.array(list(latest.values())).reshape(-1, 3).T
    return doubts, wrong > 0, lateness


def _tally(doubts: NDArray, weights: NDArray | None = None) -> NDArray:
    edges = expit((_LOG_ODDS[1:] + _LOG_ODDS[:-1]) / 2).astype(doubts.dtype)
    return np.bincount(np.searchsorted(edges, doubts), weights, len(_LOG_ODDS))
