"""The one table between errors and gRPC statuses, used in both directions."""

import re
from typing import Any

import grpc
from grpc import StatusCode

from labelsieve import errors
from labelsieve.limits import LIMITS
from labelsieve.settings import Settings

REASON_KEY = "labelsieve-reason"

_CODES: dict[type[errors.LabelsieveError], StatusCode] = {
    errors.InputError: StatusCode.INVALID_ARGUMENT,
    errors.LimitError: StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: StatusCode.NOT_FOUND,
    errors.AlreadyExistsError: StatusCode.ALREADY_EXISTS,
    errors.PreconditionError: StatusCode.FAILED_PRECONDITION,
    errors.UnauthenticatedError: StatusCode.UNAUTHENTICATED,
    errors.NotServedError: StatusCode.UNIMPLEMENTED,
    errors.UnavailableError: StatusCode.UNAVAILABLE,
    errors.OverloadedError: StatusCode.RESOURCE_EXHAUSTED,
    errors.IdleError: StatusCode.DEADLINE_EXCEEDED,
    errors.CancelledError: StatusCode.CANCELLED,
    errors.OutageError: StatusCode.INTERNAL,
    errors.LabelsieveError: StatusCode.INTERNAL,
}
BY_REASON = {kind.reason: kind for kind in _CODES}


def code_of(error: errors.LabelsieveError) -> StatusCode:
    """The status that a server answers `error` with."""
    return next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)


def shown_to(
    context: grpc.ServicerContext, error: errors.LabelsieveError, settings: Settings
) -> str:
    """The message for a caller, in which "…" stands for the server's folders.

    Only a command on this machine, and the server itself, can reach its private socket.
    """
    if context.peer().startswith("unix:"):
        return str(error)
    own = [settings.store.rpartition("://")[2], settings.store, settings.jobs, settings.cache]
    places = "|".join(re.escape(str(place).rstrip("/")) for place in own if str(place).strip("/"))
    message = re.sub(rf"(?<![\w/])(?:{places})(?=/)", "…", str(error))
    # What bad input quotes is the caller's own, such as the label '/m/01yrx'.
    quotes = "'\"" if error.reason == errors.InputError.reason else ""
    return re.sub(rf"(?<![\w/…{quotes}])/(?:[^\s/'\"]+/)+", "…/", message)


def error_of(failure: grpc.RpcError, address: str) -> errors.LabelsieveError:
    """The error that a failed call to `address` stands for."""
    code, details = failure.code(), failure.details() or ""
    trailers: Any = failure.trailing_metadata()
    reason = dict(trailers or ()).get(REASON_KEY)
    if reason in BY_REASON:
        return BY_REASON[reason](details)
    match code:  # Without a reason, the status is gRPC's own.
        case StatusCode.UNAVAILABLE | StatusCode.CANCELLED:
            return errors.UnavailableError(
                f"no labelsieve server answers at {address} ({details.rsplit(': ', 1)[-1]}): start "
                "one with `labelsieve serve`, or check the address and LABELSIEVE_TLS_CA"
            )
        case StatusCode.UNIMPLEMENTED:
            return errors.NotServedError(
                f"the server at {address} does not run the service that this needs: give the "
                "address of `labelsieve serve all`, or of a front door that is told where it is"
            )
        case StatusCode.RESOURCE_EXHAUSTED:
            return errors.LimitError(
                f"a message is over the limit of {LIMITS['message_bytes']:,} (message_bytes): "
                f"send fewer items in each call ({details})"
            )
    return errors.LabelsieveError(f"the call to {address} failed with {code.name}: {details}")
