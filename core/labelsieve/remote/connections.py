"""Finds each service's address in the settings, and keeps one connection for each address."""

import threading
from typing import Literal, Self

from labelsieve.errors import InputError
from labelsieve.rpc.connection import Connection
from labelsieve.settings import Settings

Role = Literal["clip", "similarity", "screening", "quality", "trainer"]


def address_of(role: Role, settings: Settings) -> str | None:
    """The service's own address, or else the one that answers for all."""
    return getattr(settings, f"{role}_address") or settings.server


class Connections:
    """Connections to the services, opened on first use. See `Connection` for `patient`."""

    def __init__(self, settings: Settings, *, patient: bool = False) -> None:
        self.settings = settings
        self._patient = patient
        self._open: dict[str, Connection] = {}
        self._lock = threading.Lock()

    def to(self, role: Role) -> Connection:
        """The connection to the service with this role."""
        address = address_of(role, self.settings)
        if not address:
            raise InputError(
                f"the {role} service has no address: set LABELSIEVE_{role.upper()}_ADDRESS"
            )
        with self._lock:
            if address not in self._open:
                self._open[address] = Connection(address, self.settings, patient=self._patient)
            return self._open[address]

    def close(self) -> None:
        """Cancel every call in flight."""
        with self._lock:
            for connection in self._open.values():
                connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
