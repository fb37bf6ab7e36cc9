"""Decides which class each group of like images is.

Images and labels alone cannot tell "a quarter of the cats are labelled dog" from "three quarters
of the dogs are labelled cat". The class names can, taken over whole groups, and so can answers.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.special import betaln, expit, logsumexp

from labelsieve.inference.arrays import Floats, Indices, dot_rows
from labelsieve.inference.model import Model, answer_likelihood

LIFTS = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8])[:, None]
"""How far a group may score above the rest on its own name, in standard deviations."""
LIFT_PRIOR = np.log(np.r_[0.25, np.full(8, 0.75 / 8)])
MISREAD = 0.2
KEPT_SHARES = np.linspace(0.225, 0.975, 16)[:, None]
"""The share of right labels that the classes may have in common."""
KEPT_PRIOR = 4 * expit((KEPT_SHARES[:, 0] - 0.5) / 0.04)
LEAST_SUPPORT = 0.08
BLINDNESS = 0.65


@dataclass(frozen=True)
class Doubt:
    """The group taken for class c may, with probability `shares[c]`, be class `rivals[c]`.

    `blindness` is the probability that the groups are not the classes at all, and that the labels
    are simply right.
    """

    rivals: Indices
    shares: Floats
    blindness: float = 0.0

    @classmethod
    def none(cls, count: int) -> Self:
        """No doubt about any of `count` classes."""
        return cls(np.arange(count), np.zeros(count, np.float32))

    def spread(self, posterior: Floats, labels: Indices) -> Floats:
        """A posterior [rows, classes], averaged over these readings."""
        if self.blindness:
            given = labels[:, None] == np.arange(len(self.shares))
            return posterior + np.float32(self.blindness) * (labels[:, None] >= 0) * (
                given - posterior
            )
        if not self.shares.any():
            return posterior
        moved = posterior * self.shares
        return posterior - moved + moved[:, np.argsort(self.rivals)]


class Naming:
    """Scores each way to name a model's groups. A naming is a permutation of the classes."""

    def __init__(self, model: Model) -> None:
        table, self._count = model.table, model.table.classes
        self._same = np.arange(self._count)
        labeller = model.labeller
        sizes = labeller.sizes.astype(np.float64)
        right = np.maximum(sizes - labeller.wrong.sum(axis=0), 0)
        # Labels that agree with faint groups no more than by chance say nothing against them.
        chance, agreed = labeller.frequency @ sizes, right.sum()
        self._blind = agreed - chance < 0.1 * (sizes.sum() - chance) and model.anchor.contrast < 0.5
        counts = coo_array(labeller.wrong.T + eye_array(self._count) * (right + 1e-9))
        kept = (counts.data >= LEAST_SUPPORT * sizes[counts.row]) | (counts.row == counts.col)
        order = np.lexsort((counts.col[kept], counts.row[kept]))
        self._groups, self._names = counts.row[kept][order], counts.col[kept][order]
        self._counts, sizes = counts.data[kept][order], sizes[self._groups]
        self._by_labels = _label_evidence(np.minimum(self._counts, sizes), sizes)
        # Where mistakes are slips, they scatter, and the commonest label is the group's own.
        odds = model.mix(len(model.readers)).odds
        slips = np.interp(odds[0] / odds.sum(), [0.15, 0.3, 1], [0, 0.3, 1])
        vote = slips * np.log(max((self._count - 1) / odds.sum(), 1.5))
        self._by_votes = 0.7 * min(vote, 3) * self._counts
        self._by_names = _name_evidence(model, self._groups, self._names)
        self._by_answers = np.zeros(len(self._groups))
        for block in table.fitted_blocks():
            if (asked := ~block.possible.all(axis=1)).any():
                groups = model.posterior(block, model.readings(block))[0][asked][:, self._groups]
                answers = np.log(answer_likelihood(block)[asked])[:, self._names]
                self._by_answers += (groups * answers).sum(axis=0) / 2

    def best(self) -> Indices:
        """The likeliest naming."""
        best = max(self._candidates(), key=self._score)
        for rival in self._candidates():
            for moved in _cycles(best, rival):
                best = max(best, np.where(moved, rival, best), key=self._score)
        return best

    def doubt(self) -> Doubt:
        """Where another naming than the present one is too likely to dismiss."""
        doubt = Doubt.none(self._count)
        if self._blind:
            return replace(doubt, blindness=BLINDNESS)
        present = self._score(self._same), self._score(self._same, trust=0)
        for rival in self._candidates():
            cycles = _cycles(self._same, rival)
            for moved in [*cycles, rival != self._same] if len(cycles) > 1 else cycles:
                other = np.where(moved, rival, self._same)
                share = expit(self._score(other) - present[0])
                if self._score(other, trust=0) > present[1] + 0.4:
                    share = max(share, 0.25)  # Only faith in the majority holds against it.
                if share > 0.1 and not doubt.shares[moved].any():
                    doubt.rivals[moved], doubt.shares[moved] = rival[moved], min(share, 0.5)
        return doubt

    def evenness(self, naming: Indices) -> float:
        """The log-probability that the groups have such like shares of right labels."""
        cells = np.flatnonzero(naming[self._groups] == self._names)
        return float(logsumexp(self._by_labels[:, cells].sum(axis=1)))

    def _candidates(self) -> list[Indices]:
        votes, names = (
            np.log(self._counts + 0.1),
            self._by_names[4] + self._by_answers + self._by_votes,
        )
        gains = [names + self._by_labels[share] for share in (1, 5, 9)]
        gains += [votes, votes - 9 * (self._groups == self._names)]
        cells, shape = (self._groups, self._names), (self._count, self._count)
        # The matching wants positive costs, and only whole numbers are sure to let it finish.
        costs = [csr_array((np.round(100 * (g.max() - g)) + 1, cells), shape) for g in gains]
        return [self._same, *(min_weight_full_bipartite_matching(cost)[1] for cost in costs)]

    def _score(self, naming: Indices, trust: float = 1) -> float:
        """The log-probability of a naming, but for a constant. `trust` favours the majority."""
        cells = np.flatnonzero(naming[self._groups] == self._names)
        names = logsumexp(self._by_names[:, cells].sum(axis=1) + LIFT_PRIOR)
        labels = logsumexp(self._by_labels[:, cells].sum(axis=1) + trust * KEPT_PRIOR)
        return float(names + labels + (self._by_answers + self._by_votes)[cells].sum())


