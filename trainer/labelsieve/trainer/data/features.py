"""Gets embeddings, soft labels and second opinions from the other services, over gRPC."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from labelsieve.artifacts.cache import Cache
from labelsieve.datasets.classes import ResolvedClasses
from labelsieve.domain.evidence import Evidence, ModelView
from labelsieve.domain.job import JobSpec
from labelsieve.errors import InputError, NotServedError
from labelsieve.pipeline.audit import Auditor
from labelsieve.pipeline.backends import Backends
from labelsieve.pipeline.embedding import Embedded, batches, embed_classes, embed_images, map_ahead
from labelsieve.progress import Stage
from labelsieve.remote.models import RemoteSimilarity
from labelsieve.trainer.data.examples import Examples, learnable
from labelsieve.trainer.data.soft_labels import Floats, Rows, SoftLabels

_TEXTS_A_CALL = 1024
_PAIRS_A_CALL = 16


@dataclass
class Gatherer:
    """What one job asks of the services. Embeddings are kept in `cache`."""

    spec: JobSpec
    backends: Backends
    cache: Cache
    stage: Stage

    @cached_property
    def verifier(self) -> RemoteSimilarity | None:
        """The second opinion, unless the spec or the operator has chosen to do without."""
        verifier = None if self.spec.verifier == "none" else self.backends.verifier
        try:
            return verifier if verifier and verifier.info else None
        except NotServedError:
            if self.spec.verifier:
                raise
            return None

    def embedded(self, examples: Examples) -> tuple[Examples, Evidence]:
        """The readable rows and their embeddings. A run's own are used as far as they fit."""
        scanned = _scanned_views(examples)
        if examples.scanned and scanned[0].model == self.backends.clip.model:
            run, rows = examples.scanned
            return self.evidence(
                examples, Embedded(run.evidence.keys[rows], scanned[0].embeddings, {})
            )
        return self.evidence(*self.images(examples, "Embedding images"))

    def evidence(self, examples: Examples, found: Embedded) -> tuple[Examples, Evidence]:
        """All that is known of `examples`, given CLIP's embedding of each."""
        prompts, notes = embed_classes(self.backends.clip, examples.classes, cache=self.cache)
        keys = found.keys
        own = ModelView(prompts, np.arange(len(keys), dtype=np.int32), found.embeddings)
        others = _scanned_views(examples)[1:] if self.spec.verifier != "none" else ()
        evidence = Evidence(
            examples.classes,
            examples.labels,
            examples.dataset.splits,
            keys,
            (own, *others),
            examples.answers,
        )
        return learnable(examples, self.spec).noting(*notes), evidence

    def screened(self, examples: Examples) -> tuple[Examples, Evidence, SoftLabels]:
        """As `embedded`, with what Screening believes once the verifier has had its look."""
        if examples.scanned:
            examples, evidence = self.embedded(examples)
            self.stage("Scoring labels", None)
            findings = self.backends.screening.audit(evidence)
        else:
            auditor = Auditor(
                replace(self.backends, verifier=self.verifier), self.cache, self.stage
            )
            dataset = replace(examples.dataset, notes=[])
            run = auditor.audit(dataset, ResolvedClasses(examples.classes, examples.labels, []))
            examples = learnable(examples.without(run.errors), self.spec).noting(*run.notes)
            evidence, findings = run.evidence, run.findings
            if self.verifier is None and self.spec.verifier != "none":
                examples = examples.noting("The server has no verifier, so CLIP screened alone.")
        beliefs = SoftLabels.from_posterior(findings.posterior, len(examples.classes))
        return examples.noting(*findings.overview.notes), evidence, beliefs

    def images(
        self, examples: Examples, title: str, *, views: int = 0
    ) -> tuple[Examples, Embedded]:
        """The rows that can be read, with CLIP's embeddings of them or of their augmented views."""
        count = len(examples.labels)
        found = embed_images(
            self.backends.clip,
            examples.dataset.read(range(count)),
            count,
            cache=self.cache,
            views=views,
            seed=self.spec.seed,
            advance=self.stage(title, count),
        )
        rows = found.readable
        return examples.without(found.errors), Embedded(
            found.keys[rows], found.embeddings[rows], {}
        )

    def texts(self, examples: Examples) -> tuple[Floats, NDArray[np.int64]]:
        """The unit embedding of every macro and micro prompt, and the class of each."""
        classes = examples.classes
        groups = [
            [a, *b] for a, b in zip(classes.macro_prompts(), classes.micro_prompts(), strict=True)
        ]
        texts = [text for group in groups for text in group]
        parts = [texts[at : at + _TEXTS_A_CALL] for at in range(0, len(texts), _TEXTS_A_CALL)]
        embeddings = np.concatenate([self.backends.clip.embed_texts(part) for part in parts])
        return embeddings, np.repeat(np.arange(len(groups)), [len(group) for group in groups])

    def similarities(self, examples: Examples, rows: Rows, classes: Rows) -> Floats:
        """The log-odds that the verifier's matching head gives each row and its class's prompt."""
        verifier, prompts = self.verifier, examples.classes.micro_prompts()
        assert verifier is not None

        def readable(at: int, image: bytes | InputError) -> tuple[int, bytes]:
            if isinstance(image, InputError):
                raise InputError(
                    f"{examples.dataset.ids[rows[at]]} changed during the job: {image}"
                )
            return at, image

        def match(batch: list[tuple[int, bytes]]) -> Floats:
            texts = [prompts[classes[at]][0] for at, _ in batch]
            pairs = [(at, at) for at in range(len(batch))]
            return verifier.match_pairs([image for _, image in batch], texts, pairs)[0]

        images = (readable(*pair) for pair in enumerate(examples.dataset.read(rows.tolist())))
        scores = np.concatenate(list(map_ahead(match, batches(images, _PAIRS_A_CALL))))
        return logit(scores.clip(1e-30, 1 - 1e-7))


def _scanned_views(examples: Examples) -> tuple[ModelView, ...]:
    """The views that a scan has stored, cut to the rows of `examples`."""
    if not examples.scanned:
        return ()
    run, rows = examples.scanned

    def cut(view: ModelView) -> ModelView:
        kept = np.isin(view.rows, rows)
        places = np.searchsorted(rows, view.rows[kept]).astype(np.int32)
        return ModelView(view.prompts, places, view.embeddings[kept])

    return tuple(map(cut, run.evidence.views))
