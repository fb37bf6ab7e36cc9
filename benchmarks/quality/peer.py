"""cleanlab, on cross-validated logistic regression over the same embeddings."""

import warnings

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from benchmarks.quality.methods import Case, Verdict
from labelsieve.domain.evidence import Evidence
from labelsieve.settings import Settings

STRENGTHS = (1, 4, 16, 64, 256, 1024)


def cleanlab(case: Case) -> Verdict:
    """Its flags, its default ranking (by self-confidence) and its suggestions."""
    labels, suggested = case.evidence.labels, cleanlab_suggestions(case.evidence)
    confidence = cleanlab_probabilities(case.evidence)[np.arange(len(labels)), labels]
    return Verdict(case, suggested != labels, 1 - confidence, suggested)


def cleanlab_suggestions(evidence: Evidence) -> NDArray[np.int32]:
    """The labels after accepting each of cleanlab's suggestions."""
    from cleanlab.filter import find_label_issues

    present, labels = np.unique(evidence.labels, return_inverse=True)
    probabilities = cleanlab_probabilities(evidence)[:, present]
    with warnings.catch_warnings(action="ignore"):
        issues = find_label_issues(labels, probabilities, n_jobs=1)
    return present[np.where(issues, probabilities.argmax(axis=1), labels)]


def cleanlab_probabilities(evidence: Evidence) -> NDArray[np.float64]:
    """The out-of-fold probabilities [rows, classes] that cleanlab is given. Kept in the cache.

    They rest on every model that has seen every row.
    """
    whole = [view.embeddings for view in evidence.views if len(view.rows) == len(evidence.labels)]
    points, (present, labels) = np.hstack(whole), np.unique(evidence.labels, return_inverse=True)
    digest = xxh3_64_hexdigest(points.tobytes() + evidence.labels.tobytes())
    path = Settings().cache / "benchmarks" / f"cross-validated-{digest}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            np.save(path, _cross_validate(points.astype(np.float32), labels))
    probabilities = np.zeros((len(labels), len(evidence.classes)))
    probabilities[:, present] = np.load(path)
    return probabilities


def _cross_validate(points: NDArray[np.float32], labels: NDArray) -> NDArray[np.float64]:
    """Five-fold probabilities, raising C for as long as their log loss falls."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold

    points = points - points.mean(axis=0)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(points, labels))
    models = [LogisticRegression(max_iter=300, warm_start=True) for _ in folds]
    best, best_loss = np.zeros(0), np.inf
    for strength in STRENGTHS:
        probabilities = np.full((len(labels), labels.max() + 1), 1e-6)
        for model, (train, held) in zip(models, folds, strict=True):
            model.set_params(C=strength).fit(points[train], labels[train])
            probabilities[np.ix_(held, model.classes_)] += model.predict_proba(points[held])
        loss = -np.log(probabilities[np.arange(len(labels)), labels]).mean()
        if loss >= best_loss:
            break
        best, best_loss = probabilities, loss
    return best / best.sum(axis=1, keepdims=True)
