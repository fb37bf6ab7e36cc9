"""Chooses what a report shows. Every list is bounded, so its size does not follow the data's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from labelsieve.artifacts.summary import Summary
from labelsieve.domain.evidence import ConfusedPair

Row = dict[str, Any]
"""A row of the score table."""

WORST = 96
DOUBTFUL = 24
PAIRS = 12
PAIR_EXAMPLES = 4
DUPLICATE_GROUPS = 12
GROUP_MEMBERS = 4
OUTLIERS = 24
SKIPPED = 200
CLASSES = 500
BINS = 20
SEGMENTS = ("noisy", "ambiguous", "clean")


@dataclass(frozen=True)
class Bar:
    """The rows whose quality is from `low` to `high`, by segment. `height` is from 0 to 1."""

    low: float
    high: float
    segments: dict[str, int]
    height: float


@dataclass(frozen=True)
class Content:
    """The rows and figures of a report, beyond those of the summary."""

    worst: list[Row]
    doubtful: list[Row]
    unlabelled: list[Row]
    suggestions: list[tuple[str, int]]
    pairs: list[tuple[ConfusedPair, list[Row]]]
    duplicates: list[tuple[int, list[Row]]]
    outliers: list[Row]
    skipped: list[Row]
    histogram: list[Bar]

    def pictured(self) -> list[int]:
        """The input rows whose images are shown, ascending."""
        galleries = [self.worst, self.doubtful, self.unlabelled, self.outliers]
        galleries += [rows for _, rows in (*self.pairs, *self.duplicates)]
        return sorted({row["row"] for rows in galleries for row in rows})


def choose(scores: pa.Table, summary: Summary) -> Content:
    """The content of the report on a score table, which comes worst first."""
    field = pc.field
    flagged = scores.filter(field("flagged"))
    unlabelled = scores.filter(field("quality").is_null() & (field("error") == ""))
    in_doubt = field("quality").is_valid() & ~(field("answered") & (field("quality") == 1))
    return Content(
        worst=_first(flagged, WORST),
        doubtful=_first(scores.filter(~field("flagged") & in_doubt), DOUBTFUL),
        unlabelled=_first(unlabelled.sort_by("confidence"), DOUBTFUL),
        suggestions=_most_common(unlabelled["suggested"]),
        pairs=[(pair, _examples(flagged, pair)) for pair in summary.confused_pairs[:PAIRS]],
        duplicates=_duplicates(scores.filter(field("duplicate_group").is_valid())),
        outliers=_first(scores.filter(field("outlier")), OUTLIERS),
        skipped=_first(scores.filter(field("error") != ""), SKIPPED),
        histogram=histogram(scores),
    )


def histogram(scores: pa.Table) -> list[Bar]:
    """Label quality in equal bins, on a square-root scale that keeps the few wrong ones visible."""
    parts = (scores["quality"].filter(pc.equal(scores["segment"], name)) for name in SEGMENTS)
    counts = np.array([np.histogram(quality, BINS, (0, 1))[0] for quality in parts]).T
    heights = np.sqrt(counts.sum(axis=1) / max(counts.sum(axis=1).max(), 1))
    return [
        Bar(i / BINS, (i + 1) / BINS, dict(zip(SEGMENTS, row, strict=True)), heights[i])
        for i, row in enumerate(counts.tolist())
    ]


def _first(table: pa.Table, count: int) -> list[Row]:
    return table.slice(0, count).to_pylist()


def _most_common(values: pa.ChunkedArray) -> list[tuple[str, int]]:
    found = [(item["values"], item["counts"]) for item in values.value_counts().to_pylist()]
    return sorted(found, key=lambda item: (-item[1], item[0]))[:CLASSES]


def _examples(flagged: pa.Table, pair: ConfusedPair) -> list[Row]:
    alike = (pc.field("label") == pair.label) & (pc.field("suggested") == pair.suggested)
    return _first(flagged.filter(alike), PAIR_EXAMPLES)


def _duplicates(copies: pa.Table) -> list[tuple[int, list[Row]]]:
    """The size and some members of the groups that matter most. Those that differ come first."""
    urgent = [("duplicate_conflict", "descending"), ("duplicate_across_splits", "descending")]
    groups = []
    for group in copies.sort_by(urgent)["duplicate_group"].unique()[:DUPLICATE_GROUPS]:
        members = copies.filter(pc.field("duplicate_group") == group)
        kinds = pc.binary_join_element_wise(members["label"], members["split"], "/")
        distinct = np.unique(pc.index_in(kinds, kinds.unique()), return_index=True)[1].tolist()
        shown = list(dict.fromkeys([*distinct, *range(min(len(members), GROUP_MEMBERS))]))
        groups.append((len(members), members.take(shown[:GROUP_MEMBERS]).to_pylist()))
    return groups
