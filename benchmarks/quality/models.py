"""The default models, as a scan runs them: in a private stack, behind the embedding cache."""

import atexit
import functools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from labelsieve.artifacts.cache import Cache
from labelsieve.domain.classes import ClassList
from labelsieve.domain.evidence import ClassEmbeddings, Evidence, ModelView
from labelsieve.domain.items import content_key
from labelsieve.pipeline.embedding import embed_classes, embed_images
from labelsieve.remote.models import RemoteClip, RemoteModel, RemoteSimilarity
from labelsieve.settings import load_settings
from labelsieve.stack import connect

MODELS = CLIP, SIGLIP, DINO = "CLIP", "SigLIP 2", "DINOv2"
"""In the order of a scan's views."""


def prompts(model: str, classes: ClassList) -> ClassEmbeddings:
    """A model's embeddings of the classes."""
    models, cache = _stack()
    return embed_classes(models[model], classes, cache=cache)[0]


def view(
    model: str, classes: ClassList, images: Sequence[bytes], rows: NDArray | None = None
) -> ModelView:
    """A model's view of the encoded images, or of those in some `rows`."""
    models, cache = _stack()
    rows = np.arange(len(images)) if rows is None else rows
    embedded = embed_images(models[model], (images[row] for row in rows), len(rows), cache=cache)
    assert not embedded.errors, embedded.errors
    return ModelView(prompts(model, classes), rows.astype(np.int32), embedded.embeddings)


def evidence_of(
    images: Sequence[bytes], classes: ClassList, labels: NDArray, models: Sequence[str] = MODELS
) -> Evidence:
    """These models' views of every image."""
    keys = np.array([content_key(image) for image in images], np.uint64)
    views = tuple(view(model, classes, images) for model in models)
    return Evidence(classes, labels.astype(np.int32), np.zeros(len(keys), np.uint8), keys, views)


def only(evidence: Evidence, models: Sequence[str]) -> Evidence:
    """The evidence of some of the `MODELS`, from that of all three."""
    return replace(evidence, views=tuple(evidence.views[MODELS.index(model)] for model in models))


def renamed(evidence: Evidence, classes: ClassList, labels: NDArray) -> Evidence:
    """The three models' evidence on the same images, under other classes and labels."""
    views = zip(MODELS, evidence.views, strict=True)
    views = tuple(replace(each, prompts=prompts(model, classes)) for model, each in views)
    return replace(evidence, classes=classes, labels=labels.astype(np.int32), views=views)


@functools.cache
def _stack() -> tuple[dict[str, RemoteModel], Cache]:
    settings, opened = load_settings(verifier="siglip2,dinov2"), ExitStack()
    connections = opened.enter_context(connect(settings, ["clip", "similarity"]))
    atexit.register(opened.close)
    served = (
        RemoteClip(connections.to("clip")),
        *RemoteSimilarity.served(connections.to("similarity")),
    )
    return dict(zip(MODELS, served, strict=True)), opened.enter_context(Cache(settings.cache))
