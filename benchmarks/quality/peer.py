"""cleanlab, on cross-validated logistic regression over the same embeddings."""

import warnings

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from labelsieve.domain.evidence import Evidence
from labelsieve.settings import Settings

STRENGTHS = (1, 4, 16, 64, 256, 1024)


def cleanlab_suggestions(evidence: Evidence) -> NDArray[np.int32]:
    """The labels after accepting each of cleanlab's suggestions. Kept in the cache: it is slow."""
    points = np.hstack([view.embeddings for view in evidence.views])
    digest = xxh3_64_hexdigest(points.tobytes() + evidence.labels.tobytes())
    path = Settings().cache / "benchmarks" / f"cleanlab-{digest}.npy"
    if not path.exists():
        from cleanlab.filter import find_label_issues

        present, labels = np.unique(evidence.labels, return_inverse=True)
        probabilities = cleanlab_probabilities(evidence)[:, present]
        with warnings.catch_warnings(action="ignore"):
            issues = find_label_issues(labels, probabilities, n_jobs=1)
        np.save(path, present[np.where(issues, probabilities.argmax(axis=1), labels)])
    return np.load(path)


def cleanlab_probabilities(evidence: Evidence) -> NDArray[np.float64]:
    """The out-of-fold probabilities [rows, classes] that cleanlab is given."""
    points = np.hstack([view.embeddings for view in evidence.views]).astype(np.float32)
    present, labels = np.unique(evidence.labels, return_inverse=True)
    probabilities = np.zeros((len(labels), len(evidence.classes)))
    with warnings.catch_warnings(action="ignore"):
        probabilities[:, present] = _cross_validate(points, labels)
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
