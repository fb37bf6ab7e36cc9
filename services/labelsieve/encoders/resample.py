"""Pillow's resampling for a whole batch of images of unequal sizes, in a few tensor operations.

A filter along one axis is a banded matrix, so a resize is two batched matrix products.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.images.preprocess import Preprocess

_SUPPORT = {"bilinear": 1, "bicubic": 2}
_PIXELS_AT_ONCE = 48_000_000


def kernel(distance: Tensor, name: str) -> Tensor:
    """The filter's weight at a distance from its centre. The cubic is Keys's, with a = -0.5."""
    x = distance.abs()
    if name == "bilinear":
        return (1 - x).clamp(min=0)
    far = x.clamp(max=2)
    return torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (far - 1) * (far - 2) ** 2)


def resample(
    flat: Tensor,
    sizes: NDArray[np.int64],
    sources: Sequence[int],
    boxes: NDArray[np.float64],
    preprocess: Preprocess,
) -> Tensor:
    """uint8 [boxes, height, width, 3]: box i of image `sources[i]`, at the model's input size.

    `flat` holds each image in turn as uint8 [3, height, width], and `sizes` is [images, 2], as
    width and height. A box is left, top, right, bottom; one with left beyond right is mirrored.
    """
    starts = np.cumsum(3 * sizes.prod(axis=1)) - 3 * sizes.prod(axis=1)
    # Rows are read as windows of a group's widest, so the last one needs something after it.
    flat = torch.nn.functional.pad(flat, (0, int(sizes.max()) + 8))
    starts, sizes = starts[sources], sizes[sources]
    out = flat.new_empty(len(boxes), preprocess.height, preprocess.width, 3)
    for group in _groups(sizes, preprocess):
        places = torch.from_numpy(group).to(flat.device)
        out[places] = _resample(flat, starts[group], sizes[group], boxes[group], preprocess)
    return out


def _groups(sizes: NDArray[np.int64], preprocess: Preprocess) -> list[NDArray[np.int64]]:
    """Positions of images of like size, few enough that padding them to one size is cheap."""
    longest = np.maximum(sizes.max(axis=1), max(preprocess.height, preprocess.width))
    octaves = np.ceil(np.log2(longest))
    groups = []
    for octave in np.unique(octaves):
        members = np.flatnonzero(octaves == octave)
        padded = len(members) * int(longest[members].max()) ** 2
        groups += np.array_split(members, min(math.ceil(padded / _PIXELS_AT_ONCE), len(members)))
    return groups


def _resample(
    flat: Tensor,
    starts: NDArray[np.int64],
    sizes: NDArray[np.int64],
    boxes: NDArray[np.float64],
    preprocess: Preprocess,
) -> Tensor:
    left, across = _axis(flat, boxes[:, ::2], sizes[:, 0], preprocess.width, preprocess.filter)
    top, down = _axis(flat, boxes[:, 1::2], sizes[:, 1], preprocess.height, preprocess.filter)
    table = torch.from_numpy(np.stack([starts + left, top, *sizes.T])).to(flat.device)
    start, first, width, height = table[:, :, None, None]
    rows = torch.minimum(first + torch.arange(down.shape[2], device=flat.device), height - 1)
    planes = torch.arange(3, device=flat.device)[:, None]
    pixels = flat.unfold(0, across.shape[2], 1)[start + (planes * height + rows) * width]
    # Pillow filters across and then down, and rounds to bytes after each.
    pixels = (pixels.flatten(1, 2).to(across.dtype) @ across.mT).round_().clamp_(0, 255)
    pixels = (down[:, None] @ pixels.unflatten(1, (3, -1))).round_().clamp_(0, 255)
    return pixels.to(torch.uint8).permute(0, 2, 3, 1)


def _axis(
    flat: Tensor, spans: NDArray[np.float64], lengths: NDArray[np.int64], size: int, name: str
) -> tuple[NDArray[np.int64], Tensor]:
    """Each image's first pixel in use, and weights [images, size, pixels from there on]."""
    steps = (spans[:, 1] - spans[:, 0]) / size
    stretch = np.maximum(np.abs(steps), 1)
    reach = _SUPPORT[name] * stretch
    first = np.maximum(spans.min(axis=1) - reach, 0).astype(np.int64)
    counts = np.minimum(np.ceil(spans.max(axis=1) + reach), lengths) - first
    table = np.stack([spans[:, 0] - first, steps, stretch, reach, counts]).astype(np.float32)
    begin, step, scale, radius, count = torch.from_numpy(table).to(flat.device)[:, :, None, None]
    centres = begin + step * (torch.arange(size, device=flat.device)[:, None] + 0.5)
    taps = torch.arange(math.ceil(2 * reach.max()) + 1, device=flat.device)
    taps = (centres - radius + 0.5).floor() + taps
    weights = kernel((taps + 0.5 - centres) / scale, name) * ((taps >= 0) & (taps < count))
    weights /= weights.sum(dim=2, keepdim=True)
    # Tensor cores want a multiple of 8, and half precision holds a byte to an eighth of a level.
    # With one column, torch would also compile a Triton kernel, which needs a C compiler.
    columns = math.ceil(counts.max() / 8) * 8
    dtype = torch.float16 if flat.is_cuda else torch.float32
    matrix = torch.zeros(len(spans), size, columns, dtype=dtype, device=flat.device)
    return first, matrix.scatter_add_(2, taps.long().clamp(0, columns - 1), weights.to(dtype))
