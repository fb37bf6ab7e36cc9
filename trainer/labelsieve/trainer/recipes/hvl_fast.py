"""From yes/no answers to soft labels, by HVL's reasoning on cached embeddings.

As in the paper, a rejected row is spread over the other classes by a hybrid of CLIP's and the
learner's probabilities. Here the learner is a discriminant that is refitted round by round and
read out of fold, the mix is fitted to the answers, and so is the share of answers that are wrong.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from labelsieve.domain.annotations import NO_LABEL
from labelsieve.domain.evidence import Evidence
from labelsieve.progress import Stage, unreported
from labelsieve.trainer.data.soft_labels import Floats, Rows, SoftLabels
from labelsieve.trainer.recipes.head import (
    Discriminant,
    mixing_sample,
    mixing_weights,
    probabilities,
    stacked_terms,
)

ROUNDS = 30
_SETTLED = 0.002
"""The rounds end early once no more than this share of the rows changes class in one."""
_FIRST_TEXT_WEIGHT = 0.3
_TRUSTING, _WARY = 0.001, 0.1
"""The shares of wrong answers that are assumed before one can be fitted."""
_LEAST_SPREAD = 5.0
"""Of the discriminant's logits where the prompts are no use. The few yeses that there are then
would leave it too timid to gather each cluster under one class."""


@dataclass(frozen=True)
class Tally:
    """The answers, counted by the true class that each would be wrong under."""

    yeses: Floats
    """[rows]."""
    votes: sparse.csr_array
    """[rows, classes]: 1 for a yes and −1 for a no."""

    @classmethod
    def of(cls, evidence: Evidence) -> "Tally":
        """Count the answers of `evidence`."""
        answers, shape = evidence.answers, (len(evidence.keys), len(evidence.classes))
        signs = np.where(answers.yes, 1, -1).astype(np.float32)
        yeses = np.bincount(answers.rows[answers.yes], minlength=shape[0]).astype(np.float32)
        return cls(yeses, sparse.csr_array((signs, (answers.rows, answers.labels)), shape))

    def mistakes(self, rows: Rows) -> Floats:
        """How many of a row's answers are wrong if it is of each class: [rows, classes]."""
        return self.yeses[rows, None] - self.votes[rows].toarray()

    def likelihood(self, rows: Rows, error_rate: float) -> Floats:
        """The probability of a row's answers under each class, but for a constant."""
        mistakes = self.mistakes(rows)
        avoidable = mistakes - mistakes.min(axis=1, keepdims=True)
        return np.float32(error_rate / (1 - error_rate)) ** avoidable

    def error_rate(self, rows: Rows, prior: Floats) -> float:
        """The share of wrong answers that best explains those on `rows`, by EM."""
        mistakes, rate = self.mistakes(rows), 0.05
        answers = abs(self.votes[rows]).sum()
        for _ in range(5):
            joint = prior * self.likelihood(rows, rate)
            wrong = ((joint * mistakes).sum(axis=1) / joint.sum(axis=1)).sum()
            rate = min((wrong + 0.1) / (answers + 50), 0.4)
        return float(rate)


def infer(
    evidence: Evidence, screened: SoftLabels | None = None, *, stage: Stage = unreported
) -> SoftLabels:
    """The class of each row. Those that have a label keep their `screened` beliefs."""
    shape = len(evidence.keys), len(evidence.classes)
    tally, labelled = Tally.of(evidence), evidence.labels != NO_LABEL
    if screened and labelled.all():
        return screened
    witnesses = [Discriminant(view, evidence.keys) for view in evidence.views if len(view.rows)]
    sample = mixing_sample(
        np.union1d(evidence.answers.rows, np.flatnonzero(labelled)), evidence.keys, shape[1]
    )

    def known(rows: Rows, table: Floats) -> Floats:
        return np.where(labelled[rows, None], screened.dense(rows), table) if screened else table

    def first_guess(text_weight: float, rows: Rows) -> Floats:
        clip = witnesses[0]
        return probabilities(text_weight * clip.prompts.mean_logits(clip.centred[rows]))

    def from_text(rows: Rows) -> Floats:
        weight, error_rate = (0, _WARY) if nameless else (_FIRST_TEXT_WEIGHT, _TRUSTING)
        return known(rows, first_guess(weight, rows) * tally.likelihood(rows, error_rate))

    def from_hybrid(weights: Floats, error_rate: float, rows: Rows) -> Floats:
        prior = probabilities(np.tensordot(weights, stacked_terms(witnesses, rows), 1))
        return known(rows, prior * tally.likelihood(rows, error_rate))

    nameless = _is_no_better_than_chance(
        first_guess(_FIRST_TEXT_WEIGHT, sample), tally.likelihood(sample, _WARY)
    )
    advance = stage("Weighing the answers", ROUNDS)
    beliefs, error_rate = SoftLabels.gather(from_text, *shape), 0.05
    for _ in range(ROUNDS):
        for witness in witnesses:
            witness.learn(beliefs)
        terms = stacked_terms(witnesses, sample)
        weights = mixing_weights(terms, known(sample, tally.likelihood(sample, error_rate)))
        if nameless:
            weights[2] = max(weights[2], _LEAST_SPREAD / (terms[2].std(axis=1).mean() + 1e-6))
        error_rate = tally.error_rate(sample, probabilities(np.tensordot(weights, terms, 1)))
        before = beliefs.best()
        beliefs = SoftLabels.gather(partial(from_hybrid, weights, error_rate), *shape)
        advance(1)
        if np.mean(beliefs.best() != before) <= _SETTLED:
            break
    return beliefs


def _is_no_better_than_chance(prior: Floats, likelihood: Floats) -> bool:
    """Whether there are many answers, and `prior` predicts them hardly better than even odds."""
    gains = np.log((prior * likelihood).sum(axis=1) / likelihood.mean(axis=1))
    return len(prior) >= 10 * prior.shape[1] and gains.mean() < 0.02
