"""What a row of a data set is about: an image, a region of it, and the group that it is in."""

import re
import struct
from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

Box = tuple[float, float, float, float]
"""A region: left, top, right and bottom, as fractions of the upright image."""
WHOLE: Box = (0, 0, 1, 1)
"""The region that is all of an image."""
SMALLEST_SIDE = 16
"""A box with a side of fewer pixels is too small to judge."""
_WHOLE_NUMBER = re.compile(r"^(\d+)\.0$")
"""As pandas writes one in a column with a gap, so that two files may spell a group apart."""


class Split(IntEnum):
    """The part of a data set that a row is in. The values are those of the proto enum."""

    NONE = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3


def are_too_small(box_sides: NDArray[np.float32]) -> NDArray[np.bool_]:
    """For each row's shorter side, which is 0 for a whole image."""
    return (box_sides > 0) & (box_sides < SMALLEST_SIDE)


def content_digest(image: bytes, region: Box = WHOLE) -> bytes:
    """The 128 bits by which the cache knows an image, or a region of it."""
    return region_digest(xxh3_128_digest(image), region)


def region_digest(digest: bytes, region: Box) -> bytes:
    """The `content_digest` of a region, from that of its whole image."""
    return digest if region == WHOLE else xxh3_128_digest(digest + struct.pack("<4d", *region))


def content_key(image: bytes, region: Box = WHOLE) -> int:
    """The first 64 of those bits, by which run folders and answers know it."""
    return key_of(content_digest(image, region))


def key_of(digest: bytes) -> int:
    """The `content_key` in a `content_digest`."""
    return int.from_bytes(digest[:8], "big")


def id_key(name: str) -> int:
    """The key of a row that has no picture, by its id."""
    return content_key(b"id " + name.encode(errors="surrogatepass"))


def group_keys(
    cells: Sequence[str] | None, keys: NDArray[np.uint64], image_keys: Mapping[int, int]
) -> NDArray[np.uint64] | None:
    """`Evidence.groups`, from each row's group cell and key, and the image of each region's row.

    Rows are one group if they share a cell, or an image of which some row is a region.
    """
    names = (_WHOLE_NUMBER.sub(r"\1", cell.strip()) for cell in cells or [""] * len(keys))
    texts = (name.encode(errors="surrogatepass") for name in names)
    named = np.array([content_key(text) if text else 0 for text in texts], np.uint64)
    if not image_keys:
        return named if named.any() else None

    from scipy.cluster.hierarchy import DisjointSet

    images = np.array([image_keys.get(row, key) for row, key in enumerate(keys)], np.uint64)
    cropped = np.isin(images, images[list(image_keys)])
    own = np.where(cropped, images, named).tolist()
    linked = DisjointSet([*own, *named.tolist()])
    for image, cell in np.stack([images, named], axis=1)[cropped & (named > 0)].tolist():
        linked.merge(image, cell)
    least = {key: low for subset in linked.subsets() for low in [min(subset)] for key in subset}
    return np.array([least[key] for key in own], np.uint64)
