"""A tuning job: one function of a spec and a folder. Importing this imports torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labelsieve.artifacts.cache import Cache
from labelsieve.artifacts.tuned import Correction, Record, TunedModel
from labelsieve.domain.annotations import NO_LABEL
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.domain.job import JobSpec
from labelsieve.errors import listed
from labelsieve.pipeline.backends import Backends
from labelsieve.remote.connections import Connections
from labelsieve.trainer.data.examples import Examples, evaluation_examples, training_examples
from labelsieve.trainer.data.features import Gatherer
from labelsieve.trainer.data.soft_labels import Rows, classify
from labelsieve.trainer.finite import check_finite
from labelsieve.trainer.jobs.checks import check_models
from labelsieve.trainer.jobs.tracker import Tracker
from labelsieve.trainer.recipes.loop import Session
from labelsieve.trainer.recipes.registry import Recipes, Trained, data_digest


@dataclass(frozen=True)
class Scores:
    """Accuracy on the evaluation data, 0 to 1, and what to tell the user about it."""

    accuracy: float | None = None
    zero_shot_accuracy: float | None = None
    notes: tuple[str, ...] = ()


def run_job(spec: JobSpec, folder: Path, connections: Connections, tracker: Tracker) -> TunedModel:
    """Tune a model, going on from the checkpoints in `folder` if there are any."""
    settings, backends = connections.settings, Backends.on(connections)
    tracker.stage("Reading the data set", None)
    examples = training_examples(spec, settings.data_roots)
    tracker.stage("Preparing the models", None)
    check_models(spec, backends)
    session = Session(spec.seed, tracker.stage, None, tracker.report_noise, tracker.count_step)
    with Cache(settings.cache) as cache:
        gatherer = Gatherer(spec, backends, cache, tracker.stage)
        trained = Recipes(spec, gatherer, session, folder, settings.device).train(examples)
        outcome, scores = trained.outcome, Scores()
        classifier = outcome.classifier
        weights = classifier.macro, classifier.micro, classifier.bias, *outcome.encoder.values()
        check_finite("a weight", *weights)
        if spec.eval_data:
            held_out = evaluation_examples(spec, examples.classes, settings.data_roots)
            scores = _evaluate(trained, held_out, gatherer)
    record = _record(spec, trained, scores)
    return TunedModel(examples.classes, classifier, outcome.contexts, outcome.encoder, record)


def _evaluate(trained: Trained, examples: Examples, gatherer: Gatherer) -> Scores:
    """Measure the finished model, and the base model beside it."""
    examples, found = gatherer.images(examples, "Measuring accuracy")
    outcome, notes = trained.outcome, _skipped_note(examples, "of --eval ")
    rows = np.flatnonzero(~np.isin(found.keys, trained.evidence.keys))
    if not len(rows):
        return Scores(
            notes=("Every --eval image was also trained on, so no accuracy was measured.",)
        )
    if seen := len(found.keys) - len(rows):
        notes.append(f"Left out the {seen:,} --eval images that were also trained on.")
    plain = found.embeddings[rows]
    adapted = outcome.embed(examples.dataset.read, rows) if outcome.embed else plain

    def accuracy(classifier: ClassEmbeddings, embeddings: np.ndarray) -> float:
        return float((classify(classifier, embeddings)[0] == examples.labels[rows]).mean())

    zero_shot = accuracy(trained.evidence.views[0].prompts, plain)
    return Scores(accuracy(outcome.classifier, adapted), zero_shot, tuple(notes))


def _record(spec: JobSpec, trained: Trained, scores: Scores) -> Record:
    examples, beliefs = trained.examples, trained.outcome.beliefs
    claimed, best, names = _claimed(examples), beliefs.best(), examples.classes.labels
    confidence = beliefs.of_labels(best)
    corrections = [
        Correction(
            id=examples.dataset.ids[row],
            label=names[claimed[row]],
            corrected=names[best[row]],
            confidence=round(float(confidence[row]), 4),
        )
        for row in np.flatnonzero((claimed != NO_LABEL) & (claimed != best))
    ]
    notes = [
        *examples.notes,
        *_unconfirmed_note(examples),
        *_skipped_note(examples, ""),
        *scores.notes,
    ]
    return Record(
        spec=spec.model_dump(),
        settings=trained.settings,
        rows=len(claimed),
        data_digest=data_digest(trained.evidence),
        estimated_noise=min(max(1 - float(np.nanmean(beliefs.of_labels(claimed))), 0), 1),
        accuracy=scores.accuracy,
        zero_shot_accuracy=scores.zero_shot_accuracy,
        notes=list(dict.fromkeys(notes)),
        skipped=examples.skipped,
        corrections=corrections,
    )


def _claimed(examples: Examples) -> Rows:
    """Each row's given label, or else the first that was proposed for it, or else `NO_LABEL`."""
    answers, proposed = examples.answers, np.full_like(examples.labels, NO_LABEL)
    rows, firsts = np.unique(answers.rows, return_index=True)
    proposed[rows] = answers.labels[firsts]
    return np.where(examples.labels == NO_LABEL, proposed, examples.labels)


def _unconfirmed_note(examples: Examples) -> list[str]:
    confirmed = np.union1d(examples.labels, examples.answers.labels[examples.answers.yes])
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
