"""Scoring new rows against a saved profile, beside an audit of all the rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.quality.cases import Setting, draw
from benchmarks.quality.methods import as_scanned
from labelsieve.domain.evidence import Evidence, ModelView
from labelsieve.inference.audit import score
from labelsieve.inference.profile import Profile

SETTINGS = (
    Setting("cifar10n", "all", "aggre", 0),
    Setting("cifar10n", "all", "worst", 0),
    Setting("eurosat", "all", "symmetric", 0.25),
    Setting("eurosat", "all", "look-alike", 0.25),
    Setting("caltech", "all", "pair", 0.25),
    Setting("steel", "all", "symmetric", 0.25),
)


def run(folder: Path, models: tuple[str, ...]) -> None:
    """Print the AUROC of `quality` on a third of the rows, which the profile has not seen."""
    print(
        "| Setting | Audit of all rows | Profile | Class names alone |\n| --- | --- | --- | --- |"
    )
    for setting in SETTINGS:
        evidence, truth = draw(folder, setting, 0, models)
        held = np.random.default_rng(0).random(len(truth)) < 1 / 3
        new = _take(evidence, held)
        profiles = (
            as_scanned(_take(evidence, ~held)).profile(),
            Profile.assumed([view.prompts for view in new.views]),
        )
        qualities = [as_scanned(evidence).findings().posterior.quality[held]]
        qualities += [score(new.labels, new.views, profile).quality for profile in profiles]
        areas = (f"{roc_auc_score(new.labels == truth[held], each):.3f}" for each in qualities)
        print(f"| {setting} | {' | '.join(areas)} |", flush=True)


def _take(evidence: Evidence, rows: np.ndarray) -> Evidence:
    kept = np.arange(rows.sum(), dtype=np.int32)
    views = tuple(ModelView(view.prompts, kept, view.embeddings[rows]) for view in evidence.views)
    columns = {name: getattr(evidence, name)[rows] for name in ("labels", "splits", "keys")}
    return replace(evidence, views=views, **columns)
