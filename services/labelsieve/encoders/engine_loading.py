"""Starts an engine. Its libraries are imported only then."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from labelsieve.encoders.engines import ENGINES, Engine

if TYPE_CHECKING:
    from labelsieve.encoders.towers import Towers


def open_engine(name: str, device: str, folder: Path, towers: Callable[[], "Towers"]) -> Engine:
    """Start an engine. One that needs files has them in `folder`, named `NAME.*`."""
    precision = ENGINES[name].precision[device]
    if ENGINES[name].library == "torch":
        from labelsieve.encoders.torch_engine import TorchEngine

        return TorchEngine(towers(), device, precision)

    from labelsieve.encoders.onnx_engine import OnnxEngine

    return OnnxEngine(folder / f"{name}.onnx", device)
