"""The jobs of one trainer: kept in a folder, and run one at a time in the order of their making."""

import logging
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from xxhash import xxh3_128_hexdigest

from labelsieve import atomic
from labelsieve.artifacts.bundle import Header, parse_header
from labelsieve.artifacts.store import Store
from labelsieve.artifacts.tuned import write_tuned
from labelsieve.domain.job import Job, JobSpec, JobState
from labelsieve.errors import AlreadyExistsError, InputError, NotFoundError, OverloadedError
from labelsieve.limits import LIMITS
from labelsieve.remote.connections import Connections
from labelsieve.rpc.calls import check_caller
from labelsieve.settings import Settings
from labelsieve.trainer.jobs import worker
from labelsieve.trainer.jobs.checks import check_job
from labelsieve.trainer.jobs.tracker import FINISHED, JOBS, PROGRESS, Tracker

log = logging.getLogger(__name__)

_FILE = "job.json"
_PATIENCE_SECONDS = 5
"""How long a call is retried before the job says that it is waiting."""


class _JobFile(Header):
    format: str = "labelsieve job"
    format_version: int = 1
    job: Job


class Queue:
    """Takes up the unfinished jobs in `settings.jobs`, but for those that another trainer holds."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, Store(settings.store)
        self._changed = threading.Condition()
        self._jobs: dict[str, Job] = {}
        self._held: dict[str, BaseFileLock] = {}
        self._interrupt: Callable[[], None] = lambda: None
        self._closed = False
        for job in sorted(self._read_all(), key=lambda job: job.create_time):
            if job.finished:
                self._jobs[job.id] = job
            else:
                with suppress(Timeout), self._changed:
                    self._enqueue(job)
        self._thread = threading.Thread(target=self._work, name="trainer", daemon=True)
        self._thread.start()

    def create(self, spec: JobSpec, request_id: str) -> Job:
        """Check a job and queue it, unless `request_id` has made one already."""
        job_id = xxh3_128_hexdigest((request_id or uuid.uuid4().hex).encode())[:16]
        with self._changed:
            if earlier := self._admit(job_id, spec):
                return earlier
        check_job(spec, self._settings)
        with self._changed:
            try:
                return self._admit(job_id, spec) or self._enqueue(Job(id=job_id, spec=spec))
            except Timeout:
                raise AlreadyExistsError(f"another trainer is running the job {job_id}") from None

    def retry(self, job_id: str) -> Job:
        """Queue a failed job again. It goes on from its checkpoints."""
        with self._changed:
            job = self.get(job_id)
            return self._enqueue(Job(id=job.id, spec=job.spec, create_time=job.create_time))

    def get(self, job_id: str) -> Job:
        """A job as it is now."""
        if job := self._jobs.get(job_id):
            return job
        raise NotFoundError(f"there is no job {job_id[:80]!r}: `labelsieve jobs` lists them")

    def all(self) -> list[Job]:
        """Every job, oldest first."""
        with self._changed:
            return list(self._jobs.values())

    def watch(self, job_id: str) -> Iterator[Job]:
        """A job now and after changes, until it has finished or the caller has gone."""
        yield (job := self.get(job_id))
        while not job.finished:
            check_caller()
            with self._changed:
                if self._jobs[job_id] is job:
                    self._changed.wait(0.5)
            if self._jobs[job_id] is not job:
                yield (job := self._jobs[job_id])

    def cancel(self, job_id: str) -> Job:
        """End a job that has not finished. From now on it cannot write a model."""
        with self._changed:
            job = self.get(job_id)
            self._update(job_id, {"state": JobState.CANCELLED})
            if job.state == JobState.RUNNING:
                self._interrupt()
            return self.get(job_id)

    def alive(self) -> bool:
        """Whether jobs are still being run."""
        return self._thread.is_alive()

    def close(self) -> None:
        """Stop the running job after its current step. The next trainer resumes it."""
        with self._changed:
            self._closed = True
            self._interrupt()
            self._changed.notify_all()
        self._thread.join()
        for job_id in list(self._held):
            JOBS.labels(_word(self._jobs[job_id].state)).dec()
            self._held.pop(job_id).release()

    def _admit(self, job_id: str, spec: JobSpec) -> Job | None:
        """The job that this request made before, or None if there is room for a new one."""
        if earlier := self._jobs.get(job_id):
            if earlier.spec != spec:
                raise AlreadyExistsError(f"this request made the job {job_id}, with another spec")
            return earlier
        try:
            self._store.check_free("models", spec.output)
        except AlreadyExistsError as error:
            raise AlreadyExistsError(
                f"{error}, or copy that model with `labelsieve pull {spec.output}`"
            ) from None
        for other in self._held:
            if self._jobs[other].spec.output == spec.output:
                raise AlreadyExistsError(
                    f"the job {other} is making {spec.output}: choose another name"
                )
        if len(self._held) >= LIMITS["queued_jobs"]:
            raise OverloadedError(
                f"the trainer is at its limit of {LIMITS['queued_jobs']} (queued_jobs): retry"
            )
        return None

    def _enqueue(self, job: Job) -> Job:
        job = job.model_copy(update={"state": JobState.QUEUED})
        self._folder(job).mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._folder(job) / ".lock", thread_local=False)
        lock.acquire(blocking=False)
        self._write(job)
        self._jobs[job.id], self._held[job.id] = job, lock
        JOBS.labels("queued").inc()
        self._changed.notify_all()
        return job

    def _update(self, job_id: str, fields: dict[str, Any]) -> None:
        """Change a job, unless it has finished."""
        with self._changed:
            before = self._jobs[job_id]
            if before.finished:
                return
            job = self._jobs[job_id] = before.model_copy(update=fields)
            self._changed.notify_all()
            if job.state != before.state:
                JOBS.labels(_word(before.state)).dec()
                if job.finished:
                    self._finish(job)
                else:
                    JOBS.labels(_word(job.state)).inc()

    def _finish(self, job: Job) -> None:
        job = self._jobs[job.id] = job.model_copy(
            update={"stage": "", "steps_done": 0, "steps_total": 0}
        )
        FINISHED.labels(job.spec.method, job.spec.recipe, _word(job.state)).inc()
        try:
            self._write(job)
        except OSError as error:
            log.error("The end of the job %s could not be recorded: %s", job.id, error)
        self._held.pop(job.id).release()

    def _work(self) -> None:
        patience = min(self._settings.retry_seconds, _PATIENCE_SECONDS)
        settings = self._settings.model_copy(update={"retry_seconds": patience})
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._held or self._closed)
                if self._closed:
                    return
                job = self._jobs[next(iter(self._held))]
                tracker = Tracker(job.spec, partial(self._update, job.id))
                connections = Connections(settings, patient=True)
                self._interrupt = partial(_interrupt, tracker, connections)
                self._update(job.id, {"state": JobState.RUNNING})
            with connections:
                self._run(job, connections, tracker)
            PROGRESS.set(0)

    def _run(self, job: Job, connections: Connections, tracker: Tracker) -> None:
        checkpoints = self._folder(job) / "checkpoints"
        try:
            if record := worker.stored_record(job, self._store):
                self._update(job.id, worker.success(job, record))
            else:
                model = worker.train(job, checkpoints, connections, tracker)
                with self._changed:  # A cancellation comes wholly before this, or wholly after.
                    tracker.progress.stage("Writing the model")
                    write_tuned(self._store.url("models", job.spec.output), model)
                    self._update(job.id, worker.success(job, model.record))
        except Exception as error:
            if not tracker.stop.is_set():
                self._update(job.id, worker.failure(error))
        if self._jobs[job.id].state in (JobState.SUCCEEDED, JobState.CANCELLED):
            shutil.rmtree(checkpoints, ignore_errors=True)

    def _folder(self, job: Job) -> Path:
        return self._settings.jobs / job.id

    def _write(self, job: Job) -> None:
        text = _JobFile(job=job).model_dump_json(indent=2)
        atomic.write_bytes(self._folder(job) / _FILE, text.encode())

    def _read_all(self) -> Iterator[Job]:
        for file in self._settings.jobs.glob(f"*/{_FILE}"):
            try:
                yield parse_header(file.read_bytes(), _JobFile, str(file)).job
            except (InputError, OSError) as error:
                log.warning("A job is left out: %s", error)


def _interrupt(tracker: Tracker, connections: Connections) -> None:
    tracker.stop.set()
    connections.close()


def _word(state: JobState) -> str:
    return state.name.lower()
