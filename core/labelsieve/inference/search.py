"""Fits the model from several starts, since heavy noise leaves more than one way to settle."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from labelsieve.inference.arrays import Beliefs, Floats, dot_rows, softmax
from labelsieve.inference.model import Mixes, Model, answer_likelihood
from labelsieve.inference.naming import Naming
from labelsieve.inference.reader import BROAD, NAMES, SHARP
from labelsieve.inference.table import Block, Table

ROUNDS, SELF_TAUGHT_ROUNDS = 3, 4
LARGE_CELLS = 4_000_000
"""Past this many rows × classes, a start gets one round less."""
HEAVY_NOISE = 0.2
"""Below this share of wrong labels, the start from the labels is the only one."""
MOST_CLUSTERS = 300
COHESION, EVENNESS = 0.3, 2.0
"""What tight classes, and like shares of right labels in them, count for in a start's loss."""
TEMPERATURE = 6.0
"""Starts whose losses differ by about this much are averaged."""


@dataclass(frozen=True)
class Fit:
    """Where some rounds have ended. A lower `loss` explains the labels and the images better."""

    beliefs: Beliefs
    mixes: Mixes
    loss: float
    disputed: float
    """The share of the clearest images that contradict their labels."""


def search(table: Table) -> Fit:
    """The best beliefs that can be found about the fitted rows."""
    first = Model(table, Beliefs.join(_given(block) for block in table.fitted_blocks()), {})
    labelled = (table.labels[: table.fitted] >= 0).any()
    fits = _from_labels(first) if labelled else _from_answers(first)
    shares = softmax(-np.array([[fit.loss for fit in fits]]) / (TEMPERATURE if labelled else 1))[0]
    average = Beliefs.join(
        Beliefs.of(np.tensordot(shares, [fit.beliefs[block.run].dense() for fit in fits], 1))
        for block in table.fitted_blocks()
    )
    rounds = 1 if labelled else SELF_TAUGHT_ROUNDS
    return _settle(table, average, fits[shares.argmax()].mixes, rounds)[0]


def _from_labels(first: Model) -> list[Fit]:
    """Start from the labels. If many are wrong, also from the names, both, and clusters."""
    table, labels = first.table, first.table.labels[: first.table.fitted]

    def start(beliefs: Beliefs, *, images: float, names: float) -> Fit:
        return _named(table, _guess(Model(table, beliefs, {}), images, names, trust=True))

    fits = [start(_guess(first, 6, 0, trust=True), images=6, names=0)]
    kept = fits[0].beliefs.mass * (fits[0].beliefs.classes == labels[:, None])
    if 1 - kept[labels >= 0].sum(axis=1).mean() > HEAVY_NOISE or fits[0].disputed > 0.5:
        fits.append(start(_guess(first, 0, 4), images=3, names=3))
        fits.append(start(_guess(first, 3, 3), images=5, names=1))
        if table.classes <= min(MOST_CLUSTERS, table.fitted // 4):
            fits.append(start(_clusters(first), images=6, names=0))
    return fits


def _from_answers(first: Model) -> list[Fit]:
    """Start from the names, and from the confirmed rows once most classes have some."""
    table, named = first.table, first
    for _ in range(2):  # The names' biases show once there are guesses to measure them by.
        named = Model(table, _guess(named, 0, 4), {})
    starts = [_guess(named, 0, 4)]
    if (first.beliefs.totals() > 0).mean() > 0.75:
        starts.append(_guess(Model(table, _guess(first, 5, 1), {}), 5, 0))
    return [_settle(table, start, {}, SELF_TAUGHT_ROUNDS)[0] for start in starts]


def _named(table: Table, start: Beliefs) -> Fit:
    """Settle from a start, then give each group of images its likeliest name."""
    fit, model = _settle(table, start, {}, ROUNDS - (table.fitted * table.classes > LARGE_CELLS))
    naming = Naming(model)
    best = naming.best().astype(np.int32)
    loss = fit.loss - COHESION * model.cohesion() - EVENNESS * naming.evenness(best)
    return replace(fit, beliefs=replace(fit.beliefs, classes=best[fit.beliefs.classes]), loss=loss)


def _settle(table: Table, beliefs: Beliefs, mixes: Mixes, rounds: int) -> tuple[Fit, Model]:
    for _ in range(rounds):
        model = Model(table, beliefs, mixes)
        loss = model.tune()
        beliefs, mixes = model.believe(), model.mixes
    return Fit(beliefs, mixes, loss, model.anchor.clear), model


def _given(block: Block) -> Beliefs:
    """Take every label and every yes at its word, and believe nothing of the other rows."""
    given = block.labels[:, None] == np.arange(block.possible.shape[1])
    confirmed = block.possible.sum(axis=1, keepdims=True) == 1
    return Beliefs.of((block.possible & (given | confirmed)).astype(np.float32))


def _guess(model: Model, images: float, names: float, *, trust: bool = False) -> Beliefs:
    """Beliefs from fixed weights for the images and the names, and some `trust` in labels."""
    parts = []
    for block in model.table.fitted_blocks():
        by_images, by_names = _standard_scores(model, block)
        given = block.labels[:, None] == np.arange(model.table.classes)
        logits = images * by_images + names * by_names + np.log(answer_likelihood(block))
        logits += trust * 0.65 * np.log(model.table.classes) * given
        if images:
            logits += model.log_prior(model.readings(block)[0].mass)
        parts.append(Beliefs.of(softmax(logits)))
    return Beliefs.join(parts)


def _standard_scores(model: Model, block: Block) -> Floats:
    """The image scores and the name scores of a block, each with a spread of 1 in a row."""
    scores = np.zeros((2, *block.possible.shape), np.float32)
    for views, reading in enumerate(model.readings(block), 1):
        if len(reading.rows):
            features = reading.features.reshape(views, -1, *reading.mass.shape)
            learned = (0.3 * features[:, SHARP] + features[:, BROAD]).sum(axis=0)
            for kind, score in enumerate((learned, features[:, NAMES].sum(axis=0))):
                score = score - score.mean(axis=1, keepdims=True)
                scores[kind, reading.rows] = score / (score.std(axis=1).mean() + 1e-6)
    return scores


def _clusters(first: Model) -> Beliefs:
    """Cluster the images by which labels they resemble, and give each cluster its own label."""
    from scipy.cluster.hierarchy import fcluster, ward

    table, count = first.table, first.table.classes
    scores = np.concatenate([_standard_scores(first, b)[0] for b in table.fitted_blocks()])
    sample = scores[:1500]
    members = np.eye(count)[fcluster(ward(sample), count, "maxclust") - 1]
    centres = members.T @ sample / (members.sum(axis=0)[:, None] + 1e-6)
    nearest = np.eye(count)[(2 * scores @ centres.T - dot_rows(centres, centres).T).argmax(axis=1)]
    votes = first.beliefs.sparse().T @ nearest
    return Beliefs.of(nearest[:, linear_sum_assignment(votes, maximize=True)[1]])
