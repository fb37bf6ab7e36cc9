"""A run as the table that people read: one row for each input row, worst label first."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from labelsieve.artifacts.run import Run
from labelsieve.datasets.dataset import split_names
from labelsieve.domain.annotations import NO_LABEL
from labelsieve.domain.evidence import Segment
from labelsieve.domain.items import Split

_SEGMENTS = pa.array([segment.name.lower() if segment else "" for segment in Segment])
_WORST_FIRST = [("quality", "ascending"), ("confidence", "descending"), ("id", "ascending")]


def score_table(run: Run) -> pa.Table:
    """The content of `scores.parquet`. docs/scanning.md describes its columns."""
    evidence, findings, posterior = run.evidence, run.findings, run.findings.posterior
    labels = pa.array([*evidence.classes.labels, ""])
    no_class = len(evidence.classes)

    def spread(values: NDArray[Any], missing: float) -> NDArray[Any]:
        """From scored rows to input rows."""
        full = np.full(len(run.ids), missing, values.dtype)
        full[run.scored] = values
        return full

    suggested = np.where(posterior.classless, no_class, posterior.candidates[:, 0])
    confidence = np.where(posterior.classless, np.nan, posterior.probabilities[:, 0])
    group = spread(findings.duplicate_group, -1)
    answered = evidence.verdicts.answered
    table = pa.table(
        {
            "id": pa.array(run.ids, pa.string()),
            "label": pa.array(run.labels, pa.string()),
            "quality": pa.array(spread(posterior.quality, np.nan), from_pandas=True),
            "flagged": spread(posterior.flagged, False),
            "segment": _SEGMENTS.take(spread(posterior.segment, Segment.NONE)),
            "gmm_segment": _SEGMENTS.take(spread(findings.gmm_segment, Segment.NONE)),
            "suggested": labels.take(spread(suggested, no_class)),
            "confidence": pa.array(spread(confidence, np.nan), from_pandas=True),
            "error": pa.array([run.errors.get(row, "") for row in range(len(run.ids))]),
            "split": split_names(run.splits),
            "answered": spread(answered, False),
            "duplicate_group": pa.array(group, mask=group < 0),
            "duplicate_conflict": spread(
                _mixed(findings.duplicate_group, evidence.labels, NO_LABEL), False
            ),
            "duplicate_across_splits": spread(
                _mixed(findings.duplicate_group, evidence.splits, Split.NONE), False
            ),
            "outlier": spread(findings.outlier | posterior.classless, False),
            "confused_with": labels.take(spread(_confused_with(run), no_class)),
            "row": np.arange(len(run.ids), dtype=np.int32),
        }
    )
    return table.sort_by(_WORST_FIRST)


def _mixed(groups: NDArray[np.int32], values: NDArray[Any], absent: int) -> NDArray[np.bool_]:
    """Whether each row's group holds more than one value."""
    members = (groups >= 0) & (values != absent)
    distinct = np.unique(np.stack([groups[members], values[members]], axis=1), axis=0)
    found, counts = np.unique(distinct[:, 0], return_counts=True)
    return np.isin(groups, found[counts > 1])


def _confused_with(run: Run) -> NDArray[np.int32]:
    """For each row, the class that its label is most mixed up with, or one past the last."""
    index = {label: position for position, label in enumerate(run.evidence.classes.labels)}
    partner = np.full(len(index) + 1, len(index), np.int32)  # The last entry serves NO_LABEL.
    for pair in reversed(run.findings.overview.confused_pairs):
        partner[index[pair.label]] = index[pair.suggested]
        if pair.same_class:
            partner[index[pair.suggested]] = index[pair.label]
    return partner[run.evidence.labels]
