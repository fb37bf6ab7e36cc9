"""A channel to one address, whose calls carry credentials, retry, and raise labelsieve's errors."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import grpc
import tenacity

from labelsieve.errors import CancelledError, OverloadedError, UnavailableError
from labelsieve.rpc import options, security
from labelsieve.rpc.logs import REQUEST_ID_KEY, request_id
from labelsieve.rpc.status import error_of
from labelsieve.settings import Settings

T = TypeVar("T")

FIRST_CONTACT_SECONDS = 2
OVERLOAD_SECONDS = 600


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
        chosen = list(options.CLIENT)
        if security.is_local(address):
            chosen.append(("grpc.enable_http_proxy", 0))
        if credentials := security.channel_credentials(address, settings):
            if settings.tls_server_name:
                chosen.append(("grpc.ssl_target_name_override", settings.tls_server_name))
            self.channel = grpc.secure_channel(address, credentials, chosen)
        else:
            self.channel = grpc.insecure_channel(address, chosen)

    def call(self, method: Callable[..., Any], request: object) -> Any:
        """Make a unary call that is safe to repeat."""
        return self._retry(lambda: method(request, metadata=self.metadata()))

    def stream(
        self,
        method: Callable[..., Any],
        request: Callable[[], object],
        consume: Callable[[Iterator[Any]], T],
    ) -> T:
        """Make a call whose responses stream into `consume`. A retry starts it all again.

        `request` makes the request, or the iterator of requests, for each attempt.
        """

        def attempt() -> T:
            failures: list[Exception] = []
            sent = request()
            if isinstance(sent, Iterator):
                sent = _keeping_failure(sent, failures)
            responses = method(sent, metadata=self.metadata())
            try:
                return consume(responses)
            except grpc.RpcError:
                if failures:
                    raise failures[0] from None
                raise
            finally:
                responses.cancel()

        return self._retry(attempt)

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
            raise error_of(failure, self.address) from None

    def close(self) -> None:
        """Cancel the calls in flight, and those that wait for a retry."""
        self._closed.set()
        self.channel.close()

    def _retry(self, attempt: Callable[[], T]) -> T:
        first_failure: dict[type, float] = {}

        def once() -> T:
            if self._closed.is_set():
                raise CancelledError("the connection was closed")
            with self.translating():
                result = attempt()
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
        )(once)


def _keeping_failure(requests: Iterator[T], failures: list[Exception]) -> Iterator[T]:
    """Keep an exception from `requests`, which gRPC would only log from its own thread."""
    try:
        yield from requests
    except Exception as error:
        failures.append(error)
        raise
