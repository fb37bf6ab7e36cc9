"""Turns a running job's stages into its status and its metrics, and stops it on request."""

import threading
from collections.abc import Callable
from itertools import product
from typing import Any

from prometheus_client import Counter, Gauge

from labelsieve.domain.job import JobSpec
from labelsieve.errors import CancelledError

JOBS = Gauge("labelsieve_tuning_jobs", "Tuning jobs that have not finished.", ["state"])
FINISHED = Counter(
    "labelsieve_tuning_jobs_finished", "Finished tuning jobs.", ["method", "recipe", "state"]
)
PROGRESS = Gauge("labelsieve_tuning_progress_ratio", "How much of the running job is done.")
STEPS = Counter("labelsieve_tuning_steps", "Steps of an optimizer.", ["method", "recipe"])

for _state in ("queued", "running"):
    JOBS.labels(_state)
for _kind in product(("srr", "hvl"), ("fast", "paper")):
    STEPS.labels(*_kind)
    for _state in ("succeeded", "failed", "cancelled"):
        FINISHED.labels(*_kind, _state)

_SPANS = {
    "Embedding images": (0.0, 0.2),
    "Embedding augmented views": (0.0, 0.3),
    "Asking the verifier": (0.2, 0.35),
    "Weighing the answers": (0.2, 0.35),
    "Training the head on text": (0.2, 0.21),
    "Self-training": (0.21, 0.6),
    "Tuning the prompts": (0.35, 0.95),
    "Learning from the answers": (0.6, 0.93),
    "Measuring accuracy": (0.95, 1.0),
}
"""Roughly where in a job each long stage starts and ends."""


class Tracker:
    """Passes changed fields of a `Job` to `update`. Once `stop` is set, its calls raise."""

    def __init__(self, spec: JobSpec, update: Callable[[dict[str, Any]], None]) -> None:
        self.stop = threading.Event()
        self._steps = STEPS.labels(spec.method, spec.recipe)
        self._update = update
        self._progress = 0.0

    def stage(self, title: str, total: int | None) -> Callable[[int], None]:
        """A `Stage`."""
        start, end = _SPANS.get(title, (0.0, 0.0))
        done = 0

        def advance(steps: int) -> None:
            nonlocal done
            done += steps
            self._progress = max(self._progress, start + (end - start) * done / (total or 1))
            PROGRESS.set(self._progress)
            self._report(
                stage=title, steps_done=done, steps_total=total or 0, progress=self._progress
            )

        advance(0)
        return advance

    def report_noise(self, share: float) -> None:
        """Publish an estimate of the share of wrong labels before the job ends."""
        self._report(estimated_noise=max(share, 0.0))

    def count_step(self) -> None:
        """Count one step of an optimizer."""
        self._steps.inc()
        self._report()

    def _report(self, **fields: Any) -> None:
        if self.stop.is_set():
            raise CancelledError("the job was stopped")
        if fields:
            self._update(fields)
