"""Measures a tuned model, for `tune --eval` and for `evaluate` alike. It needs no torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from labelsieve.artifacts.tuned import TunedModel
from labelsieve.datasets.classes import ResolvedClasses
from labelsieve.domain.evaluation import Evaluation, Leak
from labelsieve.errors import InputError, listed
from labelsieve.inference.arrays import Floats, Indices
from labelsieve.inference.evaluation import Tested, doubted_labels, measure, top_classes
from labelsieve.inference.groups import find_groups
from labelsieve.inference.overview import unsure_notes
from labelsieve.pipeline.audit import Auditor
from labelsieve.trainer.data.examples import Examples
from labelsieve.trainer.data.held_out import HeldOut
from labelsieve.trainer.data.leaks import find_leaks

LEAKS_NAMED = 24


def evaluate_model(
    model: TunedModel,
    test: HeldOut,
    auditor: Auditor,
    roots: Sequence[str] | None,
    embed: Callable[[Examples, Indices], Floats] | None = None,
) -> Evaluation:
    """`embed` gives some rows' embeddings, where the model's encoder is not the `auditor`'s.

    The labels are doubted by a scan of the test rows alone, which never sees the model or what it
    was trained on. Raises `InputError` if no row is left to measure on.
    """
    examples, ids = test.examples, test.source.dataset.ids
    alone = replace(examples.dataset, splits=np.zeros_like(examples.dataset.splits), notes=[])
    run = auditor.audit(alone, ResolvedClasses(examples.classes, examples.labels, []))
    base, groups = run.evidence.views[0], examples.group_keys[run.scored]
    leaks, notes = find_leaks(model, test, run.evidence, groups, auditor, roots)
    if len(leaks) == len(run.scored):
        raise InputError(
            "every image, or a copy or a member of its group, was also trained on or validated on, "
            "so no accuracy can be measured: give images that the model has not seen"
        )

    leaked = sorted(leaks)
    kept = np.delete(np.arange(len(run.scored)), leaked)
    rows, positions = run.scored[kept], test.rows[run.scored]
    embeddings = embed(examples, rows) if embed else base.embeddings[kept]
    best = top_classes(model.embeddings, embeddings)
    predicted, confidence = best.classes[:, 0], best.probabilities[:, 0]
    labels = examples.labels[rows]
    doubted = doubted_labels(run.findings.posterior)[kept] & ~test.confirmed[rows]
    copies = run.findings.duplicate_group
    _, together = find_groups(run.evidence.keys, [], groups, copies, np.full_like(copies, -1))
    tested = Tested(
        positions[kept], labels, test.places[predicted], confidence, doubted, together[kept] + 1
    )
    zero_shot = top_classes(base.prompts, base.embeddings[kept]).classes[:, 0] == labels
    if run.errors:
        row, why = min(run.errors.items())
        notes.append(f"Images that cannot be read are left out, such as {run.ids[row]}: {why}.")
    if len(untested := np.delete(examples.classes.labels, labels)):
        notes.append(
            f"No test image is labelled {listed(untested.tolist())}, so the accuracy holds only "
            "for the other classes."
        )
    if unsure_notes(run.findings.posterior):
        notes.append(
            "The scan cannot decide the class of many test images, so the accuracy without the "
            "doubted labels may be far off. To settle them, scan the test data, answer its "
            "questions (labelsieve review), and evaluate on the run folder."
        )
    counts = {"leaks": len(leaked), "unreadable": test.left_out.unreadable + len(run.errors)}
    return measure(tested, examples.classes.labels, ids).model_copy(
        update={
            "zero_shot_accuracy": float(zero_shot.mean())
            if base.model.revision == model.embeddings.model.revision
            else None,
            "split": test.split.name.lower() if test.split else "",
            "left_out": test.left_out.model_copy(update=counts),
            "leaks": [
                Leak(row=positions[at], id=ids[positions[at]], reason=leaks[at])
                for at in leaked[:LEAKS_NAMED]
            ],
            "notes": [*test.source.dataset.notes, *notes],
        }
    )
