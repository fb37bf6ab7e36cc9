"""The three services behind an audit."""

from dataclasses import dataclass

from labelsieve.remote.connections import Connections
from labelsieve.remote.models import RemoteClip, RemoteSimilarity
from labelsieve.remote.screening import RemoteScreening


@dataclass(frozen=True)
class Backends:
    """`verifier` is None only by choice. One that is down fails the call that needs it."""

    clip: RemoteClip
    verifier: RemoteSimilarity | None
    screening: RemoteScreening

    @classmethod
    def on(cls, connections: Connections) -> "Backends":
        """Callers for one audit or one call, throughout which the models must stay the same."""
        verified = connections.settings.verifier != "none"
        return cls(
            RemoteClip(connections.to("clip")),
            RemoteSimilarity(connections.to("similarity")) if verified else None,
            RemoteScreening(connections.to("screening")),
        )
