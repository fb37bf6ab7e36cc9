"""Takes a data set's embeddings from what `embed` has stored, a part at a time."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelsieve.artifacts.cache import Cache
from labelsieve.artifacts.embeddings import EmbeddingStore, Keys, Shelf, Space
from labelsieve.datasets.box_frames import Header, header_of
from labelsieve.datasets.box_places import Regions
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.stamps import Stamps
from labelsieve.datasets.storage import attempt, within_limit
from labelsieve.domain.evidence import among
from labelsieve.domain.items import WHOLE, content_digest, content_key, key_of, region_digest
from labelsieve.errors import InputError, PreconditionError
from labelsieve.pipeline.embedding import Embedded, map_ahead
from labelsieve.pipeline.rows import Advance, RowEmbedder, Rows
from labelsieve.progress import Stage
from labelsieve.remote.models import RemoteModel

Mask = NDArray[np.bool_]

_ROWS_A_WRITE = 8192
_RECORD = struct.Struct("<16sIIB")
"""An image's `content_digest`, and its `Header`: width, height and orientation."""


class StoredRows(RowEmbedder):
    """Finds each row's content by its stamp, and that content's embeddings in a store.

    A row that the store lacks is read and embedded in the usual way, so the result is the same.
    """

    def __init__(self, dataset: Dataset, cache: Cache | None, store: EmbeddingStore) -> None:
        super().__init__(dataset, cache)
        self._store = store
        self._keys = np.zeros(len(dataset), np.uint64)
        self._errors: dict[int, str] = {}
        self._image_keys: dict[int, int] = {}
        self._shelves: dict[RemoteModel, Shelf] = {}

    def prepare(
        self, models: Sequence[RemoteModel], stage: Stage, announce: Callable[[str], None]
    ) -> None:
        """Match the rows and the `models`, of which CLIP is the first, with what is stored."""
        store, spaces = self._store, self._store.spaces()
        if not any(space.model == models[0].model for space in spaces):
            raise PreconditionError(
                f"{store.folder} holds embeddings of {', '.join(map(str, spaces)) or 'no model'}, "
                f"and none of {models[0].model.name} with these weights and this preprocessing: "
                "scan with the --model that `labelsieve embed` had, or embed again"
            )
        stage("Matching the rows with their embeddings", None)
        _, known, self._keys, self._image_keys = recognise(
            self.dataset, range(len(self._keys)), store, lambda rows: self.stamps(np.asarray(rows))
        )
        if len(unknown := np.flatnonzero(~known)):
            self._read(unknown, stage("Reading new and changed images", len(unknown)))
        # An image that failed once is one like any other if it was embedded on a later try.
        blank = np.flatnonzero(~(taken := holds(stored_keys(store.fingerprints), self._keys)))
        reasons = np.full(len(blank), "", object)
        failed = gather(store.errors, self._keys[blank], reasons)
        self._errors |= dict(zip(blank[failed].tolist(), reasons[failed], strict=True))
        wanted = np.ones(len(taken), bool)
        wanted[list(self._errors)] = False
        for model in models:
            lacking = partial(self._lacking, wanted, taken | (model is not models[0]))
            counts = [(lacking(space), space) for space in spaces if space.model == model.model]
            self._choose(model, counts, int(wanted.sum()), announce)

    def embed(
        self,
        model: RemoteModel,
        rows: Rows,
        *,
        fingerprint: bool = False,
        advance: Advance = lambda _: None,
    ) -> Embedded:
        result = Embedded.empty(model, len(rows), fingerprint=fingerprint)
        result.keys[:] = self._keys[rows]
        result.errors = _by_place(self._errors, rows)
        result.image_keys = _by_place(self._image_keys, rows)
        advance(len(result.errors))
        keys = result.keys.copy()
        keys[list(result.errors)] = 0
        if fingerprint:
            keys[~gather(self._store.fingerprints, keys, result.fingerprints)] = 0
        done = gather(self._shelves[model], keys, result.embeddings, advance)
        done[list(result.errors)] = True
        if not done.all():
            self._fill(result, model, rows, np.flatnonzero(~done), advance)
        return result

    def _read(self, rows: Rows, advance: Advance) -> None:
        """Take the keys of rows from their images."""
        regions = self.dataset.regions
        for row, given in zip(map(int, rows), self.dataset.read(rows.tolist()), strict=True):
            if isinstance(image := attempt(within_limit, given), InputError):
                self._errors[row] = str(image)
            else:
                self._keys[row] = content_key(image, box := regions[row] if regions else WHOLE)
                if box != WHOLE:
                    self._image_keys[row] = content_key(image)
            advance(1)

    def _lacking(self, wanted: Mask, usable: Mask, space: Space) -> int:
        held = holds(stored_keys(self._store.shelf(space)), self._keys)
        return int((wanted & ~(usable & held)).sum())

    def _choose(
        self,
        model: RemoteModel,
        counts: list[tuple[int, Space]],
        rows: int,
        announce: Callable[[str], None],
    ) -> None:
        """Take one space, given how many rows each lacks. Only the served one can be added to."""
        served, folder = space_of(model), self._store.folder
        counts.sort(key=lambda each: (each[0] > 0, each[1] != served, each[0]))
        lacking, space = counts[0] if counts else (rows, served)
        if lacking and space != served:
            raise PreconditionError(
                f"{folder} lacks {lacking:,} of {rows:,} images for {space}, and {served.engine} "
                f"{served.precision}, which this scan has, must not add to another engine's: run "
                "`labelsieve embed` again, for every shard, with the engine that it had"
            )
        if not counts:
            announce(f"{folder} holds nothing of {model.model.name}, so the scan runs it itself.")
        elif lacking:
            announce(
                f"{folder} lacks {lacking:,} of {rows:,} images for {model.model.name}, which the "
                "scan embeds itself. They are new or changed, or their shard has not finished."
            )
        self._shelves[model] = self._store.shelf(space)


