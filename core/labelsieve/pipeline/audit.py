"""An audit's two phases, embed and score, for the command line and `AuditDataset` alike."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from labelsieve.artifacts.cache import Cache
from labelsieve.artifacts.run import Run
from labelsieve.datasets.classes import ResolvedClasses
from labelsieve.datasets.dataset import Dataset
from labelsieve.domain.annotations import Annotations
from labelsieve.domain.evidence import Evidence, ModelView
from labelsieve.errors import AlreadyExistsError, InputError, NotFoundError
from labelsieve.limits import check_limit
from labelsieve.pipeline.backends import Backends
from labelsieve.pipeline.embedding import Embedded, embed_classes, embed_images
from labelsieve.progress import Stage, unreported
from labelsieve.remote.models import RemoteModel


@dataclass(frozen=True)
class Auditor:
    """Audits data sets through `backends`, keeping embeddings in the caller's `cache`, if any."""

    backends: Backends
    cache: Cache | None = None
    stage: Stage = unreported

    def check_profile_name(self, name: str) -> None:
        """Refuse a name that is invalid or taken, before an audit is spent on it."""
        if name:
            with suppress(NotFoundError):
                self.backends.screening.describe_profile(name)
                raise AlreadyExistsError(f"the profile {name} exists already: choose another name")

    def audit(
        self,
        dataset: Dataset,
        resolved: ResolvedClasses,
        *,
        answers: Callable[[NDArray[np.uint64]], Annotations] = lambda keys: Annotations(),
        save_profile: str = "",
    ) -> Run:
        """Score every row. `answers` gives a person's verdicts on the images with these keys."""
        check_limit("audit_rows", len(dataset))
        clip, verifier, screening = (
            self.backends.clip,
            self.backends.verifier,
            self.backends.screening,
        )
        # Both models answer before any image is sent, so that one that is down costs no wait.
        self.stage("Embedding class names", None)
        prompts, notes = embed_classes(clip, resolved.classes, cache=self.cache)
        second = embed_classes(verifier, resolved.classes, cache=self.cache) if verifier else None
        # Screening gets the macro and micro embeddings of every class in one message.
        check_limit(
            "message_bytes", 2 * (prompts.macro.nbytes + (second[0].macro.nbytes if second else 0))
        )

        first = self._embed("Embedding images", clip, dataset, np.arange(len(dataset)))
        scored, embedded = first.readable, first.computed
        if not len(scored):
            raise InputError(f"no image could be read, such as {dataset.ids[0]}: {first.errors[0]}")
        everything = np.arange(len(scored), dtype=np.int32)
        evidence = Evidence(
            classes=resolved.classes,
            labels=resolved.indices[scored],
            splits=dataset.splits[scored],
            keys=first.keys[scored],
            views=(ModelView(prompts, everything, first.embeddings[scored]),),
        )

        if verifier and second:
            self.stage("Finding the doubtful rows", None)
            doubtful = everything[screening.audit(evidence, preliminary=True).needs_verifier]
            look = self._embed("Asking the verifier", verifier, dataset, scored[doubtful])
            for index in np.flatnonzero(look.keys != evidence.keys[doubtful]).tolist():
                look.errors.setdefault(index, "the file has changed")
            if look.errors:
                index, error = min(look.errors.items())
                raise InputError(
                    f"the verifier could not read {dataset.ids[scored[doubtful[index]]]} as CLIP "
                    f"had ({error}): scan again, which resumes from the cache"
                )
            view = ModelView(second[0], doubtful, look.embeddings)
            evidence = replace(evidence, views=(*evidence.views, view))
            notes, embedded = notes + second[1], embedded + look.computed

        self.stage("Scoring labels", None)
        evidence = replace(evidence, answers=answers(evidence.keys))
        return Run(
            source=dataset.source,
            ids=dataset.ids,
            labels=dataset.labels,
            splits=dataset.splits,
            errors=first.errors,
            evidence=evidence,
            findings=screening.audit(evidence, save_profile=save_profile),
            notes=[*dataset.notes, *resolved.notes, *notes],
            embedded=embedded,
        )

    def _embed(
        self, title: str, model: RemoteModel, dataset: Dataset, rows: NDArray[np.integer]
    ) -> Embedded:
        images, advance = dataset.read(rows.tolist()), self.stage(title, len(rows))
        return embed_images(model, images, len(rows), cache=self.cache, advance=advance)
