"""What a row of a data set is about."""

from enum import IntEnum

from xxhash import xxh3_128_digest


class Split(IntEnum):
    """The part of a data set that a row is in. The values are those of the proto enum."""

    NONE = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3


def content_key(image: bytes) -> int:
    """The 64-bit digest by which run folders and answers know an image."""
    return int.from_bytes(xxh3_128_digest(image)[:8], "big")
