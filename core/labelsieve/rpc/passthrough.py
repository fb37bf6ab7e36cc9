"""Lets a front door answer for another service, by passing its calls on unparsed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from labelsieve.errors import CancelledError
from labelsieve.rpc.connection import Connection


def arity(method: MethodDescriptor) -> str:
    """gRPC's name for the method's kind, such as "unary_stream"."""
    sides = (method.client_streaming, method.server_streaming)
    return "_".join("stream" if streaming else "unary" for streaming in sides)


@dataclass(frozen=True)
class PassThrough:
    """Stands for the service at the other end of `connection`. Retrying is left to the caller."""

    descriptor: ServiceDescriptor
    connection: Connection

    def forwarder(self, method: MethodDescriptor) -> Callable[[Any, grpc.ServicerContext], Any]:
        """The behaviour that takes a request's bytes and gives the response's."""
        path = f"/{self.descriptor.full_name}/{method.name}"
        target = getattr(self.connection.channel, arity(method))(path)

        def start(begin: Callable[..., Any], request: Any, context: grpc.ServicerContext) -> Any:
            call = begin(request, metadata=self.connection.metadata())
            if not context.add_callback(call.cancel):
                call.cancel()
            return call

        def unary(request: Any, context: grpc.ServicerContext) -> bytes:
            try:
                with self.connection.translating():
                    return start(target.future, request, context).result()
            except grpc.FutureCancelledError:
                raise CancelledError("the caller has gone") from None

        def streaming(request: Any, context: grpc.ServicerContext) -> Iterator[bytes]:
            with self.connection.translating():
                yield from start(target, request, context)

        return streaming if method.server_streaming else unary
