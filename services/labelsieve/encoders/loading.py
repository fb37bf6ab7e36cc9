"""A model's name to its torch modules. Importing this imports torch."""

from pathlib import Path

import torch

from labelsieve.artifacts.model_names import HUB, canonical_name, tuned_in
from labelsieve.encoders.open_clip_towers import CONFIG, OpenClipTowers
from labelsieve.encoders.prompts import adapt
from labelsieve.encoders.towers import Towers
from labelsieve.errors import InputError, LabelsieveError, PreconditionError


def load_model(name: str) -> Towers:
    """Any model that `--model` or `--verifier` can name, frozen, in float32, on the CPU."""
    canonical, tuned = canonical_name(name), tuned_in(name)
    towers = _read(canonical)
    if tuned:
        if tuned.embeddings.model != towers.id:
            raise PreconditionError(
                f"{name} was tuned on other weights or preprocessing than {canonical} now has: "
                "restore that model, or tune again"
            )
        if tuned.encoder:
            towers.visual, towers.id = adapt(towers.visual, tuned.encoder), tuned.space
    return towers


def load_clip(name: str) -> OpenClipTowers:
    """As `load_model`, with open_clip's own `model` and `tokenizer` to take gradients through."""
    towers = load_model(name)
    if not isinstance(towers, OpenClipTowers):
        raise InputError(f"{name} is not an open_clip model: name one such as ViT-B-32")
    return towers


def choose_device(wanted: str) -> str:
    """ "cuda" or "cpu". A process that asked for a GPU fails without one, rather than crawl."""
    if wanted != "cpu" and torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda":
        raise PreconditionError(
            "the device is set to cuda, but torch finds no GPU: check the driver, or choose cpu"
        )
    return "cpu"


def _read(name: str) -> Towers:
    if name.startswith(HUB):
        is_blip = "blip" in name.rpartition("/")[2].lower()
    else:
        is_blip = Path(name).is_absolute() and not Path(name, CONFIG).is_file()
    try:
        if is_blip:
            from labelsieve.encoders.blip_towers import BlipTowers

            return BlipTowers(name)
        return OpenClipTowers(name)
    except LabelsieveError:
        raise
    except Exception as error:  # Each library has its own ways to refuse a damaged file.
        reason = " ".join(str(error).split())[:300]
        raise PreconditionError(
            f"cannot load the model {name} ({reason}): check that its files are whole and belong "
            "together, or fetch them again"
        ) from None