class Recognised(NamedTuple):
    """What a store tells of some rows by their images' stamps, by each row's place among them."""

    stamps: Stamps
    known: Mask
    keys: Keys
    image_keys: dict[int, int]
    """For each known box, the key of its whole image."""


def recognise(
    dataset: Dataset, rows: range, store: EmbeddingStore, stamps_of: Callable[[range], Stamps]
) -> Recognised:
    """No image is read. A box may have moved, but one that cannot be cropped is never known."""
    keys, image_keys = np.zeros(len(rows), np.uint64), {}
    if not isinstance(dataset.regions, Regions):
        stamps = stamps_of(rows)
        return Recognised(stamps, gather(store.stamps, stamps, keys), keys, {})
    places, records = dataset.regions.places, np.zeros((len(rows), _RECORD.size), np.uint8)
    known = gather(store.headers, stamps := places.stamps(rows), records)
    for at in np.flatnonzero(known).tolist():
        digest, width, height, orientation = _RECORD.unpack(records[at].tobytes())
        if (place := places.given(rows[at], Header((width, height), orientation))).problem:
            known[at] = False
        else:
            keys[at], image_keys[at] = key_of(region_digest(digest, place.region)), key_of(digest)
    return Recognised(stamps, known, keys, image_keys)


def header_records(images: dict[int, bytes]) -> tuple[Keys, NDArray[np.uint8]]:
    """The entries by which `recognise` knows boxes, from their images by stamp."""
    records = {
        stamp: _RECORD.pack(content_digest(image), *header.size, header.orientation)
        for stamp, image in images.items()
        if isinstance(header := attempt(header_of, image), Header)
    }
    values = np.frombuffer(b"".join(records.values()), np.uint8).reshape(-1, _RECORD.size)
    return np.array(list(records), np.uint64), values


def space_of(model: RemoteModel) -> Space:
    """That in which a caller's embeddings are."""
    info = model.info
    return Space(
        model=model.model, engine=info.engine, precision=info.precision, dimensions=info.dimensions
    )


def stored_keys(shelf: Shelf) -> Keys:
    """Every key on a shelf, ascending."""
    return np.sort(np.concatenate([np.zeros(0, np.uint64), *map_ahead(shelf.keys, shelf.parts())]))


def holds(stored: Keys, keys: Keys) -> Mask:
    """For each key, whether it is among a shelf's `stored_keys`."""
    held = np.zeros(len(keys), bool)
    held[among(stored, keys)[0]] = True
    return held


def gather(
    shelf: Shelf, keys: Keys, table: NDArray[Any], advance: Advance = lambda _: None
) -> Mask:
    """Fill `table` with a shelf's values for `keys`, and say which it had. The key 0 has none."""
    found, order = np.zeros(len(keys), bool), np.argsort(keys)
    ascending = keys[order]
    parts = shelf.parts() if keys.any() else []
    for theirs, values in map_ahead(partial(shelf.read, like=table), parts):
        for sources, places in _matches(theirs, ascending):
            rows, first = np.unique(order[places], return_index=True)
            new = ~found[rows]
            table[rows[new]], found[rows] = values[sources[first[new]]], True
            advance(int(new.sum()))
    return found


def _matches(keys: Keys, ascending: Keys) -> Iterator[tuple[Rows, Rows]]:
    """The places in both of each pair of equal keys, a limited number at a time."""
    starts = np.searchsorted(ascending, keys)
    counts = (np.searchsorted(ascending, keys, "right") - starts) * (keys != 0)
    sources = np.repeat(np.arange(len(keys)), counts)
    places = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(len(sources))
    for start in range(0, len(sources), _ROWS_A_WRITE):
        yield sources[start : start + _ROWS_A_WRITE], places[start : start + _ROWS_A_WRITE]


def _by_place(values: dict[int, Any], rows: Rows) -> dict[int, Any]:
    """Values by row, as values by their place among `rows`."""
    return {
        at: values[int(rows[at])] for at in np.flatnonzero(np.isin(rows, list(values))).tolist()
    }
