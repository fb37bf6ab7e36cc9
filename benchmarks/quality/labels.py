"""Planted noise: the wrong labels left, beside cleanlab's, setting by setting."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from benchmarks.quality.cases import Setting, main_settings, with_default_models
from benchmarks.quality.methods import Outcome, print_table
from benchmarks.quality.peer import cleanlab


def run(folder: Path, pattern: str = "") -> None:
    """Print a row for each setting whose name matches, then a summary."""
    ratios: dict[Setting, float] = {}
    abstains: set[Setting] = set()

    def rows() -> Iterator[dict[str, object]]:
        for setting in (each for each in main_settings() if re.search(pattern, str(each))):
            case = with_default_models(folder, setting)
            ours, theirs = Outcome.scan(case), cleanlab(case)
            ratios[setting] = max(ours.left, 1) / max(theirs.left, 1)
            abstains.update([setting] * ours.abstains)
            yield {
                "Setting": setting,
                **ours.rate_cells(),
                "Left": f"{ours.left / len(case.truth):.1%}",
                "cleanlab: left": f"{theirs.left / len(case.truth):.1%}",
                "F1": f"{ours.f1:.3f}" if ours.wrong.any() else "",
                "ECE": f"{calibration_error(ours):.3f}",
                **ours.export_cell(),
            }

    print_table(rows())
    usual = [setting for setting in ratios if setting.rate <= 0.5]
    decided = [setting for setting in usual if setting not in abstains]
    for which, some in {"all": usual, "those that do not abstain": decided}.items():
        if some:
            print(
                f"- Wrong labels left over cleanlab's, geometric mean of the settings up to 50%, "
                f"{which} ({len(some)}): {gmean([ratios[setting] for setting in some]):.3f}"
            )


def calibration_error(outcome: Outcome) -> float:
    """The expected calibration error of `quality`, over ten bins of equal width."""
    bins = np.minimum(10 * outcome.doubt, 9).astype(int)
    return abs(np.bincount(bins, outcome.doubt - outcome.wrong)).sum() / len(bins)
