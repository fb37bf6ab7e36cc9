"""Puts services together into a server: a standing one, or a private one inside a command."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

from labelsieve.remote.connections import Connections, Role, address_of
from labelsieve.rpc.passthrough import PassThrough
from labelsieve.rpc.server import Server
from labelsieve.rpc.service import Service
from labelsieve.settings import Settings
from labelsieve.v1 import clip_pb2, screening_pb2, similarity_pb2, trainer_pb2

ALL_ROLES: tuple[Role, ...] = get_args(Role)
_PROTOS = {
    "clip": clip_pb2,
    "similarity": similarity_pb2,
    "screening": screening_pb2,
    "trainer": trainer_pb2,
}
"""Of the services that a front door can pass calls on to."""


@contextmanager
def connect(settings: Settings, roles: Sequence[Role]) -> Iterator[Connections]:
    """Connections to `roles`. Those without an address run in this process meanwhile."""
    missing = [role for role in roles if not address_of(role, settings)]
    if not missing:
        with Connections(settings) as connections:
            yield connections
        return
    with assemble(settings, missing) as (server, inner):
        server.start()
        try:
            with Connections(inner) as connections:
                yield connections
        finally:
            server.stop()


@contextmanager
def assemble(settings: Settings, roles: Sequence[Role]) -> Iterator[tuple[Server, Settings]]:
    """A server for `roles`, not yet started, and settings that reach them on a private socket.

    A front door also answers for every other service that has an address.
    """
    own = [role for role in roles if role != "similarity" or settings.verifier != "none"]
    with tempfile.TemporaryDirectory(prefix="labelsieve-") as folder:
        socket = f"unix:{folder}/socket"
        inner = settings.model_copy(update={f"{role}_address": socket for role in own})
        services: list[Service | PassThrough] = [_servicer(role, inner) for role in own]
        with Connections(settings) as onward:
            if "quality" in own:
                services += [
                    _pass_through(role, onward)
                    for role in ALL_ROLES
                    if role not in own and address_of(role, settings)
                ]
            server = Server(services, settings)
            server.listen_privately(socket)
            yield server, inner


def limit_threads() -> None:
    """Size the pools of BLAS and OpenMP from a container's quota, not from the node's cores."""
    import joblib
    import threadpoolctl

    if "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = str(joblib.cpu_count())
        threadpoolctl.threadpool_limits(joblib.cpu_count())


def _servicer(role: Role, settings: Settings) -> Service:
    """Imports only this role's servicer, so that a process without a model loads no torch."""
    match role:
        case "clip":
            from labelsieve.clip.servicer import ClipServicer

            return ClipServicer(settings)
        case "similarity":
            from labelsieve.similarity.servicer import SimilarityServicer

            return SimilarityServicer(settings)
        case "screening":
            from labelsieve.screening.servicer import ScreeningServicer

            return ScreeningServicer(settings)
        case "quality":
            from labelsieve.quality.servicer import QualityServicer

            return QualityServicer(settings)
        case "trainer":
            from labelsieve.trainer.jobs.servicer import TrainerServicer

            return TrainerServicer(settings)


def _pass_through(role: Role, connections: Connections) -> PassThrough:
    (descriptor,) = _PROTOS[role].DESCRIPTOR.services_by_name.values()
    return PassThrough(descriptor, connections.to(role))
