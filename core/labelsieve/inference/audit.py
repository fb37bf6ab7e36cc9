"""An audit: fit the model to a data set, then score every row. docs/method.md explains it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labelsieve.domain.evidence import Evidence, Findings, ModelView, Overview, Posterior, Segment
from labelsieve.domain.partition import PAPER_TEXT
from labelsieve.inference import srr
from labelsieve.inference.arrays import Beliefs, Floats, Indices, Mask, runs, scramble
from labelsieve.inference.findings import overview
from labelsieve.inference.findings.duplicates import (
    disputed_copies,
    duplicate_groups,
    image_numbers,
)
from labelsieve.inference.findings.outliers import Members, outliers
from labelsieve.inference.model import Model
from labelsieve.inference.naming import Doubt, Naming
from labelsieve.inference.profile import Profile
from labelsieve.inference.reader import NAMES
from labelsieve.inference.search import search
from labelsieve.inference.table import Table, arrange

NOISY_BELOW, CLEAN_FROM = 0.2, 0.8
VERIFY_DOUBT = 0.001
VERIFY_CLASS_ROWS = 16
VERIFY_SHARES = {300: 1.0, 500: 0.4, 1000: 0.2, 10_000: 0.2, 100_000: 0.04}
"""The share of the rows that the verifier sees whatever CLIP says, by the number of rows."""
UNFITTED = "Every row is in the test split, which is never fitted: the scores rest on names alone."


@dataclass(frozen=True)
class Audit:
    """What was learned from a data set. There is no `model` if no row may be fitted."""

    table: Table
    images: NDArray[np.int32]
    model: Model | None
    doubt: Doubt

    def profile(self) -> Profile:
        """What scores new rows of the same classes."""
        if self.model is None:
            return Profile.assumed([view.prompts for view in self.table.evidence.views])
        return Profile.of(self.model, self.doubt)

    def findings(self) -> Findings:
        """The scores of every row, in the evidence's order."""
        evidence, rows = self.table.evidence, self._score_rows()
        labels, classes = evidence.labels, evidence.classes
        beliefs = Beliefs(rows["classes"], rows["mass"], len(classes))
        for disputed, probabilities in disputed_copies(evidence, self.table.verdicts, beliefs):
            rows["quality"][disputed], beliefs[disputed] = _decide(probabilities, labels[disputed])
        posterior = _posterior(rows["quality"], beliefs)
        gmm_segment = np.zeros(len(labels), np.uint8)
        gmm_segment[labels >= 0] = srr.segments(rows["loss"][labels >= 0], PAPER_TEXT)[0]
        outlier = outliers(rows["distance"], rows["likeness"], posterior.quality)
        outlier = np.where(self.table.verdicts.confirmed >= 0, False, outlier)
        notes = overview.notes(classes, labels, posterior, rows["named"], self.doubt)
        return Findings(
            posterior=posterior,
            gmm_segment=gmm_segment,
            needs_verifier=_needs_verifier(evidence, posterior),
            duplicate_group=duplicate_groups(self.images),
            outlier=outlier | (beliefs.mass[:, 0] == 0),
            overview=Overview(
                noise_rate=overview.noise_rate(posterior),
                confused_pairs=overview.confused_pairs(
                    classes, labels, posterior, rows["predicted"]
                ),
                notes=notes if self.model else [UNFITTED],
            ),
        )

    def _score_rows(self) -> dict[str, NDArray]:
        """A few numbers for each row, gathered a block at a time."""
        table, model, parts = self.table, self.model, []
        members = model and Members(table, model.beliefs)
        for block in itertools.chain(table.fitted_blocks(), table.other_blocks()):
            seen = table.seen(block.run)
            macro, micro = table.evidence.views[0].prompts.logits(seen[0][1])
            if model and members:
                readings = model.readings(block)
                posterior, predicted = model.posterior(block, readings)
                posterior = self.doubt.spread(posterior, block.labels)
                distance, named = (
                    members.distances(block),
                    readings[0].features[NAMES].argmax(axis=1),
                )
            else:
                posterior, distance = self.profile().posterior(block.labels, seen), 0 * macro[:, 0]
                predicted = named = (macro + micro).argmax(axis=1)
            quality, beliefs = _decide(posterior * block.possible, block.labels)
            parts.append(
                {
                    "quality": quality,
                    "classes": beliefs.classes,
                    "mass": beliefs.mass,
                    "predicted": predicted,
                    "named": named,
                    "distance": distance,
                    "likeness": (macro + micro).max(axis=1) / 2,
                    "loss": srr.screening_loss(macro, micro, np.maximum(block.labels, 0)),
                }
            )
        places = np.argsort(table.rows)
        return {name: np.concatenate([part[name] for part in parts])[places] for name in parts[0]}


