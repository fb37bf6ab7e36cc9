"""Wraps each RPC in authentication, admission, status codes, metrics and a log line."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from labelsieve.errors import CancelledError, InputError, LabelsieveError, OverloadedError
from labelsieve.limits import LIMITS
from labelsieve.rpc import metrics
from labelsieve.rpc.logs import REQUEST_ID_KEY, request_id
from labelsieve.rpc.passthrough import PassThrough, arity
from labelsieve.rpc.security import check_authorization
from labelsieve.rpc.service import Service
from labelsieve.rpc.status import BY_REASON, REASON_KEY, code_of

log = logging.getLogger(__name__)
Behavior = Callable[[Any, grpc.ServicerContext], Any]

# A status travels in a header, and gRPC drops a call whose headers pass 8 KiB.
_MESSAGE_BYTES = 2000


class Handlers:
    """The handlers of one service, which share its limit on concurrent calls."""

    def __init__(self, service: Service | PassThrough, authorization: str | None) -> None:
        self._service = service
        self._authorization = authorization
        self._slots = threading.Semaphore(LIMITS["concurrent_calls"])

    def build(self) -> grpc.GenericRpcHandler:
        """What a gRPC server routes the service's calls to."""
        descriptor = self._service.descriptor
        return grpc.method_handlers_generic_handler(
            descriptor.full_name, {method.name: self._wrap(method) for method in descriptor.methods}
        )

    def _wrap(self, method: MethodDescriptor) -> grpc.RpcMethodHandler:
        if isinstance(self._service, PassThrough):
            behavior, serialize = self._service.forwarder(method), None
        else:
            behavior = _parsing(getattr(self._service, method.name), method)
            serialize = GetMessageClass(method.output_type).SerializeToString
            _start_at_zero(method)

        def unary(request: Any, context: grpc.ServicerContext) -> Any:
            with self._serving(method, context):
                return behavior(request, context)

        def streaming(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._serving(method, context):
                yield from behavior(request, context)

        make = getattr(grpc, f"{arity(method)}_rpc_method_handler")
        return make(streaming if method.server_streaming else unary, None, serialize)

    @contextmanager
    def _serving(self, method: MethodDescriptor, context: grpc.ServicerContext) -> Iterator[None]:
        headers = {key: str(value) for key, value in context.invocation_metadata()}
        request_id.set(headers.get(REQUEST_ID_KEY, "")[:64] or uuid.uuid4().hex)
        started = time.perf_counter()
        failure: LabelsieveError | None = None
        try:
            check_authorization(headers.get("authorization", ""), self._authorization)
            with admitted(self._slots, "concurrent_calls"):
                yield
        except LabelsieveError as error:
            failure = error
        except GeneratorExit:
            failure = CancelledError("the caller has gone")
            raise
        except Exception as error:
            if isinstance(error, grpc.RpcError) and not context.is_active():
                failure = CancelledError("the caller has gone")
            else:
                log.exception("%s failed", method.full_name)
                failure = LabelsieveError(f"{method.name} failed in the server: {error}")
        finally:
            self._record(method, time.perf_counter() - started, failure)
        if failure:
            context.set_trailing_metadata(((REASON_KEY, failure.reason),))
            message = str(failure).encode(errors="replace")[:_MESSAGE_BYTES]
            context.abort(code_of(failure), message.decode(errors="ignore"))

    def _record(
        self, method: MethodDescriptor, seconds: float, failure: LabelsieveError | None
    ) -> None:
        code = code_of(failure).name if failure else "OK"
        fields = {"code": code, "seconds": round(seconds, 4), "error": str(failure or "")}
        log.info(method.full_name, extra={"fields": fields})
        if isinstance(self._service, PassThrough):
            return  # The service behind it counts the call.
        service = method.containing_service.name
        metrics.CALLS.labels(service, method.name, code).inc()
        metrics.CALL_SECONDS.labels(service, method.name).observe(seconds)
        if failure:
            metrics.ERRORS.labels(service, failure.reason).inc()


@contextmanager
def admitted(slots: threading.Semaphore, limit: str) -> Iterator[None]:
    """Hold one of the `slots` of the named limit, or shed the call if none is free."""
    if not slots.acquire(blocking=False):
        raise OverloadedError(f"the server is at its limit of {LIMITS[limit]} ({limit}): retry")
    try:
        yield
    finally:
        slots.release()


def _start_at_zero(method: MethodDescriptor) -> None:
    """Prometheus' `rate` misses the event that a series is born with."""
    service = method.containing_service.name
    for code in ("OK", "INTERNAL"):
        metrics.CALLS.labels(service, method.name, code)
    for reason in BY_REASON:
        metrics.ERRORS.labels(service, reason)


def _parsing(behavior: Behavior, method: MethodDescriptor) -> Behavior:
    """Parse requests only once they are admitted, and call a malformed one bad input."""
    kind = GetMessageClass(method.input_type)

    def parse(data: bytes) -> Any:
        try:
            return kind.FromString(data)
        except DecodeError as error:
            raise InputError(f"the request is no {method.input_type.name}: {error}") from None

    if method.client_streaming:
        return lambda requests, context: behavior(map(parse, requests), context)
    return lambda request, context: behavior(parse(request), context)
