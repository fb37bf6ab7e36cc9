"""The ways to run an image encoder."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from labelsieve.errors import InputError
from labelsieve.images.preprocess import Pixels

if TYPE_CHECKING:
    from torch import Tensor

Embeddings = NDArray[np.float32]


class Engine(Protocol):
    """Safe to call from several threads. Raises `MemoryError` if a batch does not fit."""

    def __call__(self, pixels: "Pixels | Tensor") -> Embeddings:
        """uint8 [images, height, width, 3] to unit embeddings [images, dimensions]."""


@dataclass(frozen=True)
class EngineKind:
    """A library, and its arithmetic on each device that it runs on."""

    library: str
    precision: dict[str, str]
    min_cosine: float = 0.999
    """The least that any probe's embedding may agree with that of the float32 torch model."""


ENGINES = {
    "onnx": EngineKind("onnx", {"cpu": "fp32", "cuda": "fp32"}),
    "torch": EngineKind("torch", {"cpu": "fp32", "cuda": "fp16"}),
    "onnx-int8": EngineKind("onnx", {"cpu": "int8"}, min_cosine=0.997),
    "torch-bf16": EngineKind("torch", {"cpu": "bf16"}),
}


def candidates(engine: str, device: str) -> list[str]:
    """The engines that the setting `engine` allows on a device, in order of preference."""
    offered = [name for name, kind in ENGINES.items() if device in kind.precision]
    if engine != "auto" and engine not in offered:
        raise InputError(
            f"there is no engine {engine!r} on {device}: choose from auto, {', '.join(offered)}"
        )
    return offered if engine == "auto" else [engine]


def agreement(embeddings: Embeddings, reference: Embeddings) -> float:
    """The least cosine between matching rows, -1 to 1. A NaN counts as -1."""
    return float(np.nan_to_num((embeddings * reference).sum(axis=1).min(), nan=-1))