def fit(evidence: Evidence) -> Audit:
    """Learn from a data set."""
    images = image_numbers(evidence.keys, evidence.views[0].embeddings)
    table = arrange(evidence, images)
    if not table.fitted:
        return Audit(table, images, None, Doubt.none(table.classes))
    sample, sampled = table.sample()
    found = search(sample)
    model = Model(sample, found.beliefs, found.mixes)
    model.tune(every_mix=True)
    doubt = Naming(model).doubt()
    if sample is not table:
        beliefs = _extend(Profile.of(model, Doubt.none(table.classes)), table)
        beliefs[sampled] = found.beliefs
        model = Model(table, beliefs, model.mixes)
        model.tune(every_mix=True)
    return Audit(table, images, model, doubt)


def audit(evidence: Evidence) -> Findings:
    """Learn from a data set and score every row."""
    return fit(evidence).findings()


def score(labels: NDArray[np.int32], views: Sequence[ModelView], profile: Profile) -> Posterior:
    """Score new rows, each on its own."""
    posterior = profile.posterior(labels, [(view.rows, view.embeddings) for view in views])
    return _posterior(*_decide(posterior, labels))


def _extend(profile: Profile, table: Table) -> Beliefs:
    """Beliefs about all the fitted rows, from what a sample of them taught."""
    parts = []
    for run in runs(table.fitted, table.block_rows):
        posterior = profile.posterior(table.labels[run], table.seen(run))
        parts.append(
            _decide(posterior * table.verdicts.possible(table.rows[run]), table.labels[run])[1]
        )
    return Beliefs.join(parts)


def _decide(mass: Floats, labels: Indices) -> tuple[Floats, Beliefs]:
    """The quality of each label and the likeliest classes. A row with no mass left keeps none."""
    totals = mass.sum(axis=1, keepdims=True)
    probabilities = mass / np.where(totals > 0, totals, 1)
    quality = np.where(labels >= 0, probabilities[np.arange(len(labels)), labels], np.nan)
    return quality.astype(np.float32), Beliefs.of(probabilities)


def _posterior(quality: Floats, beliefs: Beliefs) -> Posterior:
    segment = np.select(
        [quality >= CLEAN_FROM, quality >= NOISY_BELOW, quality >= 0],
        [Segment.CLEAN, Segment.AMBIGUOUS, Segment.NOISY],
        Segment.NONE,
    )
    return Posterior(quality, segment.astype(np.uint8), beliefs.classes, beliefs.mass)


def _needs_verifier(evidence: Evidence, posterior: Posterior) -> Mask:
    """The unseen rows that are in doubt, and a sample of the rest to learn the verifier's ways."""
    rows = len(evidence.keys)
    share = float(np.interp(rows, list(VERIFY_SHARES), list(VERIFY_SHARES.values())))
    # Where there is much to mend, the verifier needs enough rows of every class to learn it.
    unsettled = 1 - np.sort(np.fmin(posterior.quality, posterior.probabilities[:, 0])).mean()
    share = max(share, VERIFY_CLASS_ROWS * len(evidence.classes) / rows * min(unsettled / 0.05, 1))
    needs = scramble(evidence.keys) / 2.0**64 <= share
    needs |= posterior.probabilities[:, 0] < 1 - VERIFY_DOUBT
    for view in evidence.views[1:]:
        needs[view.rows] = False
    return needs
