"""An exported image encoder run by ONNX Runtime. Nothing here imports torch."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labelsieve.encoders.engines import Embeddings
from labelsieve.encoders.failures import reporting_memory
from labelsieve.errors import PreconditionError
from labelsieve.images.preprocess import Pixels

if TYPE_CHECKING:
    from torch import Tensor

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read when the library loads.

import onnxruntime

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


class OnnxEngine:
    """Runs each batch on the calling thread alone: cores work best on batches of their own."""

    def __init__(self, file: Path, device: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        if device == "cuda":
            onnxruntime.preload_dlls()
        self._device = device
        with reporting_memory():
            self._session = onnxruntime.InferenceSession(file, options, [_PROVIDERS[device]])
        self._session.disable_fallback()
        if _PROVIDERS[device] not in self._session.get_providers():
            raise PreconditionError(
                "ONNX Runtime cannot use the GPU: install the CUDA libraries that it needs, "
                "or choose the engine torch"
            )

    def __call__(self, pixels: "Pixels | Tensor") -> Embeddings:
        binding = self._session.io_binding()
        with reporting_memory():
            if isinstance(pixels, np.ndarray):
                binding.bind_cpu_input("pixels", np.ascontiguousarray(pixels))
            else:
                place = pixels.device.type, pixels.device.index or 0
                binding.bind_input("pixels", *place, np.uint8, pixels.shape, pixels.data_ptr())
            binding.bind_output("embeddings", self._device)
            self._session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0]
