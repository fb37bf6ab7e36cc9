"""Real pictures that need no download, on which engines and decoders are checked."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from labelsieve.images.preprocess import Pixels, Preprocess


def photos() -> list[Image.Image]:
    """The two photographs that come with scikit-learn."""
    return [Image.fromarray(photo) for photo in load_sample_images().images]


def probe_pixels(preprocess: Preprocess) -> Pixels:
    """Four inputs: the photographs, one of them as a thumbnail, and a grey detail of the other."""
    temple, flower = photos()
    images = temple, flower, temple.resize((48, 32)), flower.crop((200, 100, 420, 320)).convert("L")
    return np.stack([np.asarray(preprocess.fitted(image.convert("RGB"))) for image in images])
