"""The control loop. It remembers nothing: each pass reads the cluster, and adds what is missing."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NoReturn

import grpc
from prometheus_client import Gauge

from labelsieve.domain.job import Job
from labelsieve.errors import InputError, LabelsieveError
from labelsieve.rpc.connection import Connection
from labelsieve.rpc.messages import from_message
from labelsieve.settings import Settings
from labelsieve.trainer.controller import children, status
from labelsieve.trainer.controller.cluster import Cluster, Object
from labelsieve.trainer.controller.status import Observation, State
from labelsieve.v1 import trainer_pb2, trainer_pb2_grpc

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 2
_ASK_SECONDS = 3
_WORKERS = 4

OBJECTS = Gauge("labelsieve_tuningjob_objects", "TuningJob objects.", ["state"])
LAST_PASS = Gauge(
    "labelsieve_controller_last_pass_timestamp_seconds",
    "When the controller last reconciled every TuningJob without an error.",
)


class Reconciler:
    """Keeps one Job for each unfinished TuningJob, and the TuningJob's status true."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster = cluster
        self._settings = settings

    def run(self) -> NoReturn:
        """Make passes for ever. It is safe to end the process at any point."""
        with ThreadPoolExecutor(_WORKERS) as pool:
            while True:
                try:
                    self._pass(pool)
                except LabelsieveError as error:
                    log.error("cannot list TuningJobs (is deploy/crds applied?): %s", error)
                time.sleep(_PAUSE_SECONDS)

    def reconcile(self, tuning: Object) -> None:
        """Create what an unfinished TuningJob lacks, and record how it stands."""
        name = children.child_name(tuning)
        job = self._cluster.get("jobs", name)
        seen = self._observe(job) if job else self._start(tuning)
        new = status.next_status(tuning, seen)
        if job:
            new["job"] = name
        if seen.state is State.COMPLETE:
            new |= {"progress": "100%", "model": children.model_name(tuning)}
        if new != tuning.get("status"):
            self._cluster.write_status("tuningjobs", tuning, new)
            fields = {"tuningjob": tuning["metadata"]["name"], "state": seen.state}
            log.info("%s", seen.message, extra={"fields": fields})

    def _pass(self, pool: ThreadPoolExecutor) -> None:
        tunings = self._cluster.list("tuningjobs")
        for state in State:
            OBJECTS.labels(state.value).set(sum(status.state_of(t) is state for t in tunings))
        unfinished = [
            tuning
            for tuning in tunings
            if not (status.state_of(tuning).final or "deletionTimestamp" in tuning["metadata"])
        ]
        if all(list(pool.map(self._reconciled, unfinished))):
            LAST_PASS.set_to_current_time()

    def _reconciled(self, tuning: Object) -> bool:
        """One TuningJob's trouble must not hold up the others."""
        try:
            self.reconcile(tuning)
        except Exception:
            log.exception("cannot reconcile %s", tuning["metadata"]["name"])
            return False
        return True

    def _start(self, tuning: Object) -> Observation:
        """Create the Job. What an operator can put right leaves the TuningJob waiting for that."""
        try:
            children.check_output_url(tuning["spec"], self._settings.output_roots)
            for name, access in children.claims_of(tuning["spec"]).items():
                claim = self._cluster.get("persistentvolumeclaims", name)
                children.check_claim(name, claim, access)
            if not (template := self._cluster.get("podtemplates", children.TEMPLATE)):
                raise InputError(f"there is no PodTemplate {children.TEMPLATE}: apply an overlay")
            for resource, child in children.children(tuning, template):
                self._cluster.create(resource, child)
        except LabelsieveError as error:
            return Observation(State.PENDING, "CannotCreateJob", str(error))
        return status.waiting(None, [])

    def _observe(self, job: Object) -> Observation:
        selector = f"batch.kubernetes.io/controller-uid={job['metadata']['uid']}"
        pod = next(reversed(self._cluster.list("pods", labels=selector)), None)
        if ending := status.ended(job, pod):
            return ending
        if pod and status.is_running(pod):
            return status.running(self._ask(pod))
        if pod and pod["status"]["phase"] == "Succeeded":  # The Job is about to say so too.
            return status.running(None)
        starting = pod if pod and pod["status"]["phase"] == "Pending" else None
        about = f"involvedObject.uid={(starting or job)['metadata']['uid']},type=Warning"
        return status.waiting(pod, self._cluster.list("events", fields=about))

    def _ask(self, pod: Object) -> Job | None:
        """The trainer's own report, if it answers at once."""
        ports = {port.get("name"): port for port in pod["spec"]["containers"][0]["ports"]}
        host = pod["status"]["podIP"]
        scheme_and_host = f"ipv6:[{host}]" if ":" in host else f"ipv4:{host}"
        address = f"{scheme_and_host}:{ports['grpc']['containerPort']}"
        with closing(Connection(address, self._settings)) as connection:
            try:
                page = trainer_pb2_grpc.TrainerStub(connection.channel).ListJobs(
                    trainer_pb2.ListJobsRequest(),
                    metadata=connection.metadata(),
                    timeout=_ASK_SECONDS,
                )
            except grpc.RpcError as error:
                log.info("no progress from %s: %s", pod["metadata"]["name"], error.details())
                return None
        return from_message(page.jobs[0], Job) if page.jobs else None
