"""Pretrained weights."""

import numpy as np
import open_clip
import pytest
import torch

from labelsieve.encoders.loading import load_model
from labelsieve.errors import InputError
from labelsieve.images.preprocess import Picture
from tests.encoders.samples import encoded, opened, photo

pytestmark = pytest.mark.real_models
IMAGES = [encoded(photo(500, 375, which), "JPEG") for which in (0, 1)]
TEXTS = ["a photo of a Chinese temple.", "a photo of an orange flower."]


@torch.no_grad()
def test_the_default_engine_agrees_with_open_clip(call):
    clip = call("clip", model="ViT-B-32")
    model, _, transform = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
    images = [*IMAGES, encoded(photo(32, 32)), encoded(photo(2400, 3200, 1), "JPEG")]
    expected = model.encode_image(torch.stack([transform(opened(i)) for i in images]), True)
    assert (clip.embed_images(images)[0] * expected.numpy()).sum(axis=1).min() > 0.997
    texts = model.encode_text(open_clip.tokenize(TEXTS), True)
    np.testing.assert_allclose(clip.embed_texts(TEXTS), texts, atol=1e-5)


def test_siglip_2_tells_a_temple_from_a_flower(call):
    verifier = call("similarity", verifier="siglip2", engine="torch")
    scores, _ = verifier.match_pairs(IMAGES, TEXTS, [(0, 0), (1, 1), (0, 1), (1, 0)])
    assert scores[:2].min() > 0.01 > 100 * scores[2:].max()


def test_dinov2_finds_the_photograph_that_a_region_is_from(call):
    verifier = call("similarity", verifier="dinov2")
    wholes, _ = verifier.embed_images(IMAGES)
    parts, _ = verifier.embed_images(IMAGES, regions=[(0.1, 0.1, 0.7, 0.9)] * 2)
    cosines = parts.astype(np.float32) @ wholes.T
    assert cosines.diagonal().min() > 0.6 > 0.4 > np.fliplr(cosines).diagonal().max()


def test_blip_tells_a_temple_from_a_flower():
    try:
        blip = load_model("blip")
    except InputError as error:
        if not str(error).startswith("cannot download"):
            raise
        pytest.skip(str(error))
    pixels = blip.preprocess.batch(list(map(Picture, IMAGES))).pixels
    scores = blip.match(pixels, [0, 1, 0, 1], [*TEXTS, *reversed(TEXTS)], "cpu")
    assert scores[:2].min() > scores[2:].max()
