"""Measures a tuned model on labelled images, and writes the page that shows how it did."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from labelsieve.artifacts.cache import Cache
from labelsieve.artifacts.tuned import read_tuned
from labelsieve.datasets.dataset import Origin
from labelsieve.datasets.reading import as_dataset
from labelsieve.datasets.storage import PathLike
from labelsieve.domain.evaluation import Evaluation
from labelsieve.domain.job import parse_spec
from labelsieve.errors import InputError
from labelsieve.inference.arrays import Floats, Indices
from labelsieve.pipeline.audit import Auditor
from labelsieve.pipeline.backends import Backends, named_models
from labelsieve.pipeline.embedding import embed_images
from labelsieve.progress import Stage, unreported
from labelsieve.remote.connections import address_of
from labelsieve.remote.models import RemoteClip
from labelsieve.report.evaluation import check_place, write_evaluation
from labelsieve.settings import load_settings
from labelsieve.stack import connect
from labelsieve.trainer.data.evaluation import evaluate_model
from labelsieve.trainer.data.examples import Examples
from labelsieve.trainer.data.held_out import held_out, open_beside, open_grouped
from labelsieve.trainer.data.reading import NO_COLUMNS, each_image_once, open_examples
from labelsieve.tuning.models import find_model, running


def evaluate(
    model: PathLike,
    data: Any,
    labels: Sequence[Any] | None = None,
    *,
    out: PathLike | None = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    class_level: int | None = None,
    as_is: bool = False,
    verifier: str | None = None,
    server: str | None = None,
    stage: Stage = unreported,
) -> Evaluation:
    """Measure a tuned model, and write the page `out` if one is named.

    `model` is a tuned model's folder, or its name in the store. `data` is a run folder, or whatever
    `scan` takes. Without a `group_column`, the one that the model was tuned with is looked for.
    """
    name, settings = os.fspath(model), load_settings(verifier=verifier, server=server)
    if out is not None:
        check_place(Path(out))
    place, tuned = find_model(name, settings)
    stage("Reading the data set", None)
    options: dict[str, Any] = {
        "images": images and os.fspath(images),
        "image_column": image_column,
        "label_column": label_column,
        "group_column": group_column or None,
        "class_level": class_level,
        "as_is": as_is,
    }
    if labels is not None or not isinstance(data, str | os.PathLike):
        source = each_image_once(as_dataset(data, labels, **options))
        source = replace(source, group_column=group_column or "")
    elif group_column is None:
        origin = Origin(data=os.fspath(data), **options)
        source = open_grouped(origin, tuned.record.group_column, None)
    else:
        source = open_examples(Origin(data=os.fspath(data), **options), None)
    if source.scanned and (images or image_column or label_column or class_level):
        raise InputError(NO_COLUMNS)
    test = held_out(source, tuned.classes, tuned.record.merges, "the data set")

    def own_embeddings(examples: Examples, rows: Indices) -> Floats:
        with connect(running(tuned, place, settings), ["clip"]) as own:
            clip, advance = RemoteClip(own.to("clip")), stage("Running the model", len(rows))
            tuned.check_served_by(clip.model, name)
            files = examples.read_again(rows)
            return embed_images(clip, files, len(rows), cache=cache, advance=advance).embeddings

    base = settings.model_copy(update={"model": tuned.embeddings.model.name})
    with (
        connect(base, ["clip", "similarity", "screening"]) as connections,
        Cache(settings.cache) as cache,
    ):
        stage("Preparing the models", None)
        backends = Backends.on(connections).expecting(
            "", named_models(settings).get("verifier", "")
        )
        # The scan of the labels runs on the base model, so a tuned encoder needs its own service.
        apart = tuned.encoder and not address_of("clip", settings)
        if not apart:
            tuned.check_served_by(backends.clip.model, name)
        auditor = Auditor(backends, cache, stage)
        found = evaluate_model(tuned, test, auditor, None, own_embeddings if apart else None)
    if out is not None:
        stage("Writing the page", None)
        write_evaluation(Path(out), Path(name).name, found, source.dataset)
    return found


def write_stored_evaluation(model: Path, out: Path) -> Evaluation | None:
    """What `tune --eval` measured, if anything, with its page written to `out`."""
    record, dataset = read_tuned(str(model)).record, None
    if record.evaluation:
        with suppress(InputError, OSError):  # A server's data may be out of reach from here.
            spec = parse_spec(record.spec)
            dataset = open_beside(spec, spec.eval_data, "", None).dataset
        write_evaluation(out, model.name, record.evaluation, dataset)
    return record.evaluation
