"""An audit that rests on the user's own evidence alone. It runs no model, and needs no image."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from labelsieve.artifacts.answers import Said
from labelsieve.artifacts.cache import Cache
from labelsieve.artifacts.run import Run
from labelsieve.datasets.classes import ResolvedClasses, name_notes
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.finder import sample_rows
from labelsieve.domain.evidence import Evidence, ModelView
from labelsieve.domain.items import group_keys, id_key
from labelsieve.domain.spooling import take_rows
from labelsieve.errors import InputError
from labelsieve.inference.arrays import Indices
from labelsieve.inference.vetting import vet
from labelsieve.pipeline.boxes import with_box_findings
from labelsieve.pipeline.inspection import inspected
from labelsieve.pipeline.rows import RowEmbedder
from labelsieve.pipeline.run_images import RunImages
from labelsieve.progress import Stage, unreported
from labelsieve.remote.screening import RemoteScreening


def audit_without_models(
    screening: RemoteScreening,
    dataset: Dataset,
    resolved: ResolvedClasses,
    own: Sequence[ModelView],
    said: Callable[[], Said] = Said,
    stage: Stage = unreported,
    cache: Cache | None = None,
) -> Run:
    """Score every row. Those that do have a picture are also searched for copies and flaws."""
    if not own:
        raise InputError("--model none needs --features or --probabilities to score the labels by")
    keys, count = np.array(list(map(id_key, dataset.ids)), np.uint64), len(dataset)
    evidence = Evidence(
        resolved.classes,
        resolved.indices,
        dataset.splits,
        keys,
        views=(),
        votes=resolved.votes,
        groups=group_keys(_group_cells(dataset), keys, {}),
        copies=np.full(count, -1, np.int32),
        scenes=np.full(count, -1, np.int32),
    )
    if not all(map(RunImages.is_unreadable, dataset.read(sample_rows(count)))):
        evidence = _with_pictures(evidence, dataset, screening, stage, cache)
    if dataset.regions:
        evidence = with_box_findings(evidence, dataset, np.arange(count))
    _check_ids(dataset.ids, np.flatnonzero(evidence.keys == keys), keys, own)
    stage("Scoring labels", None)
    views, notes = vet(evidence, own)
    on_names = set(name_notes(resolved.classes))
    notes = [note for note in (*dataset.notes, *resolved.notes, *notes) if note not in on_names]
    scanned, known = replace(evidence, views=views), said()
    evidence = known.applied_to(scanned)
    return Run(
        origin=dataset.origin,
        ids=dataset.ids,
        labels=dataset.labels,
        splits=dataset.splits,
        errors={},
        evidence=evidence,
        findings=screening.audit(evidence),
        notes=notes,
        annotators=resolved.annotators,
        merges=known.merges,
        unmerged=scanned,
    )


def _group_cells(dataset: Dataset) -> Sequence[str] | None:
    """The boxes of an image are one group, whether or not its picture is there."""
    return [name.rpartition("#")[0] for name in dataset.ids] if dataset.boxes else dataset.groups


def _check_ids(
    ids: Sequence[str], rows: Indices, keys: NDArray[np.uint64], own: Sequence[ModelView]
) -> None:
    """These `rows` have no picture, so those with one id are taken for one item."""
    _, firsts, kinds = np.unique(keys[rows], return_index=True, return_inverse=True)
    pairs = np.c_[rows, rows[firsts[kinds]]]
    for row, first in pairs[pairs[:, 0] != pairs[:, 1]].tolist():
        if any((view.embeddings[row] != view.embeddings[first]).any() for view in own):
            raise InputError(
                f"rows with different numbers have the id {ids[row][:80]!r}, and no picture to "
                "tell them apart: give each its own id, and what they share as their group"
            )


def _with_pictures(
    evidence: Evidence,
    dataset: Dataset,
    screening: RemoteScreening,
    stage: Stage,
    cache: Cache | None,
) -> Evidence:
    """A row with a picture is known by its content, as in any scan."""
    count = len(dataset)
    found = RowEmbedder(dataset, cache).fingerprints(stage("Finding copies and flaws", count))
    rows, keys = found.readable, evidence.keys.copy()
    keys[rows] = found.keys[rows]
    evidence = replace(evidence, keys=keys)
    if found.image_keys:
        groups = group_keys(_group_cells(dataset), keys, found.image_keys)
        sides = found.box_sides(np.arange(count, dtype=np.int32))
        evidence = replace(evidence, box_sides=sides, groups=groups)
    pictured = replace(evidence.take(rows), fingerprints=take_rows(found.fingerprints, rows))
    pictured = inspected(screening, pictured, cache)
    copies, ranks, flaws = np.full(count, -1, np.int32), evidence.copy_ranks, evidence.flaws
    copies[rows], ranks[rows], flaws[rows] = (
        pictured.sure_copies,
        pictured.copy_ranks,
        pictured.flaws,
    )
    return replace(evidence, copies=copies, copy_rank=ranks, flaw=flaws)
