"""Finds the sources' weights that best predict the annotations."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from labelsieve.inference.arrays import Floats, softmax
from labelsieve.inference.labeller import Labeller, label_likelihood
from labelsieve.inference.shortlist import Shortlist

_FOR, _AGAINST = np.array([[1, 0.2], [1, 20]])
"""The Beta priors of the share of habits, and of the share of wrong answers."""


def fit_weights(
    rows: Shortlist, labeller: Labeller, own: Floats, worth: Floats, expected: Floats
) -> tuple[Floats, float, float]:
    """The likeliest weights, share of habits and share of wrong answers, at the labeller's rate.

    Each row counts for its `worth`. Beforehand, a weight is standard normal about its `expected`.
    """
    counts, error, given = labeller.counts, expit(labeller.log_odds), rows.given
    habits = counts.habits(rows, own, slips := counts.slips(rows, own))
    scores, log_prior = rows.scores.astype(np.float64), counts.log_prior(rows, own)
    answered, size = worth @ ~rows.allowed.all(axis=1), float(worth.sum()) / 10 + 1

    def cost(values: Floats) -> tuple[float, Floats]:
        weights, (habit, answer_error) = values[:-2], expit(values[-2:])
        mistakes = slips + habit * (habits - slips)
        prior = softmax(np.tensordot(weights, scores, 1) + log_prior)
        joint = prior * rows.product(label_likelihood(given, error, mistakes))
        totals = (joint := joint * rows.answers(answer_error)).sum(axis=1)
        posterior, off = joint * (worth / totals)[:, None], weights - expected
        wrong = posterior[rows.votes.rows] * (1 - given)
        gain = worth @ np.log(totals) + answered * np.log1p(-answer_error) - off @ off / 2
        gain += log_expit(values[-2:]) @ _FOR + log_expit(-values[-2:]) @ _AGAINST
        by_weight = np.tensordot(scores, posterior - prior * worth[:, None], 2) - off
        by_share = _FOR - (_FOR + _AGAINST) * (habit, answer_error)
        by_share[0] += (wrong * (habits - slips) / mistakes).sum() * habit * (1 - habit)
        by_share[1] += posterior[~rows.allowed].sum() - answered * answer_error
        return -gain / size, -np.r_[by_weight, by_share] / size

    bounds = [(0, None)] * len(expected) + [(-6, 6), (-9, -1)]
    start, options = np.r_[expected, 0, -4], {"ftol": 1e-9, "maxfun": 80}
    found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return found[:-2], float(expit(found[-2])), float(expit(found[-1]))
