"""The call being served: the memory that it holds, and how long it waits for its caller."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import grpc

from labelsieve.errors import CancelledError, IdleError, InputError, LimitError, OverloadedError
from labelsieve.limits import LIMITS
from labelsieve.rpc.admission import Admission, Budget
from labelsieve.settings import Settings

SIZE_KEY = "labelsieve-bytes"
"""The header in which a caller may say how large its messages are."""

_SLOW_LINK = 64 << 10
"""The bytes a second at which a large message is given time to travel."""
_TRICKLE = 4 << 10
"""The bytes a second below which a call loses its slot on a full server."""
_TURN_SECONDS = 2
_TRIM_BYTES = 32 << 20
# glibc keeps what a thread has freed for that thread, so each large message would add to the last.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)

current: ContextVar["Call | None"] = ContextVar("call", default=None)


def check_caller() -> None:
    """Raise `CancelledError` if the call being served was cancelled or is past its deadline.

    It is cheap enough for each turn of a loop, and does nothing outside a call.
    """
    if call := current.get():
        call.check()


def caller_waits() -> Callable[[], bool]:
    """Tells any thread whether the caller of the call being served, if any, still waits."""
    return call.context.is_active if (call := current.get()) else lambda: True


def reserve(size: int) -> None:
    """Count `size` more bytes against the call being served, if any, which may shed it.

    Messages are counted already. This is for arrays that can be far larger than the request.
    """
    if call := current.get():
        call.hold(call.held + size)


class Reception:
    """Bounds the requests of unknown size that one server is receiving.

    gRPC tells a message's size only once all of it is in memory. Until it is asked for, all but
    one flow-control window of it stays with the caller, so such requests take short turns.
    """

    def __init__(self, threads: int) -> None:
        self.pool = ThreadPoolExecutor(threads, thread_name_prefix="receive")
        self.turns = threading.Semaphore(LIMITS["concurrent_uploads"])
        self.slow = Budget("concurrent_uploads")


class Call:
    """One call's messages and share of memory. `streaming` means that its requests stream."""

    def __init__(
        self, context: grpc.ServicerContext, settings: Settings, *, streaming: bool, declared: str
    ) -> None:
        self.context, self._settings, self._streaming = context, settings, streaming
        self.held = self._moved = 0
        self._largest = min(
            int(declared[:12]) if declared.isdecimal() else 0, LIMITS["message_bytes"]
        )
        self._waited = 0.0
        self.onward: set[Any] = set()
        """The calls that this one is making, which end with it."""
        context.add_callback(self._cancel_onward)

    @contextmanager
    def admitted(self, admission: Admission) -> Iterator[None]:
        """Be the call being served, or raise `OverloadedError`."""
        self._slots = admission.streams if self._streaming else admission.calls
        self._bytes = admission.stream_bytes if self._streaming else admission.call_bytes
        with self._slots.slot():
            current.set(self)  # gRPC gives each call a context of its own.
            try:
                yield
            finally:
                self.hold(0)

    def check(self) -> None:
        """Raise `CancelledError` if the caller has gone."""
        if not self.context.is_active():
            raise CancelledError("the caller has gone")

    def hold(self, size: int) -> None:
        """Set the bytes that the call holds, or raise if there is no room for them."""
        if self._streaming and (most := self._settings.audit_bytes) and size > most:
            raise LimitError(
                f"this audit needs more than the {most.human_readable()} that the server gives one "
                "(LABELSIEVE_AUDIT_BYTES): split the data set, or give the server more memory"
            )
        # No unary call counts as more than a whole message, or it would fit only when alone.
        self._bytes.hold(self, size if self._streaming else min(size, LIMITS["message_bytes"]))
        self.held = size

    def request(self, messages: Iterator[bytes], reception: Reception) -> bytes:
        """The one request of a call whose requests do not stream."""
        if self._largest:
            self.hold(self._largest)
            message = self._await(reception.pool.submit(_next, messages))
        else:
            if not reception.turns.acquire(timeout=self._settings.idle_seconds):
                raise OverloadedError("the server is busy receiving requests: retry after a pause")
            try:
                wait([arriving := reception.pool.submit(_next, messages)], _TURN_SECONDS)
            finally:
                reception.turns.release()
            if not arriving.done():
                with reception.slow.slot():
                    self._await(arriving)
            message = self._await(arriving)
        if message is None:
            raise InputError("the call has no request")
        self._count(len(message))
        self.hold(len(message))
        return message

    def requests(
        self, messages: Iterator[bytes], reception: Reception, *, kept: bool
    ) -> Iterator[bytes]:
        """A stream's requests. If the service keeps what they hold, their sizes add up."""
        while (message := self._await(reception.pool.submit(_next, messages))) is not None:
            self._count(len(message))
            if kept:
                reserve(len(message))
            yield message
            del message  # Or it would stay in memory while the next one arrives.

    @contextmanager
    def sending(self, size: int) -> Iterator[None]:
        """Cancel the call unless its caller takes a response in time. No status could reach it."""
        self._count(size)
        timer, started = threading.Timer(self._patience(), self.context.cancel), time.monotonic()
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self._waited += time.monotonic() - started

    def release_memory(self, *, failed: bool) -> None:
        """Give the system back what a large call has freed."""
        if self._moved > _TRIM_BYTES:
            if failed:  # Exceptions from other threads leave its images in reference cycles.
                gc.collect()
            _trim(0)

    def _cancel_onward(self) -> None:
        for call in self.onward.copy():
            call.cancel()

    def _patience(self) -> float:
        return self._settings.idle_seconds + self._largest / _SLOW_LINK

    def _await(self, arriving: Future[bytes | None]) -> bytes | None:
        started = time.monotonic()
        if not wait([arriving], self._patience()).done:
            raise IdleError(
                f"no whole message came for {self._patience():.0f} s: send smaller messages, "
                "or raise LABELSIEVE_IDLE_SECONDS on the server"
            )
        self._waited += time.monotonic() - started
        self.check()
        return arriving.result()

    def _count(self, size: int) -> None:
        """A caller may be as slow as it likes until others find no slot."""
        self._moved, self._largest = self._moved + size, max(self._largest, size)
        earned = self._settings.idle_seconds + self._moved / _TRICKLE
        if self._waited > earned and self._slots.full():
            raise IdleError("this call is too slow to keep its place on a full server: retry later")


def _next(messages: Iterator[bytes]) -> bytes | None:
    with suppress(grpc.RpcError):  # The call has ended.
        return next(messages, None)
    return None
