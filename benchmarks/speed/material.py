"""Images and models that need no download. Weights do not change a timing."""

from pathlib import Path

import joblib
import numpy as np
from PIL import Image

CLASSES = ("bridge", "castle", "daisy", "forest", "garden", "harbour", "lake", "temple")
KINDS = {
    "JPEG 500x375": ((500, 375), "jpg"),
    "PNG 32x32": ((32, 32), "png"),
    "JPEG 12 MP": ((4000, 3000), "jpg"),
}
MODELS = {
    "ViT-B/32": "ViT-B-32-quickgelu:openai",
    "RN50": "RN50-quickgelu:openai",
    "SigLIP 2": "ViT-B-16-SigLIP2:webli",
    "BLIP": "blip",
    "DINOv2": "facebook/dinov2-small",
}


def write_images(folder: Path, kind: str, count: int) -> list[Path]:
    """Class folders of distinct crops of two photographs. The labels are arbitrary."""
    files = [folder / CLASSES[n % len(CLASSES)] / f"{n}.{KINDS[kind][1]}" for n in range(count)]
    for name in CLASSES:
        (folder / name).mkdir(parents=True)
    workers = joblib.cpu_count()
    joblib.Parallel(workers)(
        joblib.delayed(_write)(files[seed::workers], KINDS[kind][0], seed)
        for seed in range(workers)
    )
    return files


def _write(files: list[Path], size: tuple[int, int], seed: int) -> None:
    from labelsieve.encoders.probes import photos

    rng, sources = np.random.default_rng(seed), photos()
    grain = Image.effect_noise(size, 40).convert("RGB")  # Enlarged photos would compress too well.
    for file in files:
        left, top, width = rng.uniform(0, 130), rng.uniform(0, 50), rng.uniform(400, 500)
        box = left, top, left + width, top + 0.75 * width
        crop = sources[rng.integers(2)].resize(size, Image.Resampling.BILINEAR, box)
        Image.blend(crop, grain, 0.1).save(file, quality=85)


def write_random_model(folder: Path, title: str) -> str:
    """The architecture of a model of `MODELS`, with random weights."""
    import open_clip
    import transformers

    from tests.support.models import write_blip, write_open_clip

    if title == "DINOv2":
        config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
        transformers.Dinov2Model(config).save_pretrained(folder)
        return str(folder)
    if title == "BLIP":
        vision = {"initializer_range": 0.02}
        return write_blip(folder, vision=vision, text={"num_attention_heads": 12}, dimensions=256)
    architecture, tag = MODELS[title].split(":")
    config = open_clip.get_model_config(architecture)
    if config["text_cfg"].pop("hf_tokenizer_name", None):  # CLIP's tokenizer needs no download.
        config["text_cfg"] |= {"vocab_size": 49408, "tokenizer_kwargs": {}}
    release = open_clip.get_pretrained_cfg(architecture, tag)
    preprocess = {key: release[key] for key in ("mean", "std", "resize_mode")}
    return write_open_clip(folder, config, preprocess)
