"""Wraps each RPC in authentication, admission, status codes, metrics and a log line."""

import copy
import functools
import logging
import time
import traceback
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from labelsieve.errors import CancelledError, InputError, LabelsieveError
from labelsieve.rpc import metrics, security
from labelsieve.rpc.admission import Admission
from labelsieve.rpc.calls import SIZE_KEY, Call, Reception
from labelsieve.rpc.logs import REQUEST_ID_KEY, request_id
from labelsieve.rpc.passthrough import PassThrough
from labelsieve.rpc.service import Service
from labelsieve.rpc.status import BY_REASON, REASON_KEY, code_of, shown_to
from labelsieve.settings import Settings

log = logging.getLogger(__name__)

# A status travels in a header, and gRPC drops a call whose headers pass 8 KiB.
_MESSAGE_BYTES = 2000


@dataclass(frozen=True)
class Handlers:
    """The handlers of one service.

    Each is registered as streaming both ways, which is the same on the wire. gRPC would otherwise
    receive a request before it is admitted, and keep an unread response for good.
    """

    service: Service | PassThrough
    settings: Settings
    admission: Admission
    reception: Reception

    def build(self) -> grpc.GenericRpcHandler:
        """What a gRPC server routes the service's calls to."""
        descriptor = self.service.descriptor
        handlers: dict[str, grpc.RpcMethodHandler] = {}
        for method in descriptor.methods:
            serve = functools.partial(self._serve, method)
            handlers[method.name] = grpc.stream_stream_rpc_method_handler(serve)
            if isinstance(self.service, Service):
                _start_at_zero(method)
        return grpc.method_handlers_generic_handler(descriptor.full_name, handlers)

    def _serve(
        self, method: MethodDescriptor, messages: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        headers = {key: str(value) for key, value in context.invocation_metadata()}
        request_id.set(headers.get(REQUEST_ID_KEY, "")[:64] or uuid.uuid4().hex)
        declared, started = headers.get(SIZE_KEY, ""), time.perf_counter()
        call = Call(context, self.settings, streaming=method.client_streaming, declared=declared)
        failure: LabelsieveError | None = CancelledError("the caller has gone")
        try:
            security.check_authorization(headers.get("authorization", ""), self.settings)
            with call.admitted(self.admission):
                for response in self._responses(method, messages, call):
                    if not (method.client_streaming or method.server_streaming):
                        call.hold(max(call.held, len(response)))
                    with call.sending(len(response)):
                        yield response
            failure = None
        except LabelsieveError as error:
            failure = copy.copy(error)
            traceback.clear_frames(error.__traceback__)  # Or a cycle would keep the request.
        except Exception as error:
            log.exception("%s failed", method.full_name)
            failure = LabelsieveError(f"{method.name} failed in the server: {error}")
        finally:
            call.release_memory(failed=failure is not None)
            self._record(method, time.perf_counter() - started, failure)
        if failure:
            context.set_trailing_metadata(((REASON_KEY, failure.reason),))
            context.set_code(code_of(failure))
            message = shown_to(context, failure, self.settings).encode(errors="replace")
            context.set_details(message[:_MESSAGE_BYTES].decode(errors="ignore"))

    def _responses(
        self, method: MethodDescriptor, messages: Iterator[bytes], call: Call
    ) -> Iterator[bytes]:
        request: Any = (
            call.requests(messages, self.reception, kept=self.service.keeps_streams)
            if method.client_streaming
            else call.request(messages, self.reception)
        )
        if isinstance(self.service, PassThrough):
            return self.service.forward(method, request)
        parse = functools.partial(_parse, method)
        request = map(parse, request) if method.client_streaming else parse(request)
        result = getattr(self.service, method.name)(request, call.context)
        serialize = GetMessageClass(method.output_type).SerializeToString
        return map(serialize, result) if method.server_streaming else iter([serialize(result)])

    def _record(
        self, method: MethodDescriptor, seconds: float, failure: LabelsieveError | None
    ) -> None:
        code = code_of(failure).name if failure else "OK"
        fields = {"code": code, "seconds": round(seconds, 4), "error": str(failure or "")}
        log.info(method.full_name, extra={"fields": fields})
        if isinstance(self.service, PassThrough):
            return  # The service behind it counts the call.
        service = method.containing_service.name
        metrics.CALLS.labels(service, method.name, code).inc()
        metrics.CALL_SECONDS.labels(service, method.name).observe(seconds)
        if failure:
            metrics.ERRORS.labels(service, failure.reason).inc()


def _start_at_zero(method: MethodDescriptor) -> None:
    """Prometheus' `rate` misses the event that a series is born with."""
    service = method.containing_service.name
    for code in ("OK", "INTERNAL"):
        metrics.CALLS.labels(service, method.name, code)
    for reason in BY_REASON:
        metrics.ERRORS.labels(service, reason)


def _parse(method: MethodDescriptor, data: bytes) -> Any:
    try:
        return GetMessageClass(method.input_type).FromString(data)
    except DecodeError as error:
        raise InputError(f"the request is no {method.input_type.name}: {error}") from None
