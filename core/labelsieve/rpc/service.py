"""The base of every servicer."""

from importlib.metadata import version
from typing import ClassVar

import grpc
from google.protobuf.descriptor import ServiceDescriptor

from labelsieve.limits import LIMITS
from labelsieve.v1 import common_pb2


class Service:
    """A thin translator between messages and a core that knows no transport.

    A subclass has one method for each RPC of its `descriptor`, and raises the exceptions of
    `labelsieve.errors`. The server adds authentication, admission, status codes, metrics and logs.
    Work that is long or large also calls `check_caller` or `reserve` of `labelsieve.rpc.calls`.
    Construction is cheap: slow loading belongs in `warm_up`, or in the first call that needs it.
    """

    descriptor: ClassVar[ServiceDescriptor]
    keeps_streams: ClassVar[bool] = True
    """Whether the content of a stream of requests stays in memory until its call ends."""

    def Info(
        self, request: common_pb2.InfoRequest, context: grpc.ServicerContext
    ) -> common_pb2.InfoResponse:
        """Name the service and its limits. A service with a model adds the rest."""
        return common_pb2.InfoResponse(
            service=self.descriptor.full_name, version=version("labelsieve"), limits=LIMITS
        )

    def warm_up(self) -> None:
        """Load and check what calls will need. A standing server is ready once this returns."""

    def healthy(self) -> bool:
        """False once a worker has died or hung."""
        return True

    def close(self) -> None:
        """Stop any threads, after the last call has ended."""
