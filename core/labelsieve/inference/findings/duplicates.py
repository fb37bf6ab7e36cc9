"""Finds rows with the same or nearly the same image."""

from collections.abc import Iterator

import faiss
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from labelsieve.domain.annotations import Verdicts
from labelsieve.domain.evidence import Evidence
from labelsieve.domain.items import Split
from labelsieve.inference.arrays import Beliefs, Floats, Indices, runs, scramble
from labelsieve.inference.space import Space

WIDTH = 256
NEIGHBOURS = 8
EXACT_ROWS = 10_000
IDENTICAL, NEAR, CONTRAST = 0.005, 0.15, 0.25
"""Cosine distances: copies are `IDENTICAL`, or `NEAR` and far nearer than the other neighbours."""


def image_numbers(keys: NDArray[np.uint64], embeddings: Floats) -> NDArray[np.int32]:
    """A number for each row, which copies of one image share. It does not depend on row order."""
    _, distinct, numbers = np.unique(scramble(keys), return_index=True, return_inverse=True)
    similarities, neighbours = _search(_whitened(embeddings, distinct))
    distances = np.where(neighbours >= 0, 1 - similarities, 1)
    # Textures and blank tiles lie close without being copies, but then many of them do.
    limits = np.clip(CONTRAST * distances[:, -1], IDENTICAL, NEAR)
    rows, ranks = np.nonzero(distances <= limits[:, None])
    others = neighbours[rows, ranks]
    mutual = distances[rows, ranks] <= limits[others]
    links = coo_array((np.ones(mutual.sum()), (rows[mutual], others[mutual])), (len(limits),) * 2)
    return connected_components(links, directed=False)[1][numbers].astype(np.int32)


def duplicate_groups(numbers: NDArray[np.int32]) -> NDArray[np.int32]:
    """The numbers that several rows share, counted again from 0, and -1 for the other rows."""
    shared = np.bincount(numbers) > 1
    return np.where(shared, np.cumsum(shared) - 1, -1)[numbers].astype(np.int32)


def disputed_copies(
    evidence: Evidence, verdicts: Verdicts, beliefs: Beliefs
) -> Iterator[tuple[Indices, Floats]]:
    """Rows of one file with different labels, and their common belief: only one can be right."""
    rows = np.flatnonzero((evidence.labels >= 0) & ~verdicts.answered)
    files = np.unique(evidence.keys[rows], return_inverse=True)[1]
    files = 2 * files + (evidence.splits[rows] == Split.TEST)
    opinions = np.unique(files * beliefs.count + evidence.labels[rows]) // beliefs.count
    disputed = np.bincount(opinions)[files] > 1
    rows, files = rows[disputed], files[disputed]
    if len(rows):
        sums = (
            csr_array((np.ones(len(rows)), (files, np.arange(len(rows))))) @ beliefs[rows].sparse()
        )
        for run in runs(len(rows), 1024):
            yield rows[run], sums[files[run]].toarray()


def _whitened(embeddings: Floats, rows: Indices) -> Floats:
    """Unit vectors in which what sets one image apart weighs as much as what its class shares."""
    space = Space.of(embeddings, rows[:20_000])
    projection = (space.axes / np.sqrt(space.scatter + space.scatter.mean() + 0.5))[:, -WIDTH:]
    # A constant coordinate gives a direction even to an image at the very centre.
    vectors = np.full((len(rows), projection.shape[1] + 1), 1e-4, np.float32)
    for run in runs(len(rows), 8192):
        vectors[run, 1:] = space.points(embeddings[rows[run]]) @ projection
    faiss.normalize_L2(vectors)
    return vectors


def _search(vectors: Floats) -> tuple[Floats, Indices]:
    """Each vector's nearest, itself included: exactly for a few, and by inverted lists for many."""
    count, width = vectors.shape
    if count <= EXACT_ROWS:
        return faiss.knn(vectors, vectors, NEIGHBOURS + 1, faiss.METRIC_INNER_PRODUCT)
    lists = count // 200
    inner = faiss.METRIC_INNER_PRODUCT
    centres = faiss.IndexHNSWFlat(width, 16, inner) if lists > 2000 else faiss.IndexFlatIP(width)
    index = faiss.IndexIVFFlat(centres, width, lists, inner)
    index.nprobe, index.cp.niter, index.cp.min_points_per_centroid = 3, 4, 1
    index.train(vectors[: 20 * lists])
    index.add(vectors)
    return index.search(vectors, NEIGHBOURS + 1)
