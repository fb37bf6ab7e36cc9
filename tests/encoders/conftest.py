import pytest

from labelsieve.remote.models import RemoteClip, RemoteSimilarity
from labelsieve.rpc.connection import Connection


@pytest.fixture
def call(serve, tiny_settings):
    """`call(role, **settings)` starts a server and gives its caller, which does not retry."""
    connections = []

    def start(role, **changes):
        settings = tiny_settings.model_copy(update={"retry_seconds": 0} | changes)
        connections.append(Connection(serve(settings, [role]), settings))
        return {"clip": RemoteClip, "similarity": RemoteSimilarity}[role](connections[-1])

    yield start
    for connection in connections:
        connection.close()
