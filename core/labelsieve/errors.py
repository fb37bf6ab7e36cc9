"""The failures that a user or a caller can act on. Each message names the cause and the fix."""

import re
from collections.abc import Sequence
from typing import ClassVar

_UNDECODABLE = re.compile("[\ud800-\udfff]")


class LabelsieveError(Exception):
    """A failure that is shown as one line, without a traceback."""

    reason: ClassVar[str] = "FAILED"
    exit_status: ClassVar[int] = 1


class InputError(LabelsieveError):
    """The data, an option or a request makes no sense."""

    reason = "BAD_INPUT"
    exit_status = 2


class LimitError(InputError):
    """The input is past one of the limits in `labelsieve.limits`."""

    reason = "OVER_LIMIT"


class NotFoundError(InputError):
    """A named job, profile or tuned model does not exist."""

    reason = "NOT_FOUND"


class AlreadyExistsError(InputError):
    """A name is taken, and what it holds is never replaced."""

    reason = "ALREADY_EXISTS"


class PreconditionError(InputError):
    """Something stored is damaged, is newer than this version, or belongs to another model."""

    reason = "PRECONDITION"


class UnauthenticatedError(InputError):
    """The token is missing or wrong."""

    reason = "UNAUTHENTICATED"


class NotServedError(InputError):
    """The server at this address does not run the service that was called."""

    reason = "NOT_SERVED"


class IdleError(InputError):
    """The caller has kept the server waiting for too long."""

    reason = "IDLE"


class UnavailableError(LabelsieveError):
    """A service cannot be reached or is stopping. The call is safe to retry."""

    reason = "UNAVAILABLE"
    exit_status = 2


class OutageError(LabelsieveError):
    """An object store does not answer. That says nothing of the data, so the work stops."""

    reason = "OUTAGE"


class OverloadedError(LabelsieveError):
    """A queue is full. The call is safe to retry after a pause."""

    reason = "OVERLOADED"


class CancelledError(LabelsieveError):
    """The caller has gone, or asked for the work to stop."""

    reason = "CANCELLED"


class TooNoisyError(LabelsieveError):
    """A scan has finished, and found more wrong labels than its caller allows."""

    exit_status = 3


def listed(names: Sequence[str], most: int = 3) -> str:
    """The first few of some names, for a message."""
    shown = ", ".join(repr(name[:80]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(name: str) -> str:
    """A file name as valid Unicode: a byte that is not UTF-8 becomes `%E9`, as in a URL."""
    if name.isascii():
        return name
    return _UNDECODABLE.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", name)
