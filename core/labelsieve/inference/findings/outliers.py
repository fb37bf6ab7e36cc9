"""Finds images that belong to none of the classes."""

import numpy as np

from labelsieve.inference.arrays import Beliefs, Floats, Mask, dot_rows
from labelsieve.inference.reader import Moments
from labelsieve.inference.table import Block, Table

FEWEST_ROWS = 20


class Members:
    """The rows whose labels are borne out. A crowd of like strangers cannot pull their means."""

    def __init__(self, table: Table, beliefs: Beliefs) -> None:
        labels = table.labels[: table.fitted, None]
        self._beliefs = beliefs.scaled((beliefs.classes == labels) | (labels < 0))
        self._moments = Moments.of(table.points(0), self._beliefs, len(table.spaces[0].centre))

    def distances(self, block: Block) -> Floats:
        """The squared distance from each row's point to the nearest class mean, in CLIP's space."""
        points = block.sights[0].points
        nearness = self._moments.appearance(points, block.own(self._beliefs).dense())
        return dot_rows(points, points)[:, 0] - nearness.max(axis=1)


def outliers(distances: Floats, likeness: Floats, quality: Floats) -> Mask:
    """The rows that are unusually far both from every class's images and from every class's name.

    `distances` are to the nearest class mean, and `likeness` is the best text logit. An odd image
    whose label is borne out by its `quality` must be odder still.
    """
    if len(distances) < FEWEST_ROWS:
        return np.zeros(len(distances), np.bool_)
    oddness = _standardise(_standardise(distances, 0.02) - _standardise(likeness, 0.5), 1)
    return oddness > 3 + 3 * np.nan_to_num(quality, nan=0.5)


def _standardise(values: Floats, least_spread: float) -> Floats:
    """Standard scores from the median and the median deviation, which outliers do not move."""
    deviations = values - np.median(values)
    return deviations / max(1.48 * np.median(abs(deviations)), least_spread)
