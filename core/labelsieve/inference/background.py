"""The log-odds that an image belongs to no class, where only the names of the classes are known.

Such an image is a blank frame, or fits some background text clearly better than every class name.
"""

import numpy as np

from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.inference.arrays import Floats

_SUBJECTS = (
    "a person, a face, a crowd, an animal, a dog, a cat, a bird, a fish, an insect, a plant, "
    "a flower, food, a vehicle, a car, an airplane, a boat, a building, a street, a room, "
    "furniture, a landscape, the sky, a tool, a device, clothing, a toy"
)
_PICTURES = (
    "a blank image, a black image, a white image, an empty black screen, a blank white page, "
    "a plain gray background, a plain black background, a plain white background, "
    "a plain solid color, random noise, tv static, a screenshot, a page of text, a logo, "
    "a diagram, a cartoon, a map, a chart"
)
BACKGROUND_TEXTS = (*(f"a photo of {s}" for s in _SUBJECTS.split(", ")), *_PICTURES.split(", "))
BLANK_SHADES = (0, 4, 16, 64, 128, 192, 240, 255)
"""The grey levels of the blank frames. Texts alone confuse these with sea, steel and sky."""

MARGIN = 0.045
"""Odds are even where a text's cosine leads by this much, or a blank frame's is this far from 1."""
USUAL_SPREAD = 0.02
"""The standard deviation of an image's cosines to the texts, for CLIP. Past it, more is asked."""


def background_log_odds(
    embeddings: Floats, names: ClassEmbeddings | None, texts: Floats, blanks: Floats
) -> Floats:
    """The log-odds of each image by itself, from one model's unit embeddings.

    `texts` are of `BACKGROUND_TEXTS`, and `blanks` of a plain image in each of `BLANK_SHADES`.
    `names` must be untuned prompts: tuned weights are not comparable with texts. Without
    them, only blank frames are told.
    """
    points = embeddings.astype(np.float32)
    cosines = points @ texts.T
    caution = np.maximum(1, cosines.var(axis=1) / USUAL_SPREAD**2)
    odds = MARGIN - caution * (1 - (points @ blanks.astype(np.float32).T).max(axis=1))
    if names:
        lead = cosines.max(axis=1) - names.mean_logits(points).max(axis=1) / names.logit_scale
        odds = np.maximum(odds, lead - MARGIN * caution)
    return 100 * odds
