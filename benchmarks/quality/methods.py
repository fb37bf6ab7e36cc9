"""The methods that the benchmark compares, and what it measures of them."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from benchmarks.quality.peer import cleanlab_suggestions
from labelsieve.domain.evidence import Evidence, ModelView, Segment
from labelsieve.domain.partition import RELEASED_CODE
from labelsieve.inference import srr
from labelsieve.inference.audit import Audit, audit, fit


def as_scanned(evidence: Evidence) -> Audit:
    """The audit that a scan makes: the verifier sees only the rows that a first audit names."""
    clip, *verifiers = evidence.views
    if not verifiers:
        return fit(evidence)
    seen = audit(replace(evidence, views=(clip,))).needs_verifier[verifiers[0].rows]
    view = ModelView(verifiers[0].prompts, verifiers[0].rows[seen], verifiers[0].embeddings[seen])
    return fit(with_verifier(evidence, view))


def with_verifier(evidence: Evidence, view: ModelView) -> Evidence:
    """The evidence of CLIP and of this view."""
    return replace(evidence, views=(evidence.views[0], view))


@dataclass(frozen=True)
class Outcome:
    """One entry a row. The first five say if the label is wrong, as given or after a method."""

    given: NDArray[np.bool_]
    ours: NDArray[np.bool_]
    cleanlab: NDArray[np.bool_]
    zero_shot: NDArray[np.bool_]
    gmm: NDArray[np.bool_]
    quality: NDArray[np.float32]
    ambiguous: NDArray[np.bool_]
    verified: NDArray[np.bool_]

    @classmethod
    def of(cls, evidence: Evidence, truth: NDArray, *, cascade: bool) -> Self:
        """Run every method. None of them sees `truth`."""
        result = as_scanned(evidence) if cascade else fit(evidence)
        posterior, views = result.findings().posterior, result.table.evidence.views
        logits = np.mean([view.prompts.logits(view.embeddings) for view in evidence.views], axis=0)
        history = np.zeros((len(truth), 0))
        gmm = srr.partition(*logits, evidence.labels, history=history, options=RELEASED_CODE)
        return cls(
            given=evidence.labels != truth,
            ours=posterior.candidates[:, 0] != truth,
            cleanlab=cleanlab_suggestions(evidence) != truth,
            zero_shot=logits.sum(axis=0).argmax(axis=1) != truth,
            gmm=gmm.rectified.argmax(axis=1) != truth,
            quality=posterior.quality,
            ambiguous=posterior.segment == Segment.AMBIGUOUS,
            verified=np.isin(views[0].rows, views[1].rows if len(views) > 1 else []),
        )

    @classmethod
    def pool(cls, outcomes: list[Self]) -> Self:
        """The rows of all the outcomes together."""
        return cls(*(np.concatenate([getattr(o, f.name) for o in outcomes]) for f in fields(cls)))

    @property
    def flagged(self) -> NDArray[np.bool_]:
        """Our flags."""
        return self.quality < 0.5

    @property
    def abstains(self) -> bool:
        """Most rows are ambiguous."""
        return bool(self.ambiguous.mean() > 0.5)

    def f1(self) -> float:
        """The F1 of our flags."""
        return 2 * (self.flagged & self.given).sum() / max(self.flagged.sum() + self.given.sum(), 1)

    def calibration_error(self) -> float:
        """The expected calibration error of `quality`, over ten bins of equal width."""
        bins = np.minimum(10 * self.quality, 9).astype(int)
        return abs(np.bincount(bins, self.quality - ~self.given)).sum() / len(bins)

    def rate_error(self) -> float:
        """The estimated share of wrong labels less the true one."""
        return 1 - self.quality.mean() - self.given.mean()

    def ratio(self) -> float:
        """The wrong labels that we leave over those that cleanlab does, each at least one row."""
        return max(self.ours.sum(), 1) / max(self.cleanlab.sum(), 1)
