"""Takes the fingerprints of decoded images, by the same arithmetic on a CPU and on a GPU."""

from collections.abc import Callable
from functools import partial
from operator import matmul
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from labelsieve.domain.fingerprint import (
    BANDS,
    COLOUR_SIDE,
    FINGERPRINT,
    SIDE,
    SMOOTHING,
    TONES,
    WORKING_SIDE,
    Fingerprints,
    cell_centres,
    gaussian_weights,
)
from labelsieve.images.decode import stored_size

Move = Callable[[Any], Any]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CHROMA = np.array([[-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
_STEP = 4
"""Tones and colours are taken from a grid of pixels this far apart."""
_LINES = slice(3, None, 7)
"""The lines that the spectrum is taken from."""
_WHITE = 250

_TO_GREY = gaussian_weights(cell_centres(SIDE), SMOOTHING / SIDE, WORKING_SIDE)
_TO_COLOUR = gaussian_weights(
    cell_centres(COLOUR_SIDE), SMOOTHING / COLOUR_SIDE, WORKING_SIDE // _STEP
)
_PHASES = np.pi * np.outer(cell_centres(WORKING_SIDE), np.arange(BANDS[0], BANDS[-1]))
_COSINES = (np.cos(_PHASES) * 2**0.5 / WORKING_SIDE).astype(np.float32)

_serial_product = partial(np.einsum, "...ij,...jk->...ik")
"""`@` on the calling thread. BLAS's own threads would spin on the cores that the encoders need."""


def fingerprint(image: Image.Image, file_bytes: int) -> Fingerprints:
    """The one fingerprint of an image from `decode`, or of a region of it."""
    grey = image.convert("L").resize((WORKING_SIDE,) * 2, Image.Resampling.BILINEAR)
    sample = image.resize((WORKING_SIDE // _STEP,) * 2, Image.Resampling.NEAREST)
    greys, samples = (np.asarray(each, np.float32)[None] for each in (grey, sample))
    return _measure(greys, samples, [stored_size(image)], [file_bytes])


def fingerprints_on_device(
    squares: Any, sizes: ArrayLike, file_bytes: ArrayLike, there: Move, back: Move
) -> Fingerprints:
    """Those of images in a float32 tensor [images, `WORKING_SIDE`, `WORKING_SIDE`, 3].

    `there` takes an array to the tensor's device, and `back` fetches a result as an array.
    """
    sample = squares[:, _STEP // 2 :: _STEP, _STEP // 2 :: _STEP]
    return _measure(squares @ there(_LUMA), back(sample), sizes, file_bytes, there, back, matmul)


def _measure(
    grey: Any,
    sample: Any,
    sizes: ArrayLike,
    file_bytes: ArrayLike,
    there: Move = np.asarray,
    back: Move = np.asarray,
    product: Callable[[Any, Any], Any] = _serial_product,
) -> Fingerprints:
    found = np.zeros(len(sample), FINGERPRINT)
    found["size"], found["file_bytes"] = sizes, file_bytes
    shrink, cosines = there(_TO_GREY), there(_COSINES)
    for axis, lines in enumerate((grey[:, _LINES], grey.mT[:, _LINES])):
        power = back((product(lines, cosines) ** 2).mean(1))
        found["spectrum"][:, axis] = np.add.reduceat(power, BANDS[:-1] - BANDS[0], axis=1)

    thumbnails = back(product(product(shrink, grey), shrink.T))
    low, high = thumbnails.min(axis=(1, 2)), thumbnails.max(axis=(1, 2))
    found["range"] = np.c_[low, high]
    gain = 255 / np.maximum(high - low, 0.01)
    found["grey"] = np.rint((thumbnails - low[:, None, None]) * gain[:, None, None])

    planes = np.ascontiguousarray(np.moveaxis(sample, 3, 1))
    pixels = planes.reshape(len(planes), 3, -1)
    colour = np.einsum("kc,ncij->nkij", _CHROMA, _TO_COLOUR @ planes @ _TO_COLOUR.T)
    found["colour"] = np.rint(colour).clip(-127, 127)
    found["tones"] = np.sort(_LUMA @ pixels)[:, (np.array(TONES) * pixels.shape[2]).astype(int)]
    white = pixels >= _WHITE
    found["clipped"] = np.c_[white.any(axis=1).mean(axis=1), white.all(axis=1).mean(axis=1)]
    return found.view(np.uint8).reshape(len(found), -1)
