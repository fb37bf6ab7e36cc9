"""What the calls of one service may hold at once: slots, and bytes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from labelsieve.errors import OverloadedError
from labelsieve.limits import LIMITS

SMALL_BYTES = 1 << 20
"""A call of this size is always admitted, so that large ones never keep it out."""


class Budget:
    """Shares out the limit of this name. A call that does not fit is shed, and never waits."""

    def __init__(self, limit: str) -> None:
        self._limit = limit
        self._held: dict[object, int] = {}
        self._lock = threading.Lock()

    def full(self) -> bool:
        """Whether a further call would be shed."""
        return len(self._held) >= LIMITS[self._limit]

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Count as one call against the limit."""
        with self._lock:
            if self.full():
                raise self._overloaded()
            self._held[holder := object()] = 1
        try:
            yield
        finally:
            self.hold(holder, 0)

    def hold(self, holder: object, size: int) -> None:
        """Set the bytes that a call holds.

        The call that has held some for longest is left out of the sum. It can always grow, so
        that calls which are too large together still finish one after another.
        """
        with self._lock:
            if size <= SMALL_BYTES:
                self._held.pop(holder, None)
                return
            _, *later = (held := self._held | {holder: size})
            grows = holder in later and size > self._held.get(holder, 0)
            if grows and sum(map(held.__getitem__, later)) > LIMITS[self._limit]:
                raise self._overloaded()
            self._held = held

    def _overloaded(self) -> OverloadedError:
        limit = f"{LIMITS[self._limit]:,} ({self._limit})"
        return OverloadedError(f"the server is at its limit of {limit}: retry after a pause")


class Admission:
    """The budgets of one service. Streams hold theirs for minutes, so they have their own."""

    def __init__(self) -> None:
        self.calls, self.call_bytes = Budget("concurrent_calls"), Budget("concurrent_call_bytes")
        self.streams = Budget("concurrent_audits")
        self.stream_bytes = Budget("concurrent_audit_bytes")
