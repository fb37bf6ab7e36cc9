"""Tells the images of no class from the names of the classes alone, through CLIP."""

import io

import numpy as np
from PIL import Image

from labelsieve.datasets.classes import is_opaque
from labelsieve.domain.classes import ClassList
from labelsieve.domain.evidence import ClassEmbeddings, ModelId
from labelsieve.inference.arrays import Floats
from labelsieve.inference.background import BACKGROUND_TEXTS, BLANK_SHADES, background_log_odds
from labelsieve.remote.models import RemoteModel

_backgrounds: dict[ModelId, tuple[Floats, Floats]] = {}
"""Each model's embeddings of the background texts and of the blank frames."""


def novelty_by_names(
    clip: RemoteModel, classes: ClassList, prompts: ClassEmbeddings, embeddings: Floats
) -> Floats:
    """Each image's log-odds of no class, given the untuned `prompts` of the classes."""
    if clip.model not in _backgrounds:
        frames = [_blank(shade) for shade in BLANK_SHADES]
        _backgrounds[clip.model] = clip.embed_texts(BACKGROUND_TEXTS), clip.embed_images(frames)[0]
    texts, blanks = _backgrounds[clip.model]
    if any(map(is_opaque, classes.names())):  # It may stand for any text, so only blanks are told.
        prompts = ClassEmbeddings(clip.model, texts, texts, np.zeros(len(texts), np.float32), 1)
    return background_log_odds(embeddings, prompts, texts, blanks)


def _blank(shade: int) -> bytes:
    file = io.BytesIO()
    Image.new("L", (32, 32), shade).save(file, "PNG")
    return file.getvalue()
