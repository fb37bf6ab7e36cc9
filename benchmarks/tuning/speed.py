"""The whole `labelsieve tune srr` command with embeddings cached, against the paper's schedule.

The baseline's step is timed in the same run, and multiplied by the steps of 200 epochs.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.data import MODELS, symmetric_noise
from benchmarks.tuning import common, step
from benchmarks.tuning.srr import SHOTS
from labelsieve.artifacts.run import Run, write_evidence, write_findings
from labelsieve.domain.evidence import Evidence, ModelView
from labelsieve.inference.audit import audit
from labelsieve.pipeline.embedding import embed_classes
from labelsieve.remote.models import RemoteClip
from labelsieve.settings import Settings
from labelsieve.stack import connect
from labelsieve.trainer.recipes.srr_paper import SrrSettings

SETS = ("eurosat", "caltech", "1000-classes")


def evidence_of(data: Path, name: str, clip: RemoteClip) -> Evidence:
    """16 images a class, a quarter of them mislabelled, as a scan with `clip` leaves them."""
    if name in SETS[:2]:
        train = common.train_and_test(data, name)[0].sample(SHOTS, 0)
        evidence = train.evidence(symmetric_noise(train.truth, 0.25, 0), ["rn50", "siglip2"])
        own, verifier = evidence.views
        return replace(
            evidence, views=(replace(own, prompts=embed_classes(clip, train.classes)[0]), verifier)
        )
    classes, rng = step.made_up_classes(1000), np.random.default_rng(0)
    prompts, truth = (
        embed_classes(clip, classes)[0],
        np.repeat(np.arange(1000, dtype=np.int32), SHOTS),
    )
    centres = prompts.macro + rng.normal(0, 0.03, prompts.macro.shape)
    points = centres[truth] + rng.normal(0, 0.05, (len(truth), centres.shape[1]))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    view = ModelView(prompts, np.arange(len(truth), dtype=np.int32), points.astype(np.float16))
    keys, splits = (
        rng.integers(1 << 63, size=len(truth), dtype=np.uint64),
        np.zeros(len(truth), np.uint8),
    )
    return Evidence(classes, symmetric_noise(truth, 0.25, 0), splits, keys, (view,))


def write_run(evidence: Evidence, folder: Path) -> None:
    """Write the run folder that holds `evidence`."""
    ids = [str(row) for row in range(len(evidence.keys))]
    labels = np.array(evidence.classes.labels)[evidence.labels].tolist()
    run = Run(None, ids, labels, evidence.splits, {}, evidence, audit(evidence))
    folder.mkdir()
    write_evidence(run, folder)
    write_findings(run, folder)


def time_command(run: Path) -> tuple[float, float]:
    """The seconds from start to finish, and the peak memory in GB."""
    command = [sys.executable, "-m", "labelsieve.cli", "tune", "srr", run, "--out", f"{run}-model"]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("the command failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def paper_seconds(evidence: Evidence) -> float:
    """The paper's schedule on the CPU. Above 100 classes one step would not fit in memory."""
    if len(evidence.classes) > 100:
        return math.nan
    coop = step.coop_step(step.random_model(), evidence.classes, torch.device("cpu"))
    steps = SrrSettings.epochs * math.ceil(len(evidence.keys) / SrrSettings.batch)
    return steps * step.seconds(coop, 2)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        with connect(Settings(model=MODELS["rn50"]), ["clip"]) as connections:
            clip = RemoteClip(connections.to("clip"))
            sets = {name: evidence_of(options.data, name, clip) for name in options.sets}
        for name, evidence in sets.items():
            write_run(evidence, Path(scratch, name))
        # A child's peak memory starts at its parent's, so the baselines come afterwards.
        measured = {name: time_command(Path(scratch, name)) for name in sets}
    common.print_header(["Set", "`tune srr`, s", "Peak, GB", "Paper's schedule, min", "Ratio"])
    for name, (ours, memory) in measured.items():
        theirs = paper_seconds(sets[name])
        common.print_row([name, ours, memory, theirs / 60, theirs / ours])


if __name__ == "__main__":
    main()
