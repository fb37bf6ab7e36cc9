"""Turns a running job's stages into its status and its metrics, and stops it on request."""

import threading
from collections.abc import Callable
from itertools import product
from typing import Any

from prometheus_client import Counter, Gauge

from labelsieve.domain.job import JobSpec
from labelsieve.errors import CancelledError
from labelsieve.progress import Progress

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


class Tracker:
    """Passes changed fields of a `Job` to `update`. Once `stop` is set, its calls raise."""

    def __init__(self, spec: JobSpec, update: Callable[[dict[str, Any]], None]) -> None:
        self.stop = threading.Event()
        self._steps = STEPS.labels(spec.method, spec.recipe)
        self._update = update
        self._done = 0.0
        self.progress = Progress(self._report_stage)

    def report_noise(self, share: float) -> None:
        """Publish an estimate of the share of wrong labels before the job ends."""
        self._report(estimated_noise=max(share, 0.0))

    def count_step(self) -> None:
        """Count one step of an optimizer."""
        self._steps.inc()
        self._report()

    def _report_stage(self, title: str, done: int, total: int, share: float) -> None:
        self._done = max(self._done, share)
        PROGRESS.set(self._done)
        self._report(stage=title, steps_done=done, steps_total=total, progress=self._done)

    def _report(self, **fields: Any) -> None:
        if self.stop.is_set():
            raise CancelledError("the job was stopped")
        if fields:
            self._update(fields)
