"""A scan: a data set in, a score for every label out."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from labelsieve import errors
from labelsieve.artifacts.cache import Cache
from labelsieve.artifacts.embeddings import EmbeddingStore
from labelsieve.artifacts.run import Run
from labelsieve.artifacts.run_folder import claim
from labelsieve.client.results import Results
from labelsieve.client.scan_result import ScanResult, noise_limit
from labelsieve.datasets.class_doubts import check_classes
from labelsieve.datasets.classes import (
    Classes,
    ResolvedClasses,
    as_classes,
    classes_of_rows,
    known_labels,
    listed_classes,
)
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.reading import as_dataset
from labelsieve.datasets.storage import PathLike
from labelsieve.domain.evidence import ModelView
from labelsieve.domain.items import Split
from labelsieve.pipeline.audit import Auditor, check_basis
from labelsieve.pipeline.backends import Backends, named_models
from labelsieve.pipeline.own_evidence import own_views
from labelsieve.pipeline.run_images import RunImages
from labelsieve.pipeline.stored import StoredRows
from labelsieve.pipeline.without_models import audit_without_models
from labelsieve.progress import Stage, unreported
from labelsieve.remote.screening import RemoteScreening
from labelsieve.report.preview import preview as preview_of
from labelsieve.settings import Settings, load_settings
from labelsieve.stack import connect

_log = logging.getLogger(__name__)
_FEW_ROWS, _FEW_A_CLASS = 80, 5


class Plan(NamedTuple):
    """What a scan is to score, and by what."""

    settings: Settings
    dataset: Dataset
    resolved: ResolvedClasses
    own: list[ModelView]
    store: EmbeddingStore | None
    profile: str
    save_profile: str


def scan(
    data: Any = None,
    labels: Sequence[Any] | None = None,
    *,
    out: PathLike | None = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    annotator_column: str | None = None,
    class_level: int | None = None,
    as_is: bool = False,
    classes: Classes | None = None,
    template: str | None = None,
    features: Any = None,
    probabilities: Any = None,
    model: str | None = None,
    verifier: str | None = None,
    server: str | None = None,
    embeddings: PathLike | None = None,
    profile: str | None = None,
    save_profile: str | None = None,
    max_noise: float | str | None = None,
    preview: bool = True,
    stage: Stage = unreported,
    announce: Callable[[str], None] = _log.info,
) -> ScanResult:
    """Score every label of a data set, and write the run folder `out` if one is named.

    `data` is a folder, a label file, a DataFrame, a Hugging Face dataset, or a list of images
    (paths, bytes, Pillow images or arrays) with their `labels`. The options are those of
    `labelsieve scan`. Without a `server`, the services run in this process meanwhile. Before they
    start, `announce` is given one line that says how the data was read. It gets another if `out`
    holds preliminary results while the scan goes on, and one for what `embeddings` lacks.

    `features` and `probabilities` are files, arrays or tables. With `model="none"`, they and the
    `labels` are enough. Past `max_noise`, it writes `out` and then raises `TooNoisyError`.
    Without `preview`, the result lacks the pictures that a notebook shows.
    """
    limit = None if max_noise is None else noise_limit(max_noise)
    stage("Reading the data set", None)
    plan = plan_scan(
        data,
        labels,
        images=images,
        image_column=image_column,
        label_column=label_column,
        group_column=group_column,
        annotator_column=annotator_column,
        class_level=class_level,
        as_is=as_is,
        classes=classes,
        template=template,
        features=features,
        probabilities=probabilities,
        model=model,
        verifier=verifier,
        server=server,
        embeddings=embeddings,
        profile=profile,
        save_profile=save_profile,
    )
    announce(how_read(plan.dataset, plan.resolved))
    results = Results(None if out is None else claim(out), plan.dataset, plan.settings, announce)
    run = (_without_models if plan.settings.model == "none" else _with_models)(plan, results, stage)
    stage("Writing the results", None)
    scores, summary = results.write_final(run)
    shown = preview_of(RunImages(run, plan.dataset), scores, summary) if preview else ""
    result = ScanResult(scores, summary, shown)
    if limit is not None:
        result.check_noise(limit)
    return result


def plan_scan(
    data: Any,
    labels: Sequence[Any] | None = None,
    *,
    as_is: bool,
    classes: Classes | None,
    template: str | None,
    features: Any,
    probabilities: Any,
    model: str | None,
    verifier: str | None,
    server: str | None,
    embeddings: PathLike | None,
    profile: str | None,
    save_profile: str | None,
    **reading: Any,
) -> Plan:
    """Read and check all that `scan` is given. It loads no model, and is all of a dry run."""
    settings = load_settings(model=model, verifier=verifier, server=server)
    alone, has_own = settings.model == "none", features is not None or probabilities is not None
    if alone and (verifier not in (None, "none") or profile or save_profile or embeddings):
        raise errors.InputError(
            "--model none runs no model, so it takes no verifier, profile or --embeddings"
        )
    if profile and (classes is not None or template):
        raise errors.InputError("a profile brings its classes: leave out --classes and --template")
    check_basis(has_own, profile or "", save_profile or "")
    store = None if embeddings is None else EmbeddingStore.open(embeddings)
    outlines = store.outline if store else None
    dataset = as_dataset(
        data, labels, **reading, as_is=as_is, needs_images=not alone, outlines=outlines
    )
    if profile:
        resolved = _classes_of_profile(dataset, profile, settings)
    else:
        resolved = classes_of(dataset, classes, template, as_is=as_is or labels is not None)
        resolved.notes.extend(_advice(dataset, resolved) * (not (alone or has_own or save_profile)))
    own = own_views(dataset, resolved.classes, features, probabilities)
    return Plan(settings, dataset, resolved, own, store, profile or "", save_profile or "")


def _without_models(plan: Plan, results: Results, stage: Stage) -> Run:
    with connect(plan.settings, ["screening"]) as connections, Cache(plan.settings.cache) as cache:
        screening = RemoteScreening(connections.to("screening"))
        return audit_without_models(
            screening, plan.dataset, plan.resolved, plan.own, results.said, stage, cache
        )


def _with_models(plan: Plan, results: Results, stage: Stage) -> Run:
    with (
        connect(plan.settings, ["clip", "similarity", "screening"]) as connections,
        Cache(plan.settings.cache) as cache,
    ):
        stage("Preparing the models", None)
        backends = Backends.on(connections).expecting(**named_models(plan.settings))
        backends = backends.of_profile(plan.profile)[1] if plan.profile else backends
        stored = StoredRows(plan.dataset, cache, plan.store) if plan.store else None
        auditor = Auditor(backends, cache, stage, stored)
        auditor.check_profile_name(plan.save_profile)
        if stored:
            stored.prepare(backends.models, stage, results.announce)
        return auditor.audit(
            plan.dataset,
            plan.resolved,
            said=results.said,
            save_profile=plan.save_profile,
            profile=plan.profile,
            own=plan.own,
            first_results=results.write_first,
        )


def classes_of(
    dataset: Dataset, classes: Classes | None, template: str | None, *, as_is: bool = False
) -> ResolvedClasses:
    """The classes that a scan with these options uses, and each row's index among them."""
    listed = listed_classes(dataset, as_classes(classes, dataset.labels), template=template or "")
    check_classes(dataset, listed, as_is=as_is)
    return classes_of_rows(dataset, listed)


