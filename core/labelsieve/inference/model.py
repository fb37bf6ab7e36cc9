"""One round of expectation-maximisation: learn from the beliefs, then believe anew."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from labelsieve.inference import mixing
from labelsieve.inference.arrays import Beliefs, Floats, Indices, normalise
from labelsieve.inference.labeller import KINDS, Labeller
from labelsieve.inference.mixing import Anchor, Case, Mix
from labelsieve.inference.reader import BROAD, FEATURES, SHARP, Reader
from labelsieve.inference.table import Block, Table

LABELLED_PRIOR = ((0.15, 0.22, 0.12, 0.12), (0.15, 0.15, 0.08, 0.08))
UNLABELLED_PRIOR = ((0.55, 0.0, 0.015, 0.03), (0.2, 0.15, 0.06, 0.08))
"""The mean and the deviation to expect of each feature's weight."""
USUAL_ODDS = 0.4
ANSWER_DOUBT = 0.01
NEWCOMER = 0.5
"""The share of a member's usual score that a class without members gets."""

Mixes = Mapping[int, Mix]
"""The mix for the rows that one model saw, and for those that two did."""


@dataclass(frozen=True)
class Reading:
    """What the first few models say of the `rows` of a block that they all saw."""

    rows: Indices
    features: Floats
    appearance: Floats
    mass: Floats
    """The rows' own share of the fit."""


