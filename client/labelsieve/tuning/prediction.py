"""Labels new images with a tuned model."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from labelsieve.artifacts.cache import Cache
from labelsieve.artifacts.store import NAME, Store
from labelsieve.artifacts.tuned import TunedModel, read_tuned
from labelsieve.datasets.reading import as_dataset
from labelsieve.datasets.storage import PathLike
from labelsieve.domain.classes import ClassList
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.errors import InputError, NotFoundError
from labelsieve.pipeline.embedding import embed_images
from labelsieve.progress import Stage, unreported
from labelsieve.remote.connections import address_of
from labelsieve.remote.models import RemoteClip
from labelsieve.rpc.messages import from_message, unpack_classes
from labelsieve.settings import Settings, load_settings
from labelsieve.stack import connect
from labelsieve.trainer.data.soft_labels import classify


def predict(
    model: PathLike,
    data: Any,
    *,
    images: PathLike | None = None,
    image_column: str | None = None,
    server: str | None = None,
    stage: Stage = unreported,
) -> pa.Table:
    """A table of `id`, `label`, `confidence` (0 to 1) and `error`, with a row for each of `data`.

    `model` is a tuned model's folder, or its name in the store. `data` is whatever `scan` takes;
    its labels are ignored. Without a `server`, the model's own base model runs in this process.
    """
    name, settings = os.fspath(model), load_settings(server=server)
    is_served = address_of("clip", settings) and not Path(name).is_dir() and NAME.fullmatch(name)
    place, tuned = (name, None) if is_served else find_model(name, settings)
    stage("Reading the data set", None)
    dataset = as_dataset(data, images=images, image_column=image_column, labelled=False)
    if tuned:
        base = place if tuned.encoder else tuned.space.name
        settings = settings.model_copy(update={"model": base})
    with connect(settings, ["clip"]) as connections, Cache(settings.cache) as cache:
        stage("Preparing the model", None)
        clip = RemoteClip(connections.to("clip"))
        classifier, classes = _classifier(clip, name, tuned)
        advance = stage("Embedding images", len(dataset))
        found = embed_images(
            clip, dataset.read(range(len(dataset))), len(dataset), cache=cache, advance=advance
        )
    if not len(found.readable):
        raise InputError(f"no image could be read, such as {dataset.ids[0]}: {found.errors[0]}")
    best, confidence = classify(classifier, found.embeddings)
    errors = [found.errors.get(row, "") for row in range(len(dataset))]
    failed = np.array(errors, dtype=bool)
    return pa.table(
        {
            "id": dataset.ids,
            "label": pa.array(classes.labels).take(pa.array(best, mask=failed)),
            "confidence": pa.array(confidence.astype(np.float64).round(4), mask=failed),
            "error": errors,
        }
    )


def find_model(name: str, settings: Settings) -> tuple[str, TunedModel]:
    """The place and the content of the folder `name`, or else of that name in the store."""
    if Path(name).is_dir() or not NAME.fullmatch(name):
        return name, read_tuned(name)
    place = Store(settings.store).url("models", name)
    try:
        return place, read_tuned(place)
    except NotFoundError:
        raise NotFoundError(
            f"{name} is neither a folder nor a name in the store: give the --out of a "
            "`labelsieve tune`, or add --server"
        ) from None


def _classifier(
    clip: RemoteClip, name: str, tuned: TunedModel | None
) -> tuple[ClassEmbeddings, ClassList]:
    if tuned:
        tuned.check_served_by(clip.model, name)
        return tuned.embeddings, tuned.classes
    served = clip.embed_classes(name)
    return unpack_classes(served.embeddings), from_message(served.classes, ClassList)
