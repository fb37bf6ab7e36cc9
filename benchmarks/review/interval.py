"""How often the interval holds the true number of wrong labels left."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.review.simulation import MODEL, Round, simulate
from benchmarks.tuning import common
from labelsieve.domain.annotations import NO_LABEL
from labelsieve.review.estimate import estimate_errors

ROWS_A_CLASS = {"cifar10n": 100, "eurosat": 100, "caltech": 8, "steel": 50}
NOISES = ("clean", "symmetric 25%", "pair 40%", "look-alike 25%", "unlabelled")
SHEETS = 4
SHARE_ASKED = 0.3


def reviews(
    folder: Path, name: str, seeds: range
) -> Iterator[tuple[str, data.Labels, list[Round]]]:
    """Reviews of samples of a set. Odd seeds have CLIP alone, and even ones every model."""
    whole = data.load(folder, name).train()
    for noise in (*NOISES, *whole.human):
        for seed in seeds:
            sample = whole.sample(ROWS_A_CLASS[name], seed)
            labels = _labels(sample, noise, seed)
            evidence = common.scanned(sample, labels, MODEL, alone=bool(seed % 2), seed=seed)
            sheet = int(SHARE_ASKED * len(sample) / SHEETS)
            yield noise, sample.truth, list(simulate(evidence, sample.truth, SHEETS * sheet, sheet))


def report(folder: Path, seeds: range) -> None:
    """Print, for each set, the intervals that held after each sheet and at the end."""
    print("| Set | Reviews | Held at the end | Held after any sheet | Median truth, low, high |")
    everything = []
    for name in data.SETS:
        figures = [
            [_figures(state, truth) for state in rounds[1:]]
            for _, truth, rounds in reviews(folder, name, seeds)
        ]
        _print_row(name, np.array(figures))
        everything += figures
    _print_row("all", np.array(everything))


def _figures(state: Round, truth: data.Labels) -> tuple[int, int, int]:
    estimate = estimate_errors(state.beliefs, state.answers)
    return np.sum(state.beliefs.standing != truth), estimate.low, estimate.high


def _print_row(name: str, figures: np.ndarray) -> None:
    true, low, high = np.moveaxis(figures, 2, 0)
    held = (low <= true) & (true <= high)
    medians = ", ".join(f"{median:.0f}" for median in np.median(figures[:, -1], axis=0))
    print(
        f"| {name} | {len(held)} | {held[:, -1].mean():.0%} | {held.mean():.0%} | {medians} |",
        flush=True,
    )


def _labels(sample: data.LabelledSet, noise: str, seed: int) -> data.Labels:
    truth, points = sample.truth, sample.view(MODEL).embeddings
    return {
        "clean": truth,
        "symmetric 25%": data.symmetric_noise(truth, 0.25, seed),
        "pair 40%": data.pair_noise(truth, 0.4, seed),
        "look-alike 25%": data.lookalike_noise(truth, 0.25, seed, points),
        "unlabelled": np.full(len(truth), NO_LABEL),
        **sample.human,
    }[noise]