def _label_evidence(counts: Floats, sizes: Floats) -> Floats:
    """The beta-binomial log-chance that so many of a group's labels are right: [shares, cells]."""
    right, wrong = 30 * KEPT_SHARES, 30 * (1 - KEPT_SHARES)
    chance = betaln(counts + right, sizes - counts + wrong) - betaln(right, wrong)
    return chance - betaln(counts + 1, sizes - counts + 1)


def _name_evidence(model: Model, groups: Indices, names: Indices) -> Floats:
    """The log-likelihood ratio that a name is its group's own: [lifts, cells]."""
    affinities = np.zeros(len(groups))
    for reader in model.readers:
        means, prompts = reader.moments.means, reader.names.weights
        means = means - means.mean(axis=0)
        spread = np.sqrt(max(((means @ (prompts.T @ prompts)) * means).sum(), 0)) / len(means)
        affinities += dot_rows(means[groups], prompts[names])[:, 0] / (spread + 1e-9)
    affinities /= len(model.readers) ** 0.75  # Two models' errors are partly shared.
    return np.logaddexp(np.log1p(-MISREAD) + LIFTS * affinities - LIFTS**2 / 2, np.log(MISREAD))


def _cycles(naming: Indices, rival: Indices) -> list[np.ndarray]:
    """Masks of the sets of groups that can each go over from `naming` to `rival` on their own."""
    count = len(naming)
    links = csr_array((np.ones(count), (naming, rival)), (count, count))
    parts = connected_components(links, directed=False)[1][naming]
    return [parts == part for part in np.unique(parts[naming != rival])]
