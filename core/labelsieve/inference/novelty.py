"""The log-odds that an image belongs to none of a data set's classes.

Each model gives up to two measures: how far the image is from the nearest class mean, and how
little its best class name stands out. Its *oddness* is the sum of their standard scores, itself
standardised.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from labelsieve.domain.evidence import ModelView
from labelsieve.inference.arrays import Floats, Indices, dot_rows, runs
from labelsieve.inference.neighbours import BLOCK

SLOPE, EVEN_ODDS = 3.0, 3.5
"""The log-odds are `SLOPE * (oddness - EVEN_ODDS)`."""
FEW = 8
"""Groups are held out in this many folds, and this many odd witnesses make a look of a class."""


@dataclass(frozen=True)
class Novelty:
    """What is usual in a data set. Its size depends on the classes, and not on the rows."""

    sums: Mapping[str, Floats]
    """By model name, the weighted sum of each class's embeddings: [classes, dimensions]."""
    witnesses: Floats
    """The weight in each class's sum."""
    line: Floats
    """The oddness for a unit of each measure, and then the intercept."""

    @classmethod
    def fit(
        cls, views: Sequence[ModelView], classes: Indices, weights: Floats, groups: Indices
    ) -> tuple[Self, Floats]:
        """Learn from the views that cover every row, and give each row's held-out log-odds.

        A row stands for its class (none, if negative) with its weight from 0 to 1, and a group
        counts once. A row whose class has less than one other witness cannot be judged, and counts
        as usual.
        """
        seen = {view.model.name: view for view in views if len(view.rows) == len(classes)}
        count, unclassed, classes = classes.max(initial=0) + 1, classes < 0, classes.clip(0)
        cells = np.unique(groups.astype(np.int64) * count + classes, return_inverse=True)[1]
        weights = np.where(unclassed, 0, weights / np.bincount(cells)[cells]).astype(np.float32)
        members = csr_array((weights, (np.arange(len(cells)), classes)), (len(cells), count))
        folds = [np.flatnonzero(groups % FEW == fold) for fold in range(FEW)]
        witnesses, judged, sums, parts = members.sum(axis=0), unclassed.copy(), {}, []
        for name, view in sorted(seen.items()):
            by_fold = [_sums(view.embeddings, members, rows) for rows in folds]
            sums[name], measures = np.sum(by_fold, axis=0), []
            for rows, own in zip(folds, by_fold, strict=True):
                others = witnesses - members[rows].sum(axis=0)
                judged[rows] |= others[classes[rows]] >= 1
                measures.append(_measures(view, rows, sums[name] - own, others))
            parts.append(np.concatenate(measures))
        table = np.c_[*parts, np.ones(len(cells), np.float32)][np.argsort(np.concatenate(folds))]
        line = np.zeros(table.shape[1], np.float32)
        if (known := np.flatnonzero(judged)).size:
            line[:] = _line(table[known, :-1], groups[known])
            widest = _widest_look(table[known] @ line, classes[known], weights[known])
            line /= max(1, widest / 2)  # No look lies more than two deviations out.
        return cls(sums, witnesses, line), SLOPE * (judged * (table @ line) - EVEN_ODDS)

    def log_odds(self, views: Sequence[ModelView]) -> Floats:
        """Those of new images, each by itself. Every model of `sums` must have seen them all."""
        seen = {view.model.name: view for view in views}
        parts = [
            _measures(seen[name], seen[name].rows, sums, self.witnesses)
            for name, sums in sorted(self.sums.items())
        ]
        return SLOPE * (np.hstack(parts) @ self.line[:-1] + self.line[-1] - EVEN_ODDS)

    def tensors(self) -> dict[str, Floats]:
        """The arrays to store."""
        sums = {f"sums.{name}": table for name, table in self.sums.items()}
        return {"witnesses": self.witnesses, "line": self.line, **sums}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats]) -> Self:
        """The inverse of `tensors`."""
        sums = {k.removeprefix("sums."): v for k, v in tensors.items() if k.startswith("sums.")}
        return cls(sums, tensors["witnesses"], tensors["line"])


def with_prior(log_odds: Floats, prior: Floats | None) -> Floats:
    """A `prior` from the image alone counts too, unless such images are usual in this data set."""
    unusual = log_odds > SLOPE * (1 - EVEN_ODDS)
    return log_odds if prior is None else np.where(unusual, np.maximum(log_odds, prior), log_odds)


def _sums(embeddings: Floats, members: csr_array, rows: Indices) -> Floats:
    """The share of these rows in `Novelty.sums`."""
    sums = np.zeros((members.shape[1], embeddings.shape[1]), np.float32)
    for run in runs(len(rows), BLOCK):
        sums += members[rows[run]].T @ embeddings[rows[run]].astype(np.float32)
    return sums


def _measures(view: ModelView, rows: Indices, sums: Floats, witnesses: Floats) -> Floats:
    """The table [rows, measures]. The error of a mean of few is taken off the distance to it."""
    present, prompts = witnesses > 0.01, view.prompts
    means, witnesses = sums[present] / witnesses[present, None], witnesses[present]
    lengths = dot_rows(means, means)[:, 0]
    variance = witnesses @ (1 - lengths) / max(witnesses.sum(), 1)
    offsets = 1 + lengths - variance / np.maximum(witnesses, 1)
    # Within half the spread of the means from one of them, no image is odder than another.
    near = np.var(means, axis=0).sum() / 4 if len(means) else 0
    measures = np.empty((len(rows), 2 if len(prompts.bias) else 1), np.float32)
    for run in runs(len(rows), BLOCK):
        points = view.embeddings[rows[run]].astype(np.float32)
        squares = (offsets - 2 * points @ means.T).min(axis=1, initial=4)
        measures[run, 0] = np.sqrt(squares.clip(near))
        if len(prompts.bias):
            cosines = prompts.mean_logits(points) / prompts.logit_scale
            measures[run, 1] = cosines.mean(axis=1) - cosines.max(axis=1)
    return measures


def _line(measures: Floats, groups: Indices) -> Floats:
    """`Novelty.line`, from medians over the groups. The fewer they are, the wider a spread."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.transpose([np.bincount(groups, column) / sizes for column in measures.T])
    slopes = 1 / np.hypot(_spread(means), 1 / len(means))
    slopes /= max(float(_spread(means @ slopes)), len(slopes) ** 0.5)
    return np.r_[slopes, -np.median(means @ slopes)]


def _spread(values: Floats) -> Floats:
    """The standard deviation of each column, estimated from the median deviation."""
    return 1.48 * np.median(abs(values - np.median(values, axis=0)), axis=0)


def _widest_look(oddness: Floats, classes: Indices, weights: Floats) -> float:
    """The most oddness that half of a class shares, or `FEW` of its witnesses and one in `FEW`.

    Those are a catch-all or another look of the class, so the scale must make room for them.
    """
    order, totals = np.lexsort((-oddness, classes)), np.bincount(classes, weights)
    odder = np.cumsum(weights[order], dtype=float) - (np.cumsum(totals) - totals)[classes[order]]
    enough = np.minimum(np.maximum(FEW, totals / FEW), np.maximum(totals / 2, 2))
    return oddness[order][odder >= enough[classes[order]]].max(initial=0)
