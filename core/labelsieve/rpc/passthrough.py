"""Lets a front door answer for another service, by passing its calls on unparsed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from labelsieve.rpc.connection import Connection


@dataclass(frozen=True)
class PassThrough:
    """Stands for the service at the other end of `connection`. Retrying is left to the caller."""

    descriptor: ServiceDescriptor
    connection: Connection
    keeps_streams: ClassVar[bool] = False

    def forward(
        self, method: MethodDescriptor, request: bytes | Iterator[bytes]
    ) -> Iterator[bytes]:
        """The bytes of each response to the bytes of a request, or of a stream of them."""
        channel = self.connection.channel
        make = channel.stream_stream if method.client_streaming else channel.unary_stream
        target = make(f"/{self.descriptor.full_name}/{method.name}")
        with self.connection.started(target, request) as responses:
            yield from responses