def _classes_of_profile(dataset: Dataset, name: str, settings: Settings) -> ResolvedClasses:
    with connect(settings, ["screening"]) as connections:
        classes, _ = RemoteScreening(connections.to("screening")).describe_profile(name)
    known_labels([vote.label for own in dataset.votes or () for vote in own], classes)
    indices = known_labels(dataset.labels, classes)
    if dataset.votes:
        return classes_of_rows(dataset, classes)._replace(classes=classes, notes=[])
    return ResolvedClasses(classes, indices, [])


def _advice(dataset: Dataset, resolved: ResolvedClasses) -> list[str]:
    advice = (
        f"{len(dataset):,} rows are few to learn from. If you have more of these classes, scan "
        "those with --save-profile NAME, and then each new batch with --profile NAME."
    )
    return [advice] * (len(dataset) < max(_FEW_ROWS, _FEW_A_CLASS * len(resolved.classes)))


def how_read(dataset: Dataset, resolved: ResolvedClasses) -> str:
    """One line by which a user can tell that the data was understood."""
    used = list(dict.fromkeys(filter(None, (file.label_column for file in dataset.files))))
    facts = [f"{len(dataset):,} rows", f"{len(resolved.classes):,} classes"]
    facts[1] = facts[1].removesuffix("es" * (len(resolved.classes) == 1))
    facts[1] += f" ({errors.listed(resolved.classes.labels)})"
    facts[1] += f" from the column {errors.listed(used)}" if used else ""
    if votes := resolved.votes:
        facts.append(f"{len(votes):,} votes by {len(resolved.annotators) - 1:,} annotators")
    sizes = {split: int((dataset.splits == split).sum()) for split in Split if split}
    facts += [f"{size:,} in {split.name.lower()}" for split, size in sizes.items() if size]
    if unlabelled := dataset.labels.count(""):
        facts.append(f"{unlabelled:,} without a label")
    return f"Read as {dataset.layout}: {', '.join(facts[bool(dataset.boxes) :])}."
