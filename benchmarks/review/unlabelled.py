"""Unlabelled EuroSAT: the test accuracy of `tune hvl` after so many questions."""

from pathlib import Path

import numpy as np

from benchmarks.review.simulation import MODEL, SCANS, simulate
from benchmarks.tuning import common
from labelsieve.domain.annotations import NO_LABEL
from labelsieve.domain.evidence import Evidence
from labelsieve.trainer.data.soft_labels import SoftLabels

SHEET = 50
SHOWN = (100, 300, 500)


def report(folder: Path, seeds: range) -> None:
    """Print the accuracy at each count of questions, and that of training on all true labels."""
    train, test = common.train_and_test(folder, "eurosat")
    known = common.certain(train.truth, len(train.classes))

    def accuracy(evidence: Evidence, seed: int, soft_labels: SoftLabels | None = None) -> float:
        classifier = common.tuned(evidence, soft_labels, model=MODEL, seed=seed)
        return common.accuracy(classifier, test, MODEL)

    for scan, alone in SCANS.items():
        table = []
        common.print_header([scan, *map(str, SHOWN), "All true labels"])
        for seed in seeds:
            evidence = common.scanned(
                train, np.full(len(train), NO_LABEL), MODEL, alone=alone, seed=seed
            )
            rounds = simulate(evidence, train.truth, SHOWN[-1], SHEET)
            fits = [state.evidence for state in rounds if len(state.answers) in SHOWN]
            figures = [accuracy(fit, seed) for fit in fits]
            table.append([*figures, accuracy(evidence, seed, known)])
            common.print_row([f"Seed {seed}", *table[-1]])
        common.print_row(["Mean", *np.mean(table, axis=0)])
