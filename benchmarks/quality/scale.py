"""Time and memory of an audit from embeddings, on synthetic classes."""

import resource
import time
from dataclasses import replace

import numpy as np

from benchmarks import data
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.evidence import ClassEmbeddings, Evidence, ModelId, ModelView
from labelsieve.inference.arrays import runs
from labelsieve.inference.audit import audit


def run(rows: int, classes: int, noise: float) -> None:
    """Audit on CLIP's view, then as a scan with the default models does. The peak never falls."""
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=rows).astype(np.int32)
    evidence = Evidence(
        classes=ClassList(classes=tuple(ClassSpec(label=str(c)) for c in range(classes))),
        labels=data.symmetric_noise(truth, noise, 1),
        splits=np.zeros(rows, np.uint8),
        keys=np.arange(rows, dtype=np.uint64),
        views=(_view("clip", truth, np.arange(rows), 512, rng),),
    )
    _timed("CLIP alone", evidence, truth)
    clip, dino = evidence.views[0], _view("dino", truth, np.arange(rows), 768, rng)
    dino = replace(dino, prompts=ClassEmbeddings.none(dino.model, 768))
    needed = _timed("With DINOv2", replace(evidence, views=(clip, dino)), truth)
    views = clip, _view("siglip", truth, np.flatnonzero(needed), 768, rng), dino
    _timed(f"And SigLIP 2 on {needed.mean():.0%}", replace(evidence, views=views), truth)


def _timed(name: str, evidence: Evidence, truth: data.Labels) -> np.ndarray:
    start, cpu = time.perf_counter(), time.process_time()
    findings = audit(evidence)
    left = (findings.posterior.candidates[:, 0] != truth).mean()
    print(
        f"{name}: {time.perf_counter() - start:.0f} s ({time.process_time() - cpu:.0f} s of CPU), "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB, "
        f"wrong labels {(evidence.labels != truth).mean():.1%} to {left:.1%}",
        flush=True,
    )
    return findings.needs_verifier


def _view(
    name: str, truth: data.Labels, rows: np.ndarray, width: int, rng: np.random.Generator
) -> ModelView:
    """Gaussian classes with a falling spectrum, whose prompts are their means with some noise."""
    count, spectrum = truth.max() + 1, np.arange(1, width + 1, dtype=np.float32) ** -0.5
    means = 0.28 * spectrum * rng.standard_normal((count, width), np.float32)
    prompts = data.unit(means / spectrum + 0.3 * rng.standard_normal((count, width), np.float32))
    embeddings = np.empty((len(rows), width), np.float16)
    for part in runs(len(rows), 8192):
        spread = spectrum * rng.standard_normal((part.stop - part.start, width), np.float32)
        embeddings[part] = data.unit(0.1 + means[truth[rows[part]]] + spread)
    model = ModelId(name=name, revision="", preprocessing="")
    classes = ClassEmbeddings(model, prompts, prompts, np.zeros(count, np.float32), 50.0)
    return ModelView(classes, rows.astype(np.int32), embeddings)
