"""From a job's spec to its tuned model and its record. Importing this imports torch."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from labelsieve.artifacts.cache import Cache
from labelsieve.artifacts.tuned import Correction, Record, TunedModel
from labelsieve.domain.annotations import NO_LABEL
from labelsieve.domain.job import JobSpec
from labelsieve.encoders.loading import choose_device
from labelsieve.errors import InputError, OutageError, listed
from labelsieve.inference.evaluation import outlier_threshold
from labelsieve.inference.novelty import Novelty
from labelsieve.inference.witnesses import find_witnesses
from labelsieve.pipeline.audit import Auditor
from labelsieve.remote.connections import Connections
from labelsieve.trainer.data.evaluation import evaluate_model
from labelsieve.trainer.data.examples import Examples
from labelsieve.trainer.data.features import FeatureExtractor
from labelsieve.trainer.data.held_out import evaluation_rows, validation_examples
from labelsieve.trainer.data.reading import training_examples
from labelsieve.trainer.data.soft_labels import Rows
from labelsieve.trainer.finite import check_finite
from labelsieve.trainer.jobs.checks import backends_for
from labelsieve.trainer.jobs.tracker import Tracker
from labelsieve.trainer.recipes.loop import TrainingLoop
from labelsieve.trainer.recipes.registry import Recipes, Trained, data_digest, load_base


def tune_model(
    spec: JobSpec, folder: Path, connections: Connections, tracker: Tracker
) -> TunedModel:
    """Tune a model, going on from the checkpoints in `folder` if there are any."""
    settings, roots = connections.settings, connections.settings.data_roots
    training, measuring, _ = tracker.progress.split(90, 9, 1)
    training.stage("Reading the data set")
    examples = training_examples(spec, roots)
    validation = validation_examples(spec, examples, roots) if spec.validation_data else None
    training.stage("Preparing the models")
    backends = backends_for(spec, connections)
    towers, device = load_base(backends.clip.model, spec), choose_device(settings.device)
    loop = TrainingLoop(spec.seed, training, folder, tracker.report_noise, tracker.count_step)
    with Cache(settings.cache) as cache:
        extractor = FeatureExtractor(spec, backends, cache)
        recipes = Recipes(spec, extractor, towers, torch.device(device), loop)
        trained = recipes.train(examples, validation)
        outcome, classifier = trained.outcome, trained.outcome.classifier
        check_finite("a weight", classifier.weights, classifier.bias, *outcome.encoder.values())
        model = _model(spec, trained, validation)
        if not spec.eval_data:
            return model
        backends = backends_for(spec, connections, to_train=False)
        auditor = Auditor(backends, cache, measuring.in_turn(2 + len(backends.verifiers)))
        try:
            test = evaluation_rows(spec, examples, roots)
            found = evaluate_model(model, test, auditor, roots, outcome.embed)
            results = found.model_dump(include={"accuracy", "zero_shot_accuracy"})
            notes = list(dict.fromkeys([*model.record.notes, *found.notes]))
            results |= {"evaluation": found, "notes": notes}
        except (InputError, OutageError) as error:  # The model is worth having all the same.
            results = {"notes": [*model.record.notes, f"--eval: {error}."]}
    return replace(model, record=model.record.model_copy(update=results))


def _model(spec: JobSpec, trained: Trained, validation: Examples | None) -> TunedModel:
    """With what tells its leaks, and images of no class, once the training data is far away."""
    (examples, evidence, base), outcome = trained.features, trained.outcome
    rows = np.arange(len(base.rows))
    own = replace(base, embeddings=outcome.embed(examples, rows)) if outcome.embed else base
    best = outcome.soft_labels.best()
    groups = find_witnesses(replace(evidence, labels=best, views=(own,)))[1].groups
    usual, odds = Novelty.fit([own], best, outcome.soft_labels.of_labels(best), groups)
    seen_groups = [some.group_keys for some in (examples, validation) if some]
    return TunedModel(
        examples.classes,
        outcome.classifier,
        outcome.contexts,
        outcome.encoder,
        _record(spec, trained),
        usual=usual,
        odd_above=outlier_threshold(odds, groups),
        seen=np.union1d(evidence.keys, trained.validation_keys),
        seen_groups=np.setdiff1d(np.concatenate(seen_groups), np.uint64(0)),
    )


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
    notes = [*examples.notes, *_unconfirmed_note(examples), *_skipped_note(examples)]
    return Record(
        spec=spec.model_dump(),
        settings=trained.settings,
        rows=len(claimed),
        data_digest=data_digest(trained.features.evidence),
        estimated_noise=min(max(1 - float(np.nanmean(soft_labels.of_labels(claimed))), 0), 1),
        notes=list(dict.fromkeys(notes)),
        merges=examples.merges,
        group_column=examples.group_column,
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


def _skipped_note(examples: Examples) -> list[str]:
    shown = "; ".join(f"{image}: {why}" for image, why in list(examples.skipped.items())[:3])
    count = len(examples.skipped)
    return [f"Skipped {count:,} rows that could not be used, such as {shown}."] if count else []