class Model:
    """What the fitted rows of a table teach under some beliefs. `tune` completes it."""

    def __init__(self, table: Table, beliefs: Beliefs, mixes: Mixes) -> None:
        self.table, self.beliefs = table, beliefs
        labels = table.labels[: table.fitted]
        labelled, unlabelled = np.mean(labels >= 0) ** 0.25, (labels < 0).sum() / table.classes
        even = _evenness(np.bincount(labels[labels >= 0], minlength=table.classes) + 1 + unlabelled)
        evenness = even * float(1 - 0.6 * labelled), even
        self.readers = [
            Reader(table.evidence.views[view].prompts, space, table.points(view), beliefs, evenness)
            for view, space in enumerate(table.spaces)
        ]
        self.labeller = Labeller.of(labels, beliefs)
        # Rows that label themselves must not starve a class that the names seldom propose.
        self._sizes = beliefs.totals() + np.float32(1 + unlabelled)
        prior = labelled * np.array(LABELLED_PRIOR) + (1 - labelled) * np.array(UNLABELLED_PRIOR)
        self._prior = prior.astype(np.float32)
        self._earlier, self.mixes = mixes, dict(mixes)
        self.anchor = Anchor(0, 0, 1, 0)
        self._typical: dict[int, Floats] = {}
        self._sample = next(table.fitted_blocks())
        self._sample_readings = self._read(self._sample)

    def prior(self, views: int) -> Floats:
        """The mean and the deviation of the weights before any label is seen: [2, features]."""
        return np.tile(self._prior, views) / np.array([[views**0.5], [1]], np.float32)

    def mix(self, views: int) -> Mix:
        """The mix for the rows that this many models saw."""
        odds = np.full(KINDS, USUAL_ODDS / KINDS, np.float32)
        return self.mixes.get(views) or Mix(self.prior(views)[0], odds)

    def log_prior(self, mass: Floats) -> Floats:
        """The log of each class's size, without each row's own `mass`."""
        return np.log(self._sizes - mass)

    def readings(self, block: Block) -> list[Reading]:
        """What CLIP says of a block, then what both models say."""
        return self._sample_readings if block.run == self._sample.run else self._read(block)

    def tune(self, *, every_mix: bool = False) -> float:
        """Fit the mixes to the first block, and return the loss of the one that has every row."""
        block, (first, *second) = self._sample, self._sample_readings
        ones = np.ones((len(first.rows), 1), np.float32)
        if second and self.table.spaces[1].count == self.table.fitted:
            if every_mix:
                self._tune(1, ones)
            self._tune(2, ones)
            return self.mixes[2].loss
        anchor = self._tune(1, ones)
        if second and len(second[0].rows):
            posterior, _ = self._posterior(block, 1, first)
            self._tune(2, _standing_for(second[0].rows, posterior, block.labels), anchor)
        return self.mixes[1].loss

    def cohesion(self) -> float:
        """The log of how much nearer the images are to their classes than to the centre, in all."""
        whole = [r for r in self._sample_readings if len(r.rows) == len(self._sample.labels)][-1]
        scores = whole.features[BROAD::FEATURES].sum(axis=0)
        lift = (whole.mass * (scores - scores.mean(axis=1, keepdims=True))).sum() / len(scores)
        return len(scores) * float(np.log1p(max(lift, 0)))

    def posterior(self, block: Block, readings: list[Reading]) -> tuple[Floats, Indices]:
        """P(true class | image, label) before any answer, and the best class by the image alone."""
        predicted = np.empty(len(block.labels), np.int32)
        posterior = np.empty(block.possible.shape, np.float32)
        for views, reading in enumerate(readings, 1):
            if len(reading.rows) > sum(len(later.rows) for later in readings[views:]):
                rows = reading.rows
                posterior[rows], predicted[rows] = self._posterior(block, views, reading)
        return posterior, predicted

    def believe(self) -> Beliefs:
        """The next beliefs about the fitted rows."""
        parts = []
        for block in self.table.fitted_blocks():
            posterior, _ = self.posterior(block, self.readings(block))
            parts.append(Beliefs.of(normalise(posterior * answer_likelihood(block))))
        return Beliefs.join(parts)

    def view_features(self, view: int, block: Block) -> tuple[Floats, Floats]:
        """The features and the appearance of the rows of a block that one model saw."""
        reader, sight = self.readers[view], block.sights[view]
        own = block.own(self.beliefs)[sight.rows]
        mix = self._earlier.get(len(self.readers)) or self._earlier.get(view + 1)
        weights = mix.sharpened[view * FEATURES :] if mix else np.zeros(FEATURES, np.float32)
        features, mass = reader.features(sight, own, weights), own.dense()
        # A class with hardly any other rows has no mean to be near. It gets part of a member's
        # usual score, so that an image which is near no other class stays in it.
        learned = features[SHARP:]
        if view not in self._typical:
            self._typical[view] = np.maximum(np.tensordot(learned, mass, 2), 0) / (mass.sum() + 1)
        learned += NEWCOMER * self._typical[view][:, None, None] * reader.novelty(mass)
        return features, reader.moments.appearance(sight.points, mass)

    def _read(self, block: Block) -> list[Reading]:
        mass = block.own(self.beliefs).dense()
        features, appearance = self.view_features(0, block)
        readings = [Reading(block.sights[0].rows, features, appearance, mass)]
        if len(self.readers) > 1:
            rows, (more, look) = block.sights[1].rows, self.view_features(1, block)
            seen = slice(None) if len(rows) == len(mass) else rows
            both = np.concatenate([features[:, seen], more])
            readings.append(Reading(rows, both, appearance[seen] + look, mass[seen]))
        return readings

    def _case(self, block: Block, views: int, reading: Reading) -> tuple[Case, Floats]:
        """A reading as a case, and its logits under the present mix."""
        labels, log_prior = block.labels[reading.rows], self.log_prior(reading.mass)
        weights = self.mix(views).sharpened + self.prior(views)[0] / 20
        logits = np.tensordot(weights, reading.features, 1) + log_prior
        mistakes = self.labeller.mistakes(labels, reading.mass, logits, reading.appearance)
        answers = answer_likelihood(block)[reading.rows]
        return Case(reading.features, log_prior, labels, mistakes, answers), logits

    def _tune(self, views: int, counts: Floats, anchor: Anchor | None = None) -> Anchor:
        reading = self._sample_readings[views - 1]
        case, logits = self._case(self._sample, views, reading)
        anchor = anchor or Anchor.of(logits, case.labels)
        self.anchor = anchor
        mix = mixing.tune(case, self.mix(views), self.prior(views), anchor, counts)
        labelled = counts * (case.labels[:, None] >= 0)
        self.mixes[views] = mixing.sharpen(mix, case, reading.mass * labelled, anchor)
        return anchor

    def _posterior(self, block: Block, views: int, reading: Reading) -> tuple[Floats, Indices]:
        case, _ = self._case(block, views, reading)
        mix = self.mix(views)
        logits = mixing.logits_of(case, mix.sharpened)
        return mix.posterior(logits, case.mistakes), logits.argmax(axis=1)


def answer_likelihood(block: Block) -> Floats:
    """The likelihood of a block's answers under each class, allowing that a few are wrong."""
    return np.where(block.possible, np.float32(1), np.float32(ANSWER_DOUBT))


def _evenness(sizes: Floats) -> float:
    """1 for classes of like size, and 0 for a long tail."""
    return float(np.interp(sizes.mean() ** 2 / np.mean(sizes**2), [0.65, 0.9], [0, 1]))


def _standing_for(seen: Indices, posterior: Floats, labels: Indices) -> Floats:
    """How many rows each seen row stands for, with a mean of 1: [seen, 1].

    The verifier is shown the doubtful rows, so its own are no fair sample of the labels.
    """
    doubt = np.digitize(1 - posterior.max(axis=1), [0.002, 0.02, 0.2])
    strata = 2 * doubt + (posterior.argmax(axis=1) == labels)
    counts = np.bincount(strata)[strata[seen]] / np.bincount(strata[seen])[strata[seen]]
    return (counts / counts.mean()).astype(np.float32)[:, None]
