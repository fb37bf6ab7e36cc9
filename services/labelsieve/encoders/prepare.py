"""Prepares a model for this machine, once: reference outputs, an export, the choice of engine."""

import logging
import math
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import torch

from labelsieve.encoders.card import CARD, PROBES, Card, files_digest
from labelsieve.encoders.engine_loading import open_engine
from labelsieve.encoders.engines import ENGINES, Embeddings, Engine, agreement, candidates
from labelsieve.encoders.probes import probe_pixels
from labelsieve.encoders.towers import ImageEncoder, Towers, inference
from labelsieve.errors import PreconditionError
from labelsieve.images.preprocess import Pixels

log = logging.getLogger(__name__)

_MARGIN = 1.3
"""How much faster an engine must be than a preferred one, so that noise does not decide."""
_FAST_ENOUGH = {"cpu": 1e-3, "cuda": 2e-5}
"""Seconds an image below which decoding takes the time, and no other engine is worth a try."""
_GPU_COPIES = 64


class Trial(NamedTuple):
    """An engine that agrees with the reference, and its seconds an image."""

    name: str
    engine: Engine
    seconds: float


def prepare(towers: Towers, folder: Path, *, device: str, engine: str) -> tuple[Card, Engine]:
    """Fill `folder`, whole or not at all, and give its card and its engine. Hold its lock."""
    staging = folder.with_suffix(".partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        pixels = probe_pixels(towers.preprocess)
        with inference("cpu"):
            reference = ImageEncoder(towers.visual, towers.preprocess)(torch.tensor(pixels)).numpy()
        best, trials = _Contest(towers, staging, device, pixels, reference).run(engine)
        for file in list(staging.iterdir()):
            if not file.name.startswith(f"{best.name}."):
                file.unlink()
        probes = safetensors.numpy.save({"pixels": pixels, "embeddings": reference})
        (staging / PROBES).write_bytes(probes)
        card = Card(
            model=towers.id,
            preprocess=towers.preprocess,
            dimensions=reference.shape[1],
            reads_text=towers.reads_text,
            logit_scale=towers.logit_scale,
            logit_bias=towers.logit_bias,
            engine=best.name,
            device=device,
            precision=ENGINES[best.name].precision[device],
            trials=trials,
            files_digest=files_digest(staging),
        )
        (staging / CARD).write_text(card.model_dump_json(indent=2))
        shutil.rmtree(folder, ignore_errors=True)
        staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return card, best.engine


class _Contest(NamedTuple):
    towers: Towers
    folder: Path
    device: str
    pixels: Pixels
    reference: Embeddings

    def run(self, setting: str) -> tuple[Trial, dict[str, str]]:
        """The winner among the engines that `setting` allows, and what became of each."""
        best, outcomes = None, {}
        for name in candidates(setting, self.device):
            if best and best.seconds < _FAST_ENOUGH[self.device]:
                break
            to_beat = best.seconds / _MARGIN if best else math.inf
            try:
                trial, cosine = self._try(name, to_beat)
            except (OSError, MemoryError):  # These pass, and must not decide for good.
                raise
            except Exception as error:  # Exporters and runtimes fail in many ways; others remain.
                outcomes[name] = " ".join(str(error).split())[:200] or type(error).__name__
                continue
            outcomes[name] = f"{1 / trial.seconds:.1f} images/s, cosine {cosine:.5f}"
            if trial.seconds < to_beat:
                best = trial
            del trial  # Frees a loser before the next engine is loaded.
        log.debug("Engines for %s: %s", self.towers.id.name, outcomes)
        if best is None:
            reasons = "; ".join(f"{name}: {outcome}" for name, outcome in outcomes.items())
            raise PreconditionError(
                f"{self.towers.id.name} cannot run on {self.device} ({reasons}): "
                "set LABELSIEVE_ENGINE to another engine, or check the model's weights"
            )
        return best, outcomes

    def _try(self, name: str, to_beat: float) -> tuple[Trial, float]:
        if ENGINES[name].library == "onnx":
            from labelsieve.encoders.onnx_export import export

            export(self.towers, self.folder, name)
        engine = open_engine(name, self.device, self.folder, lambda: self.towers)
        halves = np.split(self.pixels, 2)
        copies = (_GPU_COPIES if self.device == "cuda" else 1, 1, 1, 1)
        seconds, outputs = math.inf, []
        for half in (*halves, halves[0]):  # The first run is slowed by setting up.
            took, embeddings = self._timed(name, engine, np.tile(half, copies))
            seconds = min(seconds, took)
            outputs.append(embeddings[: len(half)])
            if self.device == "cpu" and seconds > 10 * to_beat:  # Its arithmetic is emulated.
                raise RuntimeError("far slower than another engine")
        cosine = agreement(np.concatenate(outputs[:2]), self.reference)
        if cosine < ENGINES[name].min_cosine:
            raise RuntimeError(f"its cosine to the reference output is only {cosine:.4f}")
        return Trial(name, engine, seconds), cosine

    def _timed(self, name: str, engine: Engine, pixels: Pixels) -> tuple[float, Embeddings]:
        """Seconds an image. On a CPU they are one core's, which other programs do not inflate."""
        on_cpu = self.device == "cpu"
        clock = time.thread_time if on_cpu else time.perf_counter
        cores = torch.get_num_threads() if on_cpu and ENGINES[name].library == "torch" else 1
        start = clock()
        embeddings = engine(pixels)
        return max(clock() - start, 1e-9) * cores / len(pixels), embeddings
