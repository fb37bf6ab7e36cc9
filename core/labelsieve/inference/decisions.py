"""Which label each row gets in an export, and who decided it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelsieve.domain.annotations import NO_LABEL
from labelsieve.domain.evidence import Evidence, Posterior, Segment
from labelsieve.domain.items import Split

STRONG_EVIDENCE = 0.9
"""The least `Posterior.assured` at which the model changes or gives a label by itself."""


class Decisions(NamedTuple):
    """One entry for each scored row."""

    labels: NDArray[np.int32]
    """Class indices, or `NO_LABEL`."""
    by_person: NDArray[np.bool_]
    """A person's answer settled the label, whether or not that changed it."""
    confidence: NDArray[np.float32]
    """The probability of the label where the model chose it, and NaN elsewhere."""


def decide(
    evidence: Evidence, posterior: Posterior, *, min_confidence: float | None = None
) -> Decisions:
    """Apply the answers, and then the model's suggestions where no answer stands in their way.

    A yes sets the label, and a no to the given label removes it. Outside the test split, the model
    replaces a noisy label, or fills a missing one, on strong evidence. A `min_confidence` is a bar
    on its confidence instead.
    """
    verdicts = evidence.verdicts
    by_person = ~verdicts.allow(evidence.labels[:, None])[:, 0]
    labels = np.where(by_person, NO_LABEL, evidence.labels)
    allowed = posterior.probabilities * verdicts.allow(posterior.candidates)
    best = np.arange(len(labels)), allowed.argmax(axis=1)
    suggested, confidence = posterior.candidates[best], allowed[best]

    missing = labels == NO_LABEL
    strong = (posterior.assured >= STRONG_EVIDENCE) & (best[1] == 0)
    by_model = (
        (missing | (posterior.segment == Segment.NOISY))
        & (posterior.segment != Segment.AMBIGUOUS)
        & (evidence.splits != Split.TEST)
        & (strong if min_confidence is None else confidence >= min_confidence)
        & (confidence > 0)
    )
    labels[by_model], by_person[by_model] = suggested[by_model], False

    confirmed = verdicts.confirmed != NO_LABEL
    labels[confirmed], by_person[confirmed] = verdicts.confirmed[confirmed], True
    return Decisions(labels, by_person, np.where(by_model & ~by_person, confidence, np.nan))


def final_labels(evidence: Evidence, posterior: Posterior) -> NDArray[np.int32]:
    """The class index that a default export gives each scored row, or `NO_LABEL`."""
    return decide(evidence, posterior).labels
