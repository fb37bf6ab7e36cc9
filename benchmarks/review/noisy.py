"""CIFAR-10N `random1`: the wrong labels left after questions on a tenth of the rows."""

from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.quality.peer import cleanlab_probabilities, cleanlab_suggestions
from benchmarks.review.simulation import MODEL, SCANS, simulate
from benchmarks.tuning import common
from labelsieve.domain.evidence import Evidence
from labelsieve.inference.decisions import final_labels

SHEET = 100


def down_cleanlabs_ranking(
    evidence: Evidence, truth: data.Labels, questions: int
) -> dict[str, int]:
    """The wrong labels left by asking about the labels that cleanlab trusts least.

    The rows that nobody is asked about take cleanlab's suggestions, which is in its favour.
    """
    given, probabilities = evidence.labels, cleanlab_probabilities(evidence)
    asked = np.argsort(probabilities[np.arange(len(given)), given])[:questions]
    others = probabilities[asked]
    others[np.arange(questions), given[asked]] = 0
    labels = cleanlab_suggestions(evidence).copy()
    left = {"no questions": np.sum(labels != truth)}
    labels[asked] = np.where(given[asked] == truth[asked], given[asked], others.argmax(axis=1))
    left["yes/no answers"] = np.sum(labels != truth)
    labels[asked] = truth[asked]
    return left | {"answers that name the true class": np.sum(labels != truth)}


def report(folder: Path, seeds: range) -> None:
    """Print the wrong labels left by cleanlab and by us, on the same embeddings."""
    cifar = data.load(folder, "cifar10n")
    given, questions = cifar.human["random1"], len(cifar) // 10
    print(f"{np.sum(given != cifar.truth)} of {len(cifar)} are wrong; {questions} questions")
    for scan, alone in SCANS.items():
        evidence = (
            cifar.evidence(given, [MODEL]) if alone else common.with_verifiers(cifar, given, MODEL)
        )
        print(scan)
        for how, left in down_cleanlabs_ranking(evidence, cifar.truth, questions).items():
            print(f"  cleanlab, {how}: {left}", flush=True)
        for seed in seeds:
            scanned = common.scanned(cifar, given, MODEL, alone=alone, seed=seed)
            first, *_, last = simulate(scanned, cifar.truth, questions, SHEET)
            for state in (first, last):
                posterior = state.findings.posterior
                exported = np.sum(final_labels(state.evidence, posterior) != cifar.truth)
                suggested = np.sum(posterior.candidates[:, 0] != cifar.truth)
                print(
                    f"  labelsieve, seed {seed}, {len(state.answers)} answers: "
                    f"{exported} in an export, {suggested} among the suggestions",
                    flush=True,
                )
