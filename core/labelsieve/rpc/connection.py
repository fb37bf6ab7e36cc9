"""A channel to one address, whose calls carry credentials, retry, and raise labelsieve's errors."""

import functools
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import grpc
import tenacity

from labelsieve.errors import CancelledError, LabelsieveError, OverloadedError, UnavailableError
from labelsieve.rpc import calls, options, security
from labelsieve.rpc.channel import RenewableChannel
from labelsieve.rpc.logs import REQUEST_ID_KEY, request_id
from labelsieve.rpc.status import error_of
from labelsieve.settings import Settings

T = TypeVar("T")

FIRST_CONTACT_SECONDS = 2
OVERLOAD_SECONDS = 600
_STREAMED_BYTES = 16 << 20
"""The size of the largest usual message in a stream, for which a server then waits long enough."""


class Connection:
    """Calls a server through the methods of a stub that was built on `channel`.

    An overloaded server is retried with back-off, and an unavailable one for
    `settings.retry_seconds`. An address that has never answered is more likely mistyped than
    restarting, so it fails at once unless the connection is `patient`.
    """

    def __init__(self, address: str, settings: Settings, *, patient: bool = False) -> None:
        self.address = address
        self._retry_seconds = settings.retry_seconds
        self._authorization = security.authorization(settings)
        self._request_id = uuid.uuid4().hex
        self._patient = patient
        self._closed = threading.Event()
        self._in_flight: set[Any] = set()
        chosen = list(options.CLIENT)
        if security.is_local(address):
            chosen.append(("grpc.enable_http_proxy", 0))
        if credentials := security.channel_credentials(address, settings):
            if settings.tls_server_name:
                chosen.append(("grpc.ssl_target_name_override", settings.tls_server_name))
            open_channel = functools.partial(grpc.secure_channel, address, credentials, chosen)
        else:
            open_channel = functools.partial(grpc.insecure_channel, address, chosen)
        self.channel: Any = RenewableChannel(open_channel)

    def call(self, method: Any, request: object) -> Any:
        """Make a unary call that is safe to repeat."""
        return self.stream(method.future, lambda: request, lambda call: call.result())

    def stream(self, method: Any, request: Callable[[], object], consume: Callable[[Any], T]) -> T:
        """Make a call whose responses stream into `consume`. A retry starts it all again.

        `request` makes the request, or the iterator of requests, for each attempt.
        """
        first_failure: dict[type, float] = {}

        def attempt() -> T:
            with self.started(method, request()) as responses:
                result = consume(responses)
            self._patient = True
            return result

        def give_up(state: tenacity.RetryCallState) -> bool:
            assert state.outcome is not None
            kind, now = type(state.outcome.exception()), state.outcome_timestamp or 0.0
            waited = now - first_failure.setdefault(kind, now)
            if kind is OverloadedError:
                return waited > OVERLOAD_SECONDS
            return waited > (self._retry_seconds if self._patient else FIRST_CONTACT_SECONDS)

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((UnavailableError, OverloadedError)),
            wait=tenacity.wait_random_exponential(multiplier=0.05, max=2),
            stop=give_up,
            sleep=self._closed.wait,  # type: ignore[arg-type]
            reraise=True,
        )(attempt)

    @contextmanager
    def started(self, begin: Callable[..., Any], request: Any) -> Iterator[Any]:
        """One attempt at a call. It ends with the block, or with the call being served."""
        failures: list[Exception] = []
        if isinstance(request, Iterator):
            request, size = _keeping_failure(request, failures), _STREAMED_BYTES
        else:
            size = len(request) if isinstance(request, bytes) else request.ByteSize()
        self._check_wanted()
        call = begin(request, metadata=(*self.metadata(), (calls.SIZE_KEY, str(size or 1))))
        served = calls.current.get()
        owners = [self._in_flight, served.onward] if served else [self._in_flight]
        try:
            for owner in owners:
                owner.add(call)
            self._check_wanted()
            yield call
        except (grpc.RpcError, grpc.FutureCancelledError) as failure:
            failure.__traceback__ = None  # The call is its own error, and would keep its request.
            self._check_wanted()
            if failures:
                raise failures.pop() from None
            raise self._error_of(failure) from None
        finally:
            call.cancel()
            for owner in owners:
                owner.discard(call)

    def metadata(self) -> tuple[tuple[str, str], ...]:
        """The headers of a call made now."""
        traced = ((REQUEST_ID_KEY, request_id.get() or self._request_id),)
        return (*traced, ("authorization", self._authorization)) if self._authorization else traced

    @contextmanager
    def translating(self) -> Iterator[None]:
        """Raise a failed call's status as the labelsieve error that it stands for."""
        try:
            yield
        except grpc.RpcError as failure:
            raise self._error_of(failure) from None

    def close(self) -> None:
        """Cancel the calls in flight, and those that wait for a retry."""
        self._closed.set()
        for call in self._in_flight.copy():
            call.cancel()
        self.channel.close()

    def _check_wanted(self) -> None:
        calls.check_caller()
        if self._closed.is_set():
            raise CancelledError("the connection was closed")

    def _error_of(self, failure: Any) -> LabelsieveError:
        if isinstance(error := error_of(failure, self.address), UnavailableError):
            self.channel.renew()
        return error


def _keeping_failure(requests: Iterator[T], failures: list[Exception]) -> Iterator[T]:
    """Keep an exception from `requests`, which gRPC would only log from its own thread."""
    try:
        yield from requests
    except Exception as error:
        failures.append(error)
        raise
