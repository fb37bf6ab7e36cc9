"""Makes sense of the exceptions of torch, torchvision, ONNX Runtime and the like."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Only torch's own allocator has a class for it, and torchvision wraps even that in a RuntimeError.
_NO_MEMORY = re.compile(
    "OutOfMemory|out of memory|Failed to allocate|can't allocate|bad_alloc|ALLOC(ATION)?_FAILED"
)


@contextmanager
def reporting_memory() -> Iterator[None]:
    """Raise any library's lack of memory as the `MemoryError` that splits a batch."""
    try:
        yield
    except Exception as error:
        if _NO_MEMORY.search(repr(error)):
            raise MemoryError(str(error)) from None
        raise


def one_line(error: BaseException) -> str:
    """An exception's text, fit to stand in a message."""
    return " ".join(str(error).split())[:300] or type(error).__name__
