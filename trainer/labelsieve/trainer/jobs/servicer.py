"""The Trainer service. Nothing here imports torch."""

import threading
import time
from collections.abc import Iterator

import grpc
from google.protobuf import json_format

from labelsieve.artifacts.bundle import HEADER, WEIGHTS, open_url
from labelsieve.artifacts.store import Store
from labelsieve.domain.job import Job, parse_spec
from labelsieve.errors import InputError, LabelsieveError, NotFoundError
from labelsieve.rpc.messages import to_message
from labelsieve.rpc.service import Service
from labelsieve.rpc.status import shown_to
from labelsieve.settings import Settings
from labelsieve.trainer.jobs.queue import Queue
from labelsieve.v1 import trainer_pb2 as pb

_PAGE = 100
_PIECE_BYTES = 1 << 20
_WATCH_PAUSE_SECONDS = 0.05


class TrainerServicer(Service):
    """Queues tuning jobs in `settings.jobs`, and writes their models to `settings.store`."""

    descriptor = pb.DESCRIPTOR.services_by_name["Trainer"]

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._queue: Queue | None = None
        self._starting = threading.Lock()

    @property
    def queue(self) -> Queue:
        """The jobs. Those that a kill left unfinished resume when this is first used."""
        with self._starting:
            self._queue = self._queue or Queue(self._settings)
            return self._queue

    def CreateJob(self, request: pb.CreateJobRequest, context: grpc.ServicerContext) -> pb.Job:
        """Check a job and queue it."""
        spec = parse_spec(json_format.MessageToDict(request.spec, preserving_proto_field_name=True))
        return self._message(self.queue.create(spec, request.request_id), context)

    def GetJob(self, request: pb.GetJobRequest, context: grpc.ServicerContext) -> pb.Job:
        """Give a job as it is now."""
        return self._message(self.queue.get(request.id), context)

    def ListJobs(
        self, request: pb.ListJobsRequest, context: grpc.ServicerContext
    ) -> pb.ListJobsResponse:
        """Give the page of jobs after the one whose id is the token."""
        jobs = self.queue.all()
        tokens = ["", *(job.id for job in jobs)]
        if request.page_size < 0 or request.page_token not in tokens:
            raise InputError("give a page_size of 0 or more, and a page_token from the page before")
        start = tokens.index(request.page_token)
        end = start + min(request.page_size or _PAGE, _PAGE)
        token = tokens[end] if end < len(jobs) else ""
        page = [self._message(job, context) for job in jobs[start:end]]
        return pb.ListJobsResponse(jobs=page, next_page_token=token)

    def WatchJob(
        self, request: pb.WatchJobRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.Job]:
        """Send a job now and as it changes."""
        for job in self.queue.watch(request.id):
            yield self._message(job, context)
            time.sleep(_WATCH_PAUSE_SECONDS)

    def CancelJob(self, request: pb.CancelJobRequest, context: grpc.ServicerContext) -> pb.Job:
        """Stop a job."""
        return self._message(self.queue.cancel(request.id), context)

    def ReadModel(
        self, request: pb.ReadModelRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ReadModelResponse]:
        """Send the files of a tuned model."""
        fs, path = open_url(Store(self._settings.store).url("models", request.model))
        if not fs.exists(f"{path}/{HEADER}"):
            raise NotFoundError(f"the store has no tuned model called {request.model!r}")
        for name in (HEADER, WEIGHTS):
            with fs.open(f"{path}/{name}") as file:
                while data := file.read(_PIECE_BYTES):
                    yield pb.ReadModelResponse(file=name, data=data)

    def warm_up(self) -> None:
        """Resume the unfinished jobs."""
        self.queue.alive()

    def healthy(self) -> bool:
        """False once the thread that runs jobs has died."""
        return self._queue is None or self._queue.alive()

    def close(self) -> None:
        """Stop the running job, which the next trainer resumes."""
        if self._queue:
            self._queue.close()

    def _message(self, job: Job, context: grpc.ServicerContext) -> pb.Job:
        """The job, with as much of the server's paths as this caller may see."""
        problems = LabelsieveError(job.error_message), *map(InputError, job.notes)
        error, *notes = (shown_to(context, problem, self._settings) for problem in problems)
        return to_message(job.model_copy(update={"error_message": error, "notes": notes}), pb.Job)
