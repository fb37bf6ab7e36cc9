"""A gRPC channel that can be replaced under the stubs that were built on it."""

import threading
import time
from collections.abc import Callable
from typing import Any

import grpc

_RENEW_SECONDS = 5
_CLOSE_SECONDS = 2


class RenewableChannel:
    """A channel that can start afresh.

    While a lone replica restarts, its name resolves to nothing. gRPC then backs off for up to two
    minutes between look-ups, which no option changes, whereas a new channel looks up at once.
    """

    def __init__(self, open_channel: Callable[[], grpc.Channel]) -> None:
        self._open = open_channel
        self._channel, self._opened = open_channel(), time.monotonic()

    def renew(self) -> None:
        """Give later calls a new channel, unless this one is new. Calls in flight carry on."""
        if time.monotonic() > self._opened + _RENEW_SECONDS:
            self._channel, self._opened = self._open(), time.monotonic()

    def close(self) -> None:
        """Close the present channel. An earlier one ends with its last call."""
        # After a Ctrl-C that lands while gRPC starts a call, it waits for that call for good.
        closing = threading.Thread(target=self._channel.close, name="close", daemon=True)
        closing.start()
        closing.join(_CLOSE_SECONDS)

    def __getattr__(self, kind: str) -> Callable[..., "_Method"]:
        """`unary_unary` and the like, which is all that a stub asks of a channel."""
        return lambda *path, **codecs: _Method(
            lambda: getattr(self._channel, kind)(*path, **codecs)
        )


class _Method:
    def __init__(self, bind: Callable[[], Any]) -> None:
        self._bind = bind

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._bind()(*arguments, **options)

    def __getattr__(self, name: str) -> "_Method":
        """`future` or `with_call`, which also go to the channel of the moment."""
        return _Method(lambda: getattr(self._bind(), name))
