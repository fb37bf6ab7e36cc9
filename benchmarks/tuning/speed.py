"""The CPU time of the whole `labelsieve tune srr` command, against the paper's schedule.

The command runs on a scan's embeddings, and on image files that no model has seen. The baseline's
step is timed in the same run, and multiplied by the steps of 200 epochs.
"""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.data import MODELS, symmetric_noise
from benchmarks.speed.usage import usage_of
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


def time_command(data: Path, *options: str, cache: Path | None = None) -> float:
    """The CPU seconds from start to finish."""
    command = [sys.executable, "-m", "labelsieve.cli", "tune", "srr", data, *options]
    command += ["--out", f"{data}-model"]
    env = os.environ | {"LABELSIEVE_CACHE": str(cache or Settings().cache)}
    return usage_of(lambda: subprocess.run(command, env=env, stdout=sys.stderr, check=True)).cpu


def seconds_from_files(data: Path, name: str, evidence: Evidence, scratch: Path) -> float:
    """The command on the images of `evidence` in class folders, with only the models cached."""
    if name not in SETS[:2]:
        return math.nan
    train = common.train_and_test(data, name)[0].sample(SHOTS, 0)
    images, cache = scratch / f"{name}-images", scratch / f"{name}-cache"
    for image, label in zip(train.ids, evidence.labels, strict=True):
        folder = images / evidence.classes.labels[label]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(train.folder / image, folder / image.replace("/", "-"))
    cache.mkdir()
    (cache / "models").symlink_to(Settings().cache / "models")
    return time_command(images, "--model", MODELS["rn50"], cache=cache)


def paper_seconds(evidence: Evidence) -> float:
    """The paper's schedule on the CPU. Above 100 classes one step would not fit in memory."""
    if len(evidence.classes) > 100:
        return math.nan
    coop = step.coop_step(step.random_model(), evidence.classes, torch.device("cpu"))
    steps = SrrSettings.epochs * math.ceil(len(evidence.keys) / SrrSettings.batch)
    return steps * step.seconds(coop, 2, time.process_time)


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
        measured = {name: time_command(Path(scratch, name)) for name in sets}
        from_files = {
            name: seconds_from_files(options.data, name, evidence, Path(scratch))
            for name, evidence in sets.items()
        }
    common.print_header(
        ["Set", "From a scan, s", "From files, s", "Paper's schedule, min", "Ratio"]
    )
    for name, ours in measured.items():
        theirs, whole = paper_seconds(sets[name]), from_files[name]
        common.print_row([name, ours, whole, theirs / 60, theirs / whole])


if __name__ == "__main__":
    main()
