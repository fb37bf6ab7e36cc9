"""An image encoder run by torch."""

import copy
import logging
import threading
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.encoders.failures import reporting_memory
from labelsieve.encoders.fast_vit import accelerated
from labelsieve.encoders.towers import ImageEncoder, Towers, inference
from labelsieve.images.preprocess import Pixels

log = logging.getLogger(__name__)

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_GRAPH_SIZES = (256, 192, 128, 96, 64, 48, 32, 16, 8, 4, 2, 1)
_CAPTURING = threading.Lock()  # A process may capture only one graph at a time.


class _Graph(NamedTuple):
    """Replaying `launches` turns what is in `pixels` into `embeddings`."""

    launches: torch.cuda.CUDAGraph
    pixels: Tensor
    embeddings: Tensor


class TorchEngine:
    """Runs one batch at a time: on all of torch's threads, or on a GPU as one CUDA graph."""

    def __init__(self, towers: Towers, device: str, precision: str) -> None:
        preprocess = towers.preprocess
        as_it_is = device == "cpu" and precision == "fp32"
        visual = towers.visual if as_it_is else copy.deepcopy(towers.visual)
        encoder = ImageEncoder(accelerated(visual), preprocess)
        self._device = device
        self._lock = threading.Lock()
        self._graphs: dict[int, _Graph] = {}
        with inference(device):
            self._encoder = encoder.to(device, _DTYPES[precision])
            if device == "cuda":
                self._encoder.to(memory_format=torch.channels_last)
                self._capture((preprocess.height, preprocess.width, 3))

    def __call__(self, pixels: Pixels | Tensor) -> NDArray[np.float32]:
        with inference(self._device):
            if isinstance(pixels, np.ndarray):
                pixels = torch.tensor(pixels, device=self._device)
            # Copying the result waits for the GPU, so a graph's buffers are free after the lock.
            with self._lock:
                return self._encode(pixels).cpu().numpy()

    def _encode(self, pixels: Tensor) -> Tensor:
        size = min((size for size in self._graphs if size >= len(pixels)), default=None)
        if size is None:
            return self._encoder(pixels)
        graph = self._graphs[size]
        graph.pixels[: len(pixels)] = pixels
        graph.launches.replay()
        return graph.embeddings[: len(pixels)]

    def _capture(self, shape: tuple[int, int, int]) -> None:
        """Record a graph for each size that fits. The largest is first, as they share memory."""
        pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        with _CAPTURING:
            torch.cuda.current_stream().synchronize()
            for size in _GRAPH_SIZES:
                launches = torch.cuda.CUDAGraph()
                try:
                    with reporting_memory(), torch.cuda.stream(stream):
                        pixels = torch.zeros(size, *shape, dtype=torch.uint8, device="cuda")
                        self._encoder(pixels)  # Libraries set themselves up on a first run.
                    capturing = torch.cuda.graph(launches, pool, stream, "thread_local")
                    with reporting_memory(), capturing:
                        embeddings = self._encoder(pixels)
                except MemoryError:
                    continue
                except RuntimeError as error:
                    log.warning("The encoder runs without CUDA graphs, more slowly: %s", error)
                    return
                self._graphs[size] = _Graph(launches, pixels, embeddings)
