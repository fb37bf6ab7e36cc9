"""What goes wrong on GPUs, brought about on the CPU by stand-ins that fail as the libraries do."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch._native.ops.bmm_outer_product.triton_impl import _is_outer_product
from torch.utils._python_dispatch import TorchDispatchMode

from labelsieve.encoders import card, gpu_decode, loading, model, prepare
from labelsieve.encoders.gpu_decode import GpuDecoder
from labelsieve.encoders.model import ServedModel
from labelsieve.encoders.torch_engine import TorchEngine
from labelsieve.errors import PreconditionError, UnavailableError
from labelsieve.images.preprocess import Picture, Preprocess
from labelsieve.settings import Settings
from tests.encoders.samples import encoded, photo

STEPS = Preprocess(height=64, width=64, fit="squash", filter="bicubic", mean=[0] * 3, std=[1] * 3)
TOO_OLD = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors"


class NoCompiler(TorchDispatchMode):
    """Fails on the products that torch, on a GPU, gives to Triton."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.bmm.default and _is_outer_product(*args):
            raise RuntimeError("Failed to find C compiler")
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1)])
def test_an_image_one_pixel_across_needs_no_compiler(size, caplog):
    decoder, data = GpuDecoder(STEPS, "cpu"), encoded(Image.new("RGB", size, (200, 30, 90)))
    with NoCompiler():
        pixels = decoder([Picture(data)] * 2).pixels
    assert not caplog.text
    assert (pixels.numpy() == (200, 30, 90)).all()


@pytest.mark.parametrize("at_start", [False, True])
@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("decode_jpeg", RuntimeError("Error while decoding JPEG images: CUDA out of memory.")),
        ("decode_jpeg", RuntimeError("Failed to initialize nvjpeg with default backend: 6")),
        ("decode_jpeg", OSError("libnvjpeg.so.13: cannot open shared object file")),
        ("resample", torch.OutOfMemoryError("CUDA out of memory.")),
    ],
)
def test_any_failure_of_the_gpus_decoder_is_logged_and_left_to_the_cpu(
    step, error, at_start, monkeypatch, caplog
):
    def fail(*_):
        raise error

    decoder = GpuDecoder(STEPS, "cpu")
    monkeypatch.setattr(gpu_decode, step, fail)
    pictures = [Picture(encoded(photo(200, 150), "JPEG")), Picture(b"")] * 2
    ours = (GpuDecoder(STEPS, "cpu") if at_start else decoder)(pictures)
    theirs = STEPS.batch(pictures)
    assert np.array_equal(ours.pixels, theirs.pixels) and ours.errors == theirs.errors
    assert str(error) in caplog.text


class Gpu:
    """A GPU that torch lists. Its kernels fail with `fault`, and it holds `room` images."""

    def __init__(self, monkeypatch):
        self.driver, self.fault, self.room = "GPU (driver API 13000)", None, 256
        ones = torch.ones

        def on_device(*shape, device=None, **options):
            if device == "cuda" and self.fault:
                raise RuntimeError(self.fault)
            return ones(*shape, device=None if device == "cuda" else device, **options)

        monkeypatch.setattr(torch, "ones", on_device)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        for module in (card, loading, model):
            monkeypatch.setattr(module, "gpu_description", lambda: self.driver)
        for module in (prepare, model):
            monkeypatch.setattr(module, "open_engine", self.open_engine)

    def open_engine(self, name, device, folder, towers):
        engine = TorchEngine(towers(), "cpu", "fp32")

        def allocate(_, inputs):
            if len(inputs[0]) > self.room:
                raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")

        engine._encoder.register_forward_pre_hook(allocate)
        return engine


@pytest.fixture
def gpu(monkeypatch):
    return Gpu(monkeypatch)


@pytest.fixture
def start(tiny_clip, tmp_path):
    return lambda **more: ServedModel(tiny_clip, Settings(cache=tmp_path, engine="torch", **more))


def test_a_gpu_that_runs_no_kernel_is_passed_over_only_while_that_lasts(gpu, start, caplog):
    gpu.fault = TOO_OLD
    assert start().card().device == "cpu"
    assert "Using the CPU" in caplog.text and "no kernel image" in caplog.text
    with pytest.raises(PreconditionError, match=r"no GPU that it can use .*no kernel image"):
        start(device="cuda").card()
    gpu.fault = None
    assert start().card().device == "cuda"
    gpu.driver, gpu.fault = "GPU (driver API 12020)", "The NVIDIA driver is too old"
    assert start().card().device == "cpu"


@pytest.mark.parametrize("room", [20, 1])
def test_engines_are_tried_on_a_batch_that_fits(gpu, start, room):
    gpu.room = 0
    with pytest.raises(UnavailableError, match="too little free memory"):
        start().card()
    gpu.room, served = room, start()
    assert served.card().device == "cuda"
    assert served.engine()(np.zeros((1, 32, 32, 3), np.uint8)).shape == (1, 32)
