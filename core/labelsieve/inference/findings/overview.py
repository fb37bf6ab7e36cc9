"""What an audit says of a data set as a whole."""

import numpy as np
from scipy.sparse import csr_array

from labelsieve.domain.classes import ClassList
from labelsieve.domain.evidence import ConfusedPair, Posterior
from labelsieve.inference.arrays import Beliefs, Floats, Indices, Mask
from labelsieve.inference.labeller import Labeller
from labelsieve.inference.naming import Doubt

MOST_PAIRS = 50


def noise_rate(posterior: Posterior) -> float:
    """The expected share of wrong labels among the labelled rows."""
    quality = np.sort(posterior.quality[~np.isnan(posterior.quality)])
    return float(1 - quality.mean(dtype=np.float64)) if len(quality) else 0.0


def confused_pairs(
    classes: ClassList, labels: Indices, posterior: Posterior, predicted: Indices
) -> list[ConfusedPair]:
    """The pairs that may be one class, then those with more wrong labels than chance would give.

    `predicted` is the class that each image alone suggests.
    """
    count, names = len(classes), classes.labels
    wrong = Labeller.of(labels, Beliefs(posterior.candidates, posterior.probabilities, count)).wrong
    given, true = wrong.nonzero()
    rows = _cells(wrong, given, true)
    chance = (wrong.sum(axis=0)[true] - rows) / max(count - 2, 1)
    marked = rows >= 1.5 + chance + 5 * np.sqrt(chance)
    same = _same_classes(labels[labels >= 0], predicted[labels >= 0], count)
    pairs = {(a, b): n for a, b, n in zip(given[marked], true[marked], rows[marked], strict=True)}
    pairs = {pair: n for pair, n in pairs.items() if pair[::-1] not in same} | same
    ranked = sorted(pairs, key=lambda pair: (pair not in same, -round(float(pairs[pair]), 2), pair))
    return [
        ConfusedPair(
            label=names[a], suggested=names[b], rows=pairs[a, b], same_class=(a, b) in same
        )
        for a, b in ranked[:MOST_PAIRS]
    ]


def notes(
    classes: ClassList, labels: Indices, posterior: Posterior, named: Indices, doubt: Doubt
) -> list[str]:
    """Sentences on where the evidence is weak. `named` is the class that CLIP's text suggests."""
    found, names = [], classes.labels
    if doubt.blindness:
        return [
            "The evidence cannot decide: the models see no difference between the images of these "
            "labels, so the rows are ambiguous and keep them. Try another model (--model)."
        ]
    if len(doubted := np.flatnonzero(doubt.shares)):
        group, rival = names[doubted[0]], names[doubt.rivals[doubted[0]]]
        found.append(
            f"The evidence cannot decide which label is right for {len(doubted)} groups of like "
            f"images, so their rows are ambiguous. The group taken for {group!r} may be {rival!r}, "
            "for example: its labels are split, and the class names do not settle it. Answer a few "
            "questions (labelsieve review), or describe the classes (--classes)."
        )
    if (labels >= 0).any() and _reads_no_names(posterior.candidates[:, 0], named):
        found.append(
            "The model cannot match these class names to the images, so the scores rest on the "
            "images and on most labels being right. Plain names or descriptions (--classes) help."
        )
    unsure = posterior.probabilities[:, 0] < 0.7
    if unsure.mean() > 0.25 and not len(doubted):
        found.append(
            f"The evidence cannot decide the class of {unsure.mean():.0%} of the rows: there are "
            "too few right labels to learn from, or the classes look alike. Answers help "
            "(labelsieve review)."
        )
    return found


def _same_classes(labels: Indices, predicted: Indices, count: int) -> dict[tuple[int, int], float]:
    """Pairs of labels whose images fall into those two classes alike, with the smaller's rows."""
    table = csr_array((np.ones(len(labels)), (labels, predicted)), (count, count))
    sizes = table.sum(axis=1)
    a, b = (table + table.T).nonzero()
    smaller = (sizes[a] < sizes[b]) | ((sizes[a] == sizes[b]) & (a > b))
    a, b = a[smaller], b[smaller]
    to_a = np.stack([_cells(table, a, a), _cells(table, b, a)])
    within = to_a + np.stack([_cells(table, a, b), _cells(table, b, b)])
    shares = (to_a + 0.5) / (within + 1)
    error = np.sqrt((shares * (1 - shares) / (within + 1)).sum(axis=0))
    same: Mask = (within >= np.maximum(0.6 * np.stack([sizes[a], sizes[b]]), 5)).all(axis=0)
    same &= shares[0] - shares[1] < np.minimum(0.1 + 1.5 * error, 0.3)
    return {(one, other): sizes[one] for one, other in zip(a[same], b[same], strict=True)}


def _reads_no_names(believed: Indices, named: Indices) -> bool:
    """Whether the names pick each class's images hardly more often than chance."""
    sizes = np.bincount(believed)
    recall = np.bincount(believed, believed == named)[sizes > 0] / sizes[sizes > 0]
    return len(recall) > 1 and recall.mean() < 0.15 + 0.85 / len(recall)


def _cells(table: csr_array, rows: Indices, columns: Indices) -> Floats:
    return table[rows, columns] if len(rows) else np.zeros(0)
