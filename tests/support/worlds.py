"""Small synthetic data sets whose true classes are known."""

from dataclasses import replace

import numpy as np

from labelsieve.domain.annotations import Annotations
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.evidence import ClassEmbeddings, Evidence, ModelId, ModelView


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def view(truth, count, *, apart=1.0, names=True, width=32, model=0, seed=0):
    """Gaussian classes. The prompts point at them, or with `names=False` are all alike."""
    means = unit(np.random.default_rng(model).normal(size=(count, width)))
    spread = np.random.default_rng([model, seed, 1]).normal(size=(len(truth), width)) / width**0.5
    embeddings = unit(0.3 + apart * means[truth] + spread).astype(np.float16)
    prompts = (means if names else unit(np.ones_like(means))).astype(np.float32)
    identity = ModelId(name=f"model-{model}", revision="r", preprocessing="p")
    classes = ClassEmbeddings(identity, prompts, prompts, np.zeros(count, np.float32), 30.0)
    return ModelView(classes, np.arange(len(truth), dtype=np.int32), embeddings)


def world(sizes=(40,) * 5, *, verifier=False, seed=0, **options):
    """Evidence whose labels are all true, and a copy of them."""
    truth = np.repeat(np.arange(len(sizes)), sizes).astype(np.int32)
    views = [view(truth, len(sizes), model=m, seed=seed, **options) for m in range(1 + verifier)]
    evidence = Evidence(
        classes=ClassList(classes=tuple(ClassSpec(label=f"c{c}") for c in range(len(sizes)))),
        labels=truth.copy(),
        splits=np.zeros(len(truth), np.uint8),
        keys=np.arange(len(truth), dtype=np.uint64) + np.uint64(seed << 32),
        views=tuple(views),
    )
    return evidence, truth


def mislabel(evidence, rate, *, pair=False):
    """An even `rate` of the rows get another label: the next class's, or any."""
    labels, count = evidence.labels, len(evidence.classes)
    chosen = np.diff(np.floor(np.arange(len(labels) + 1) * rate)) > 0
    steps = 1 if pair else np.random.default_rng(0).integers(1, count, len(labels))
    wrong = ((labels + steps) % count).astype(np.int32)
    return replace(evidence, labels=np.where(chosen, wrong, labels))


def take(evidence, rows):
    """The evidence of these rows, in this order, without answers."""
    views = []
    for old in evidence.views:
        seen = np.flatnonzero(np.isin(rows, old.rows)).astype(np.int32)
        embeddings = old.embeddings[np.searchsorted(old.rows, rows[seen])]
        views.append(ModelView(old.prompts, seen, embeddings))
    columns = (evidence.labels[rows], evidence.splits[rows], evidence.keys[rows])
    return Evidence(evidence.classes, *columns, tuple(views))


def verified(evidence, rows):
    """The evidence if the verifier saw only these rows."""
    clip, second = evidence.views
    seen = ModelView(second.prompts, second.rows[rows], second.embeddings[rows])
    return replace(evidence, views=(clip, seen))


def answer(evidence, rows, labels, yes):
    answers = Annotations.answers(
        np.array(rows, np.int32), np.array(labels, np.int32), np.array(yes, bool)
    )
    return replace(evidence, answers=answers)


def wrong(findings, truth):
    """The share of wrong labels left after accepting every suggestion."""
    return (findings.posterior.candidates[:, 0] != truth).mean()
