"""The ways to run an image encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from labelsieve.errors import InputError
from labelsieve.images.preprocess import Pixels

if TYPE_CHECKING:
    from torch import Tensor

    from labelsieve.encoders.towers import Towers

Embeddings = NDArray[np.float32]
Engine = Callable[["Pixels | Tensor"], Embeddings]
"""uint8 [images, height, width, 3] to unit embeddings [images, dimensions].

It is safe to call from several threads, and raises `MemoryError` if a batch does not fit.
"""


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


def open_engine(name: str, device: str, folder: Path, towers: Callable[[], "Towers"]) -> Engine:
    """Start an engine, and only then import its library. Its files are `folder`/`NAME.*`."""
    precision = ENGINES[name].precision[device]
    if ENGINES[name].library == "torch":
        from labelsieve.encoders.torch_engine import TorchEngine

        return TorchEngine(towers(), device, precision)

    from labelsieve.encoders.onnx_engine import OnnxEngine

    return OnnxEngine(folder / f"{name}.onnx", device)


def agreement(embeddings: Embeddings, reference: Embeddings) -> float:
    """The least cosine between matching rows, -1 to 1. A NaN counts as -1."""
    return float(np.nan_to_num((embeddings * reference).sum(axis=1).min(), nan=-1))
