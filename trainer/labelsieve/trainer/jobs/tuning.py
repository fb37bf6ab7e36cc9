"""From a job's spec to its tuned model and its record. Importing this imports torch."""

from pathlib import Path

import numpy as np
import torch

from labelsieve.artifacts.cache import Cache
from labelsieve.artifacts.tuned import Correction, Record, TunedModel
from labelsieve.domain.annotations import NO_LABEL
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.domain.job import JobSpec
from labelsieve.encoders.loading import choose_device
from labelsieve.errors import listed
from labelsieve.pipeline.embedding import Embedded
from labelsieve.remote.connections import Connections
from labelsieve.trainer.data.examples import Examples
from labelsieve.trainer.data.features import FeatureExtractor
from labelsieve.trainer.data.reading import evaluation_examples, training_examples
from labelsieve.trainer.data.soft_labels import Rows, classify
from labelsieve.trainer.finite import check_finite
from labelsieve.trainer.jobs.checks import backends_for
from labelsieve.trainer.jobs.tracker import Tracker
from labelsieve.trainer.recipes.loop import TrainingLoop
from labelsieve.trainer.recipes.registry import Recipes, Trained, data_digest, load_base


def tune_model(
    spec: JobSpec, folder: Path, connections: Connections, tracker: Tracker
) -> TunedModel:
    """Tune a model, going on from the checkpoints in `folder` if there are any."""
    settings = connections.settings
    training, measuring, _ = tracker.progress.split(95, 4, 1)
    training.stage("Reading the data set")
    examples = training_examples(spec, settings.data_roots)
    training.stage("Preparing the models")
    backends = backends_for(spec, connections)
    towers, device = load_base(backends.clip.model, spec), choose_device(settings.device)
    loop = TrainingLoop(spec.seed, training, folder, tracker.report_noise, tracker.count_step)
    with Cache(settings.cache) as cache:
        extractor = FeatureExtractor(spec, backends, cache)
        trained = Recipes(spec, extractor, towers, torch.device(device), loop).train(examples)
        outcome, classifier = trained.outcome, trained.outcome.classifier
        check_finite("a weight", classifier.weights, classifier.bias, *outcome.encoder.values())
        record = _record(spec, trained)
        if spec.eval_data:
            held_out = evaluation_examples(spec, examples.classes, settings.data_roots)
            embedded = extractor.images(held_out, measuring.stage, title="Measuring accuracy")
            record = _evaluated(record, trained, *embedded)
    return TunedModel(examples.classes, classifier, outcome.contexts, outcome.encoder, record)


def _evaluated(record: Record, trained: Trained, examples: Examples, found: Embedded) -> Record:
    """The record, with the accuracy of the finished model and of the base model."""
    outcome, notes = trained.outcome, [*record.notes, *_skipped_note(examples, "of --eval ")]
    rows = np.flatnonzero(~np.isin(found.keys, trained.features.evidence.keys))
    if not len(rows):
        notes.append("Every --eval image was also trained on, so no accuracy was measured.")
        return record.model_copy(update={"notes": notes})
    if seen := len(found.keys) - len(rows):
        notes.append(f"Left out the {seen:,} --eval images that were also trained on.")
    plain = found.embeddings[rows]
    adapted = outcome.embed(examples, rows) if outcome.embed else plain

    def accuracy(classifier: ClassEmbeddings, embeddings: np.ndarray) -> float:
        return float((classify(classifier, embeddings)[0] == examples.labels[rows]).mean())

    tuned = accuracy(outcome.classifier, adapted)
    base = accuracy(trained.features.base.prompts, plain)
    return record.model_copy(update={"accuracy": tuned, "zero_shot_accuracy": base, "notes": notes})


def _record(spec: JobSpec, trained: Trained) -> Record:
    examples, soft_labels = trained.features.examples, trained.outcome.soft_labels
    claimed, best, names = _claimed(examples), soft_labels.best(), examples.classes.labels
    confidence = soft_labels.of_labels(best)
    corrections = [
        Correction(
            id=examples.dataset.ids[row],
            label=names[claimed[row]],
            corrected=names[best[row]],
            confidence=round(float(confidence[row]), 4),
        )
        for row in np.flatnonzero((claimed != NO_LABEL) & (claimed != best))
    ]
    notes = [*examples.notes, *_unconfirmed_note(examples), *_skipped_note(examples, "")]
    return Record(
        spec=spec.model_dump(),
        settings=trained.settings,
        rows=len(claimed),
        data_digest=data_digest(trained.features.evidence),
        estimated_noise=min(max(1 - float(np.nanmean(soft_labels.of_labels(claimed))), 0), 1),
        notes=list(dict.fromkeys(notes)),
        skipped=examples.skipped,
        corrections=corrections,
    )


def _claimed(examples: Examples) -> Rows:
    """Each row's given label, or else the first that was proposed for it, or else `NO_LABEL`."""
    answers, proposed = examples.answers, np.full_like(examples.labels, NO_LABEL)
    rows, firsts = np.unique(answers.rows, return_index=True)
    proposed[rows] = answers.labels[firsts]
    unlabelled = (examples.labels == NO_LABEL) & examples.verdicts.answered
    return np.where(unlabelled, proposed, examples.labels)


def _unconfirmed_note(examples: Examples) -> list[str]:
    confirmed = np.union1d(examples.labels, examples.verdicts.confirmed)
    labels = examples.classes.labels
    lacking = [labels[index] for index in np.setdiff1d(np.arange(len(labels)), confirmed)]
    advice = (
        "the model may confuse those classes. Give each a few images that are labelled or confirmed"
    )
    return (
        [f"No image has the label, or a yes, for {listed(lacking)}: {advice}."] if lacking else []
    )


def _skipped_note(examples: Examples, whose: str) -> list[str]:
    shown = "; ".join(f"{image}: {why}" for image, why in list(examples.skipped.items())[:3])
    count = len(examples.skipped)
    return (
        [f"Skipped {count:,} rows {whose}that could not be used, such as {shown}."] if count else []
    )
