"""The stock loop: the library's own transform in a DataLoader, with a worker a spare core."""

import functools
import itertools
import time
from collections.abc import Callable
from pathlib import Path

import joblib
import open_clip
import torch
import transformers
from PIL import Image

from labelsieve.encoders.dino_towers import SIDE, pool


class _Files(torch.utils.data.Dataset):
    def __init__(self, files: list[Path], transform: Callable) -> None:
        self.files, self.transform = files, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.files[index]))


def images_per_second(model: str, files: list[Path]) -> float:
    """The steady rate: loading the model and each worker's first batch are left out."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    encode, transform = _load(model, device)
    workers = max(joblib.cpu_count() - 1, 1)
    size = max(min(256 if device == "cuda" else 32, len(files) // (3 * workers)), 1)
    rounds = len(files) // (size * workers)
    loader = torch.utils.data.DataLoader(
        _Files(files[: rounds * workers * size], transform),
        size,
        num_workers=workers,
        pin_memory=device == "cuda",
    )
    with torch.inference_mode(), torch.autocast("cuda", enabled=device == "cuda"):
        embedded = (len(encode(batch.to(device, non_blocking=True)).cpu()) for batch in loader)
        sum(itertools.islice(embedded, workers))
        start = time.perf_counter()
        count = sum(itertools.islice(embedded, (rounds - 1) * workers))
        return count / (time.perf_counter() - start)


def _load(name: str, device: str) -> tuple[Callable, Callable]:
    if "dinov2" in Path(name).name.lower():
        dino = transformers.Dinov2Model.from_pretrained(name).to(device).eval()
        transform = open_clip.image_transform(SIDE, False, open_clip.constants.IMAGENET_MEAN)
        return lambda pixels: pool(dino(pixels).last_hidden_state), transform
    if Path(name, "config.json").exists():
        blip = transformers.BlipForImageTextRetrieval.from_pretrained(name).to(device).eval()
        processor = transformers.BlipImageProcessor.from_pretrained(name)
        return (
            lambda pixels: blip.vision_proj(blip.vision_model(pixels).last_hidden_state[:, 0]),
            functools.partial(_blip_pixels, processor),
        )
    source = [f"local-dir:{name}"] if Path(name).is_dir() else name.split(":")
    model, _, transform = open_clip.create_model_and_transforms(*source, device=device)
    return model.eval().encode_image, transform


def _blip_pixels(processor: Callable, image: Image.Image) -> torch.Tensor:
    return processor(image, return_tensors="pt").pixel_values[0]
