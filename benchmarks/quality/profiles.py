"""Scoring new rows against a saved profile, beside an audit of all the rows."""

from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.quality.cases import Setting, with_default_models
from benchmarks.quality.methods import as_scanned, print_table
from labelsieve.inference.profile import Profile

SETTINGS = (
    Setting("cifar10n", "all", "aggre", 0),
    Setting("cifar10n", "all", "worst", 0),
    Setting("eurosat", "all", "symmetric", 0.25),
    Setting("eurosat", "all", "look-alike", 0.25),
    Setting("caltech", "all", "pair", 0.25),
    Setting("steel", "all", "symmetric", 0.25),
)


def run(folder: Path) -> None:
    """Print the AUROC of `quality` on a third of the rows, which the profile has not seen."""
    print_table(_row(folder, setting) for setting in SETTINGS)


def _row(folder: Path, setting: Setting) -> dict[str, object]:
    evidence, truth = with_default_models(folder, setting)
    held = np.random.default_rng(0).random(len(truth)) < 1 / 3
    old, new = (evidence.take(np.flatnonzero(rows)) for rows in (~held, held))
    assumed = Profile.assumed([view.prompts for view in new.views])
    qualities = {
        "Audit of all rows": as_scanned(evidence).findings.posterior.quality[held],
        "Profile": as_scanned(old).profile.score(new.labels, new.views).quality,
        "Class names alone": assumed.score(new.labels, new.views).quality,
    }
    right = new.labels == truth[held]
    return {"Setting": setting} | {
        k: f"{roc_auc_score(right, q):.3f}" for k, q in qualities.items()
    }
