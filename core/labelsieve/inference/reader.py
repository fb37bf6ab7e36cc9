"""What one model's embeddings say of each row's class, with the row itself left out of the fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import qr, solve_triangular

from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.inference.arrays import Beliefs, Floats, Indices, dot_rows
from labelsieve.inference.space import RIDGES, Sight, Space

FEATURES = 4
NAMES, TRUSTED_NAMES, SHARP, BROAD = range(FEATURES)

ECHO = 8.0
"""The whole echo of a label, as a multiple of its first-order estimate."""
LARGEST_GRAM = 4096


@dataclass(frozen=True)
class Moments:
    """The mass [classes] and the sum of points [classes, dimensions] of each class."""

    sizes: Floats
    sums: Floats

    @classmethod
    def of(cls, points: Iterable[tuple[Indices, Floats]], beliefs: Beliefs, width: int) -> Self:
        """The moments of rows of `beliefs` and their points."""
        sums = np.zeros((beliefs.count, width), np.float32)
        sizes = np.zeros(beliefs.count, np.float32)
        for rows, part in points:
            sums += beliefs[rows].sparse().T @ part
            sizes += beliefs[rows].totals()
        return cls(sizes, sums)

    @cached_property
    def means(self) -> Floats:
        """The class means, shrunk toward the centre by the weight of one row."""
        return self.sums / (self.sizes[:, None] + 1)

    def appearance(self, points: Floats, mass: Floats) -> Floats:
        """How much nearer each point is to each mean than to the centre, without its own `mass`."""
        gain = 2 * points @ self.means.T - dot_rows(self.means, self.means).T
        growth = (self.sizes + 1) / (np.maximum(self.sizes - mass, 0) + 1)
        return gain - (growth**2 - 1) * (dot_rows(points, points) - gain)


class Discriminant:
    """A linear discriminant: class means under one covariance, shrunk by `RIDGES[level]`.

    The scatter within classes is the scatter of all the points, which `Space` has inverted once,
    less that of the means. So Woodbury's identity refits it in the span of the means.

    With an `evenness` of 1 the means count as equally far from the centre, and only their
    directions matter. That suits classes of like size, and stops one from swallowing another.
    """

    def __init__(self, space: Space, moments: Moments, level: int, evenness: float) -> None:
        self._evenness = evenness
        self._level, self._sizes, self._means = level, moments.sizes, moments.means
        self.observations = space.observations(RIDGES[level])
        spreads = space.spreads(RIDGES[level])
        white = (self._means @ space.axes) / np.sqrt(spreads)
        between = (white * np.sqrt(self._sizes[:, None] + 1)).astype(np.float64)
        if len(between) > between.shape[1]:
            between = qr(between, mode="r")[0][: between.shape[1]]
        root = np.linalg.cholesky(1.001 * np.eye(len(between)) - between @ between.T)
        extra = solve_triangular(root, between, lower=True).T.astype(np.float32)
        self._extra = space.axes @ (extra / np.sqrt(spreads)[:, None])
        self._weights = space.axes @ ((white + (white @ extra) @ extra.T) / np.sqrt(spreads)).T
        self._lengths = dot_rows(self._means, self._weights.T).T
        self._gram = self._means @ self._weights if len(white) <= LARGEST_GRAM else None
        leverage = float((space.scatter / spreads).sum()) / (space.count + 1)
        self._typical_distance = leverage / (1 - leverage)

    def scores(self, sight: Sight, own: Beliefs, mass: Floats, removed: Floats) -> Floats:
        """Log-likelihoods [rows, classes] against the centre, without each row's `own` share.

        `mass` is `own`, dense; `removed` [rows, 1] is 1 for an image that is in the fit.
        """
        toward = sight.points @ self._weights
        extra = sight.points @ self._extra
        length = sight.leverage[self._level] + dot_rows(extra, extra)
        # Without a row, its class's mean is farther from it by this factor.
        others = np.maximum(self._sizes - mass, 0)
        growth = (self._sizes + 1) / (others + 1)
        # And the scatter loses the row's residual: a Sherman-Morrison update.
        shares = own.scaled(np.take_along_axis(growth, own.classes, axis=1))
        weight = removed + (shares.mass - own.mass).sum(axis=1, keepdims=True)
        shares = shares.scaled(1 / np.maximum(weight, 1))
        residual = toward - self._mixed_gram(shares)
        along = length - self._at(shares, toward)
        update = weight / np.maximum(1 - weight * (along - self._at(shares, residual)), 0.02)
        gain = 2 * toward - self._lengths + update * residual * (2 * along - residual)
        gain -= (growth**2 - 1) * (length + update * along**2 - gain)
        # A mean of few rows is noisy, and so far from everything: give that distance back.
        gain += self._typical_distance * others / (others + 1) ** 2
        if self._evenness:
            step = growth - 1
            lengths = growth * (growth * self._lengths - 2 * step * toward) + step**2 * length
            lengths, usual = np.maximum(lengths, 0), self._lengths.mean()
            direction = (gain + lengths) * np.sqrt(usual / (lengths + 0.01 * usual + 1e-12))
            gain += self._evenness * (direction - gain)
        return gain * np.float32(self.observations / 2)

    def _mixed_gram(self, shares: Beliefs) -> Floats:
        if self._gram is None:
            return (shares.sparse() @ self._means) @ self._weights
        return shares.sparse() @ self._gram

    @staticmethod
    def _at(shares: Beliefs, table: Floats) -> Floats:
        return dot_rows(shares.mass, np.take_along_axis(table, shares.classes, axis=1))


class Names:
    """A model's text logits, corrected for each name's bias and for how well it reads the name."""

    def __init__(self, classes: ClassEmbeddings, space: Space, moments: Moments) -> None:
        prompts = (classes.macro + classes.micro) * np.float32(classes.logit_scale / 2)
        self.weights = (prompts - prompts.mean(axis=0)) * np.float32(space.scale)
        raw = self.weights @ space.centre / space.scale + classes.bias - classes.bias.mean()
        # A name's bias is its mean logit over the images of the other classes.
        self._sizes, members = moments.sizes, dot_rows(moments.sums, self.weights)[:, 0]
        strangers = np.maximum(space.count - self._sizes, 0)
        totals = strangers * raw - members
        usual, prior = totals.sum() / max(strangers.sum(), 1), 5 + space.count / 10
        self._offsets = raw - (totals + prior * usual) / (strangers + prior)
        self._lifts = members + self._sizes * self._offsets
        self._usual_lift = max(self._lifts.sum() / max(self._sizes.sum(), 1), 0)
        squares = np.square(self.weights @ space.axes) @ space.scatter
        squares += space.count * self._offsets**2 - self._lifts**2 / (self._sizes + 1)
        self._variance = max(squares.mean() / max(space.count, 1), 0) + 1 / (space.count + 1)

    def scores(self, points: Floats, mass: Floats) -> tuple[Floats, Floats]:
        """The logits, and their log-likelihood ratio given the lift that members usually get."""
        logits = points @ self.weights.T + self._offsets
        lifts = (self._lifts + 3 * self._usual_lift - mass * logits) / (self._sizes + 3 - mass)
        lifts = np.maximum(lifts, 0)
        return logits, lifts * (logits - lifts / 2) / np.float32(self._variance)


class Reader:
    """Turns one model's points into features [features, rows, classes], all log-likelihoods."""

    def __init__(
        self,
        classes: ClassEmbeddings,
        space: Space,
        points: Iterable[tuple[Indices, Floats]],
        beliefs: Beliefs,
        evenness: tuple[float, float],
    ) -> None:
        self.space, self.moments = space, Moments.of(points, beliefs, len(space.centre))
        self.names = Names(classes, space, self.moments)
        self._discriminants = [
            Discriminant(space, self.moments, *pair) for pair in enumerate(evenness)
        ]
        doubt = beliefs.scaled(1 - beliefs.mass).totals() / len(beliefs.mass)
        self._sway = ECHO * doubt / (self.moments.sizes + 1) ** 2

    def features(self, sight: Sight, own: Beliefs, weights: Floats) -> Floats:
        """The features of the rows of a sight. `weights` are those that last mixed them."""
        own = own.scaled(self.moments.sizes[own.classes] >= own.mass * 0.999)
        mass, removed = own.dense(), np.sign(own.mass[:, :1])
        features = [*self.names.scores(sight.points, mass)]
        features += [each.scores(sight, own, mass, removed) for each in self._discriminants]
        # A row's label sways the doubtful rows near it, and they then vouch for it. Take off
        # the first-order estimate of that echo.
        reach = [d.observations * r for d, r in zip(self._discriminants, sight.reach, strict=True)]
        echo = mass * self._sway * (weights[SHARP] * reach[0] + weights[BROAD] * reach[1])
        features[SHARP] -= echo * reach[0]
        features[BROAD] -= echo * reach[1]
        return np.stack(features, dtype=np.float32)

    def novelty(self, mass: Floats) -> Floats:
        """The share of a member's usual score that each class forgoes for having few other rows."""
        return 1 / (np.maximum(self.moments.sizes - mass, 0) + 1) ** 2
