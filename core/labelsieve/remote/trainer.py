"""Calls the Trainer service."""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from labelsieve.artifacts.bundle import HEADER, WEIGHTS
from labelsieve.artifacts.tuned import TunedModel, read_tuned
from labelsieve.domain.job import Job, JobSpec, JobState
from labelsieve.errors import CancelledError, LabelsieveError, UnavailableError
from labelsieve.rpc.connection import Connection
from labelsieve.rpc.messages import from_message, to_message
from labelsieve.rpc.status import BY_REASON
from labelsieve.v1 import trainer_pb2, trainer_pb2_grpc


class RemoteTrainer:
    """Creates and follows tuning jobs."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stub = trainer_pb2_grpc.TrainerStub(connection.channel)

    def create(self, spec: JobSpec, *, request_id: str = "") -> Job:
        """Queue a job, or return the one that `request_id` already made."""
        request = trainer_pb2.CreateJobRequest(
            spec=to_message(spec, trainer_pb2.JobSpec), request_id=request_id or uuid.uuid4().hex
        )
        return from_message(self._connection.call(self._stub.CreateJob, request), Job)

    def get(self, job_id: str) -> Job:
        """The job as it is now."""
        request = trainer_pb2.GetJobRequest(id=job_id)
        return from_message(self._connection.call(self._stub.GetJob, request), Job)

    def jobs(self, *, page_size: int = 0) -> Iterator[Job]:
        """Every job, oldest first."""
        request = trainer_pb2.ListJobsRequest(page_size=page_size)
        while True:
            page = self._connection.call(self._stub.ListJobs, request)
            yield from (from_message(job, Job) for job in page.jobs)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def watch(self, job_id: str, changed: Callable[[Job], None] = lambda _: None) -> Job:
        """Tell `changed` of each change, across restarts of the trainer, and return the last."""

        def follow(messages: Iterator[trainer_pb2.Job]) -> Job | None:
            job = None
            try:
                with self._connection.translating():
                    for message in messages:
                        changed(job := from_message(message, Job))
            except UnavailableError:
                if job is None:  # Otherwise this is a new outage, with its own time to recover.
                    raise
            return job

        request = trainer_pb2.WatchJobRequest(id=job_id)
        while True:
            job = self._connection.stream(self._stub.WatchJob, lambda: request, follow)
            if job and job.finished:
                return job

    def cancel(self, job_id: str) -> Job:
        """Stop a job. A finished one stays as it is."""
        request = trainer_pb2.CancelJobRequest(id=job_id)
        return from_message(self._connection.call(self._stub.CancelJob, request), Job)

    def read_model(self, name: str) -> TunedModel:
        """The tuned model of this name in the trainer's store."""

        def receive(pieces: Iterator[trainer_pb2.ReadModelResponse]) -> TunedModel:
            with tempfile.TemporaryDirectory(prefix="labelsieve-") as folder:
                for piece in pieces:
                    with Path(folder, HEADER if piece.file == HEADER else WEIGHTS).open("ab") as f:
                        f.write(piece.data)
                return read_tuned(folder)

        request = trainer_pb2.ReadModelRequest(model=name)
        return self._connection.stream(self._stub.ReadModel, lambda: request, receive)


def error_of(job: Job) -> LabelsieveError:
    """Why a job ended without a model."""
    if job.state == JobState.CANCELLED:
        return CancelledError(f"the job {job.id} was cancelled")
    return BY_REASON.get(job.error_reason, LabelsieveError)(job.error_message)
