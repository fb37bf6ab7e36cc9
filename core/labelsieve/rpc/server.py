"""Starts and stops a gRPC server, with health, reflection and metrics."""

import logging
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from labelsieve.errors import InputError
from labelsieve.limits import LIMITS
from labelsieve.rpc import options, security
from labelsieve.rpc.admission import Admission
from labelsieve.rpc.calls import Reception
from labelsieve.rpc.handlers import Handlers
from labelsieve.rpc.passthrough import PassThrough
from labelsieve.rpc.service import Service
from labelsieve.settings import Settings

log = logging.getLogger(__name__)

LIVENESS = ""
READINESS = "readiness"
_SPARE_THREADS = 32  # For health checks, and for refusing the calls past the limit.


class Server:
    """Serves `services`. Call `listen` or `listen_privately`, then `start` or `run`.

    The health name "" is green while every worker lives. "readiness" and the services' own names
    are green from the end of `warm_up` until the server stops.
    """

    def __init__(self, services: Sequence[Service | PassThrough], settings: Settings) -> None:
        self._settings = settings
        self._services = [service for service in services if isinstance(service, Service)]
        self._names = [service.descriptor.full_name for service in services]
        self._stopping = threading.Event()
        self._warm = False
        self._health = health.HealthServicer()
        threads = (LIMITS["concurrent_calls"] + LIMITS["concurrent_audits"]) * len(services)
        self._servers = [self._new_server(threads)]
        # A service has its own budgets because another may hold some while it calls this one.
        reception, passed_on = Reception(threads), Admission()
        for service in services:
            admission = Admission() if isinstance(service, Service) else passed_on
            handlers = Handlers(service, settings, admission, reception)
            self._servers[0].add_generic_rpc_handlers([handlers.build()])
        reflection.enable_server_reflection(
            [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME], self._servers[0]
        )

    def listen(self) -> int:
        """Bind the ports of the settings, and return the one that serves calls."""
        settings = self._settings
        port = self._bind(self._servers[0], settings.port, security.server_credentials(settings))
        if settings.health_port is not None:  # Kubernetes' gRPC probes speak no TLS.
            self._servers.append(self._new_server(0))
            self._bind(self._servers[1], settings.health_port, None)
        if settings.metrics_port is not None:
            try:
                prometheus_client.start_http_server(settings.metrics_port, settings.host)
            except OSError as error:
                raise InputError(
                    f"cannot serve metrics on port {settings.metrics_port} ({error.strerror}): "
                    "choose another with --metrics-port"
                ) from None
        log.info("listening", extra={"fields": {"host": settings.host, "port": port}})
        return port

    def listen_privately(self, socket: str) -> None:
        """Bind a `unix:` address, whose folder's permissions are what protects it."""
        try:
            self._servers[0].add_insecure_port(socket)
        except RuntimeError:
            raise InputError(f"cannot open {socket}: set TMPDIR to a shorter path") from None

    def start(self) -> None:
        """Accept calls. Until `warm_up`, a service loads what it needs when it is first called."""
        self._publish_health()
        for server in self._servers:
            server.start()
        threading.Thread(target=self._watch_health, name="health", daemon=True).start()

    def warm_up(self) -> None:
        """Prepare every service, then report ready."""
        for service in self._services:
            service.warm_up()
        self._warm = True
        self._publish_health()
        log.info("ready", extra={"fields": {"services": self._names}})

    def run(self, done: threading.Event | None = None) -> None:
        """Serve until SIGTERM, SIGINT or `done`, then let the calls in flight finish.

        A warm-up cannot be interrupted. One that is unfinished is left behind in its thread.
        """
        done, failures = done or threading.Event(), []
        signals: list[int] = []

        def warm_up() -> None:
            try:
                self.warm_up()
            except Exception as error:
                failures.append(error)
                done.set()

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: signals.append(number))
        self.start()
        threading.Thread(target=warm_up, name="warm-up", daemon=True).start()
        while not (signals or done.wait(0.1)):
            pass  # A signal that reaches another thread does not end this one's wait.
        failed = failures.copy()  # The stop itself may make a warm-up fail.
        self.stop(self._settings.drain_seconds if self._warm else 0)
        if failed:
            raise failed[0]

    def stop(self, grace: float = 0) -> None:
        """Refuse new calls, give those in flight `grace` seconds, and close the services."""
        self._stopping.set()
        self._publish_health()
        for server in self._servers:
            server.stop(grace).wait()
        for service in reversed(self._services):
            service.close()

    def _new_server(self, threads: int) -> grpc.Server:
        pool = ThreadPoolExecutor(threads + _SPARE_THREADS, thread_name_prefix="call")
        server = grpc.server(pool, options=options.SERVER)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        return server

    def _bind(
        self, server: grpc.Server, port: int, credentials: grpc.ServerCredentials | None
    ) -> int:
        host = self._settings.host
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        try:
            if credentials:
                return server.add_secure_port(address, credentials)
            return server.add_insecure_port(address)
        except RuntimeError:
            tls = ", and check that the TLS key and certificate match" if credentials else ""
            raise InputError(f"cannot listen on {address}: choose a free port{tls}") from None

    def _watch_health(self) -> None:
        while not self._stopping.wait(0.5):
            self._publish_health()

    def _publish_health(self) -> None:
        alive = all(service.healthy() for service in self._services)
        ready = alive and self._warm and not self._stopping.is_set()
        status = health_pb2.HealthCheckResponse
        for name in (LIVENESS, READINESS, *self._names):
            green = alive if name == LIVENESS else ready
            self._health.set(name, status.SERVING if green else status.NOT_SERVING)
