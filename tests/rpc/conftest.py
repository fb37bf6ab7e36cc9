from contextlib import ExitStack

import pytest

from labelsieve.rpc.connection import Connection
from labelsieve.rpc.server import Server
from labelsieve.settings import Settings
from labelsieve.v1 import quality_pb2_grpc


@pytest.fixture
def start():
    """Starts a server, and gives it with a connection to it and a stub."""
    with ExitStack() as stack:

        def start(service, port=0, **settings):
            server = Server([service], Settings(port=port, **settings))
            connection = Connection(f"127.0.0.1:{server.listen()}", Settings())
            server.start()
            stack.callback(server.stop)
            stack.callback(connection.close)
            return server, connection, quality_pb2_grpc.LabelQualityStub(connection.channel)

        yield start
