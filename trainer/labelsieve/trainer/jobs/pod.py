"""Runs one job and serves `Trainer` for it meanwhile, as a Kubernetes Job's Pod does."""

import threading
from concurrent.futures import Future
from pathlib import Path

import grpc

from labelsieve.domain.job import Job, JobSpec, JobState
from labelsieve.errors import InputError, PreconditionError
from labelsieve.remote.trainer import error_of
from labelsieve.rpc.server import Server
from labelsieve.settings import Settings
from labelsieve.trainer.finite import NonFiniteError
from labelsieve.trainer.jobs import worker
from labelsieve.trainer.jobs.queue import Queue
from labelsieve.trainer.jobs.servicer import TrainerServicer
from labelsieve.v1 import trainer_pb2 as pb

_REQUEST_ID = "the only job"
_REPORT_BYTES = 4096
"""What Kubernetes keeps of a termination message."""


class _PodServicer(TrainerServicer):
    def CreateJob(self, request: pb.CreateJobRequest, context: grpc.ServicerContext) -> pb.Job:
        """Refuse."""
        raise PreconditionError("this trainer runs one job and then ends: create a TuningJob")


def run(spec: JobSpec, folder: Path, settings: Settings) -> Job | None:
    """The finished job, or None if a signal came first. A later call resumes from `folder`."""
    settings = settings.model_copy(update={"jobs": folder})
    servicer, done, result = _PodServicer(settings), threading.Event(), Future[Job]()

    def follow() -> None:
        try:
            result.set_result(_follow(servicer.queue, spec))
        except Exception as error:
            result.set_result(Job(id="", spec=spec, **worker.failure(error)))
        done.set()

    server = Server([servicer], settings)
    server.listen()
    threading.Thread(target=follow, name="job", daemon=True).start()
    server.run(done)
    return result.result() if result.done() else None


def is_final(job: Job) -> bool:
    """Whether a job that ended without a model would only end so again."""
    return (
        job.state == JobState.CANCELLED
        or job.error_reason == NonFiniteError.reason
        or isinstance(error_of(job), InputError)
    )


def short_report(job: Job) -> str:
    """The job as JSON that fits a termination message."""
    job = job.model_copy(update={"notes": [], "error_message": job.error_message[:600]})
    if len(job.model_dump_json(exclude_defaults=True).encode()) > _REPORT_BYTES:
        spec = JobSpec(
            method=job.spec.method, data=job.spec.data[:100], output=job.spec.output[:253]
        )
        job = job.model_copy(update={"spec": spec})
    return job.model_dump_json(exclude_defaults=True)


def _follow(queue: Queue, spec: JobSpec) -> Job:
    was_failed = any(job.state == JobState.FAILED for job in queue.all())
    job = queue.create(spec, _REQUEST_ID)
    if was_failed and job.state == JobState.FAILED:
        queue.retry(job.id)
    *_, last = queue.watch(job.id)
    return last
