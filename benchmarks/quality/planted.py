"""Precision and recall on planted duplicates, outliers and pairs of classes, with CLIP alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import data
from benchmarks.quality.copies import edited_embeddings
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.evidence import Evidence, ModelView
from labelsieve.inference.audit import audit

CLIP = ("vit-b-32",)
NOISE, SEEDS = 0.125, 3
STRANGERS = {"cifar10n": "caltech", "eurosat": "cifar10n", "caltech": "eurosat", "steel": "eurosat"}

Trial = tuple[str, set, set]
"""A kind of finding, what was found, and what was planted."""


def run(folder: Path) -> None:
    """Print a table of the right findings, of all findings and of all that were planted."""
    print("| Finding | Set | Precision | Recall |\n| --- | --- | --- | --- |")
    for name in data.SETS:
        whole, counts = data.load(folder, name), {}
        labelled, strangers = whole.train(), data.load(folder, STRANGERS[name])
        trials = [_duplicates(whole)]
        for seed in range(SEEDS):
            sample = labelled.sample(150, seed)
            trials += [_outliers(sample, strangers, seed), *_pairs(sample, seed)]
        for kind, found, planted in trials:
            tally = counts.setdefault(kind, Counter())
            tally.update(right=len(found & planted), found=len(found), planted=len(planted))
        for kind, c in counts.items():
            print(f"| {kind} | {name} | {c['right']}/{c['found']} | {c['right']}/{c['planted']} |")


def _duplicates(labelled: data.LabelledSet) -> Trial:
    """Fifty edited copies. Copies that the set has of its own count against the precision."""
    rows = np.random.default_rng(0).permutation(len(labelled))[:50]
    evidence = labelled.evidence(labelled.truth, CLIP)
    groups = audit(_add(evidence, edited_embeddings(labelled, rows), 0)).duplicate_group
    planted = {(row, len(labelled) + copy) for copy, row in enumerate(rows)}
    found = set()
    for group in range(groups.max() + 1):
        first, *others = np.flatnonzero(groups == group)
        own = {pair for pair in planted if groups[pair[0]] == groups[pair[1]] == group}
        found |= own | {(first, other) for other in others[: len(others) - len(own)]}
    return "Near-duplicate", found, planted


def _outliers(labelled: data.LabelledSet, strangers: data.LabelledSet, seed: int) -> Trial:
    """Two images in a hundred come from another set."""
    evidence = labelled.evidence(data.symmetric_noise(labelled.truth, NOISE, seed), CLIP)
    rows = np.random.default_rng(seed).permutation(len(strangers))[: len(labelled) // 50]
    found = audit(_add(evidence, strangers.view(*CLIP).embeddings[rows], seed)).outlier
    return "Outlier", set(np.flatnonzero(found)), set(range(len(labelled), len(found)))


def _pairs(labelled: data.LabelledSet, seed: int) -> Iterator[Trial]:
    """One class is dealt out to two labels, and 30% of another gets a third's label."""
    rng, count = np.random.default_rng(seed), len(labelled.classes)
    split, source, target = rng.permutation(count)[:3]
    labels = data.symmetric_noise(labelled.truth, NOISE, seed)
    labels[(labelled.truth == source) & (rng.random(len(labels)) < 0.3)] = target
    labels[(labels == split) & (rng.random(len(labels)) < 0.5)] = count
    evidence, names = labelled.evidence(labels, CLIP), [*labelled.classes.labels, "twin"]
    view, twinned = evidence.views[0], [*range(count), split]
    prompts = {key: getattr(view.prompts, key)[twinned] for key in ("macro", "micro", "bias")}
    evidence = replace(
        evidence,
        classes=ClassList(classes=tuple(ClassSpec(label=name) for name in names)),
        views=(replace(view, prompts=replace(view.prompts, **prompts)),),
    )
    pairs = audit(evidence).overview.confused_pairs
    confused = {(pair.label, pair.suggested) for pair in pairs if not pair.same_class}
    same = {frozenset((pair.label, pair.suggested)) for pair in pairs if pair.same_class}
    yield "Confused pair", confused, {(names[target], names[source])}
    yield "Same class", same, {frozenset((names[split], "twin"))}


def _add(evidence: Evidence, embeddings: NDArray[np.float16], seed: int) -> Evidence:
    """The evidence with more images, whose labels are random."""
    rng, more, view = np.random.default_rng(seed), len(embeddings), evidence.views[0]
    rows = np.arange(len(view.rows) + more, dtype=np.int32)
    return replace(
        evidence,
        labels=np.r_[
            evidence.labels, rng.integers(len(evidence.classes), size=more, dtype=np.int32)
        ],
        splits=np.r_[evidence.splits, np.zeros(more, np.uint8)],
        keys=np.r_[evidence.keys, rng.integers(2**64, size=more, dtype=np.uint64)],
        views=(ModelView(view.prompts, rows, np.vstack([view.embeddings, embeddings])),),
    )
