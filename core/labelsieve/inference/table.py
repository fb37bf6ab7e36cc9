"""The rows of an audit, in an order that their content alone decides, cut into dense blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from labelsieve.domain.annotations import NO_LABEL, Verdicts
from labelsieve.domain.evidence import Evidence
from labelsieve.domain.items import Split
from labelsieve.inference.arrays import Beliefs, Floats, Indices, Mask, runs, scramble
from labelsieve.inference.space import Sight, Space

BLOCK_CELLS = 1_000_000
SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 4_000_000
KEPT_ROWS = 30_000


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table."""

    run: slice
    labels: Indices
    possible: Mask
    """The classes that the answers leave open: [rows, classes]."""
    donors: Indices
    sights: tuple[Sight, ...]

    def own(self, beliefs: Beliefs) -> Beliefs:
        """What the fit holds of each row's image, and so must leave out to score it."""
        return beliefs[self.donors].scaled(self.donors[:, None] >= 0)


class Table:
    """Rows of the evidence. The first `fitted` are learned from, and the others only scored.

    A row's *donor* is the fitted row that has its image: itself, a duplicate, or -1 for none.
    """

    def __init__(
        self, evidence: Evidence, verdicts: Verdicts, rows: Indices, donors: Indices
    ) -> None:
        self.evidence, self.verdicts, self.rows, self.donors = evidence, verdicts, rows, donors
        self.classes = len(evidence.classes)
        self.fitted = int((donors == np.arange(len(rows))).sum())
        self.labels = evidence.labels[rows]
        self._views = [view for view in evidence.views if len(view.rows)]
        self._places = []
        for view in self._views:
            places = np.full(len(evidence.labels), -1, np.int32)
            places[view.rows] = np.arange(len(view.rows))
            self._places.append(places[rows])
        self.spaces = [
            Space.of(view.embeddings, fitted[fitted >= 0])
            for view, fitted in zip(
                self._views, (p[: self.fitted] for p in self._places), strict=True
            )
        ]
        self.block_rows = int(np.clip(BLOCK_CELLS // self.classes, 128, 8192))

    def sample(self) -> tuple["Table", Indices]:
        """Enough fitted rows to search on, with a few of every label, and their places here."""
        size = max(min(SAMPLE_ROWS, SAMPLE_CELLS // self.classes), 10 * self.classes)
        places = np.arange(self.fitted)
        if self.fitted <= 1.25 * size:
            return self, places
        order = np.argsort(self.labels[: self.fitted], kind="stable")
        ranks = places - np.searchsorted(self.labels[order], self.labels[order])
        places = np.union1d(places[:size], order[ranks < 6])
        return Table(
            self.evidence, self.verdicts, self.rows[places], np.arange(len(places))
        ), places

    def fitted_blocks(self) -> Iterator[Block]:
        """The blocks of the fitted rows."""
        if self.fitted <= KEPT_ROWS:
            return iter(self._kept)
        return map(self._block, runs(self.fitted, self.block_rows))

    def other_blocks(self) -> Iterator[Block]:
        """The blocks of the other rows."""
        for run in runs(len(self.rows) - self.fitted, self.block_rows):
            yield self._block(slice(self.fitted + run.start, self.fitted + run.stop))

    def points(self, view: int) -> Iterator[tuple[Indices, Floats]]:
        """The fitted rows that a model saw and their points, a block at a time."""
        if self.fitted <= KEPT_ROWS:
            for block in self._kept:
                yield block.run.start + block.sights[view].rows, block.sights[view].points
            return
        for run in runs(self.fitted, self.block_rows):
            seen, embeddings = self._embeddings(view, run)
            yield run.start + seen, self.spaces[view].points(embeddings)

    def seen(self, run: slice) -> list[tuple[Indices, Floats]]:
        """Which of a run of rows each model saw, and their embeddings."""
        return [self._embeddings(view, run) for view in range(len(self._views))]

    def _embeddings(self, view: int, run: slice) -> tuple[Indices, Floats]:
        places = self._places[view][run]
        seen = np.flatnonzero(places >= 0)
        return seen, self._views[view].embeddings[places[seen]]

    @cached_property
    def _kept(self) -> list[Block]:
        return [self._block(run) for run in runs(self.fitted, self.block_rows)]

    def _block(self, run: slice) -> Block:
        sights = tuple(
            space.sight(*self._embeddings(view, run)) for view, space in enumerate(self.spaces)
        )
        possible = self.verdicts.possible(self.rows[run])
        return Block(run, self.labels[run], possible, self.donors[run], sights)


def arrange(evidence: Evidence, images: NDArray[np.int32]) -> Table:
    """The table of all the rows. Of the rows that share a number in `images`, one is fitted."""
    rows, labelled = len(evidence.labels), evidence.labels != NO_LABEL
    verdicts = evidence.verdicts
    # The first block tunes the weights, so it gets the rows that have something to say. Labelled
    # rows are asked about for being doubtful, so their answers must not bring them forward.
    rank = np.where(labelled, 1, np.where(verdicts.answered, 0, 2))
    order = np.lexsort((evidence.splits, evidence.labels, scramble(evidence.keys), rank))
    usable = order[evidence.splits[order] != Split.TEST]
    usable = usable[np.argsort(~verdicts.answered[usable], kind="stable")]
    fitted = np.zeros(rows, np.bool_)
    fitted[usable[np.unique(images[usable], return_index=True)[1]]] = True
    order = order[np.argsort(~fitted[order], kind="stable")]
    donors = np.full(rows, -1, np.int32)
    donors[images[order[: fitted.sum()]]] = np.arange(fitted.sum())
    return Table(evidence, verdicts, order, donors[images[order]])
