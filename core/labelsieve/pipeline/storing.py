"""Embeds some rows of a data set into a store, reading each image once for all the models."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labelsieve.artifacts.embeddings import EmbeddingStore, Keys, Shelf
from labelsieve.datasets.box_places import Regions
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.storage import attempt, within_limit
from labelsieve.domain.items import WHOLE, Box, content_key
from labelsieve.errors import InputError
from labelsieve.pipeline.embedding import Batch, batches, images_a_call, map_ahead
from labelsieve.pipeline.stored import header_records, holds, recognise, space_of, stored_keys
from labelsieve.progress import Stage, unreported
from labelsieve.remote.models import RemoteModel

PART_ROWS = 8192
FIRST_PART_SECONDS, LONGEST_PART_SECONDS = 2.0, 300.0
Entries = dict[Shelf, tuple[Keys, NDArray[Any]]]


@dataclass
class EmbedResult:
    """What `embed` did with the `rows` of its shard. Those in neither count were stored already."""

    rows: int
    embedded: int = 0
    """The rows that some model embedded."""
    errors: dict[int, str] = field(default_factory=dict)
    """For each row that could not be read, by its place in the shard: its id, and why."""
    notes: list[str] = field(default_factory=list)


class _Writer:
    """Gathers entries into parts, which grow with the time worked: a kill loses little of it."""

    def __init__(self, store: EmbeddingStore) -> None:
        self._store = store
        self._pending: dict[Shelf, list[tuple[Keys, NDArray[Any]]]] = defaultdict(list)
        self._rows = 0
        self._started = self._written = time.monotonic()

    def add(self, entries: Entries, rows: int) -> None:
        for shelf, (keys, values) in entries.items():
            if len(keys):
                self._pending[shelf].append((keys, values))
        self._rows += rows
        seconds = (self._written - self._started) / 2
        due = self._written + min(max(seconds, FIRST_PART_SECONDS), LONGEST_PART_SECONDS)
        if self._rows >= PART_ROWS or time.monotonic() >= due:
            self.flush()

    def flush(self) -> None:
        """Write a part on each shelf. That of the stamps is the last, and shows that all are."""
        for shelf in sorted(self._pending, key=lambda shelf: shelf == self._store.stamps):
            self._store.commit()
            shelf.add(*map(np.concatenate, zip(*self._pending.pop(shelf), strict=True)))
        self._rows, self._written = 0, time.monotonic()


class ShardEmbedder:
    """Adds to a store what it lacks of a data set's rows. The first of the `models` is CLIP."""

    def __init__(
        self, dataset: Dataset, models: Sequence[RemoteModel], store: EmbeddingStore
    ) -> None:
        self._dataset, self._models, self._store = dataset, models, store
        self._shelves = {model: store.shelf(space_of(model)) for model in models}
        shelves = (store.errors, store.fingerprints, *self._shelves.values())
        self._held = {shelf: stored_keys(shelf) for shelf in shelves}

    def embed(self, rows: range, stage: Stage = unreported) -> EmbedResult:
        """Whenever this stops, another call goes on from the last part that was written."""
        result = EmbedResult(len(rows), notes=self._describe())
        stamps, known, keys, _ = recognise(self._dataset, rows, self._store, self._dataset.stamps)
        lacking = np.any([self._lacks(model, keys) for model in self._models], axis=0)
        places = np.flatnonzero(~known | lacking)
        advance = stage("Embedding images", len(rows))
        advance(len(rows) - len(places))

        def readable() -> Iterator[tuple[int, bytes]]:
            own = (rows.start + places).tolist()
            for row, given in zip(own, self._dataset.read(own), strict=True):
                if isinstance(image := attempt(within_limit, given), InputError):
                    result.errors[row - rows.start] = f"{self._dataset.ids[row]}: {image}"
                    advance(1)
                else:
                    yield row, image

        size, writer = images_a_call(self._models[0]), _Writer(self._store)
        calls = batches(readable(), size, bool(self._dataset.regions))
        try:
            for look in map_ahead(self._look, calls, models=self._models):
                at = np.array(look.rows) - rows.start
                new = ~known[at] & (stamps[at] != 0)
                if isinstance(self._dataset.regions, Regions):
                    images = zip(stamps[at][new].tolist(), compress(look.images, new), strict=True)
                    look.entries[self._store.headers] = header_records(dict(images))
                else:
                    look.entries[self._store.stamps] = stamps[at][new], look.keys[new]
                writer.add(look.entries, len(at))
                result.embedded += int(look.embedded.sum())
                for row, error in look.errors.items():
                    result.errors[row - rows.start] = f"{self._dataset.ids[row]}: {error}"
                advance(len(at))
        finally:
            writer.flush()
        self._store.commit()
        return result

    def _describe(self) -> list[str]:
        """Record the models' spaces, and tell of any that cannot be used with what is stored."""
        stored, notes = self._store.spaces(), []
        for space in map(space_of, self._models):
            if space not in stored:
                self._store.describe(space)
            notes += [
                f"{self._store.folder} also holds {other}, apart from {space.engine} "
                f"{space.precision}. A scan takes one engine's embeddings, so give every shard the "
                "same LABELSIEVE_ENGINE."
                for other in stored
                if other.model == space.model and other != space
            ]
        return notes

    def _lacks(self, model: RemoteModel, keys: Keys) -> NDArray[np.bool_]:
        has = holds(self._held[self._shelves[model]], keys)
        if model is self._models[0]:
            has &= holds(self._held[self._store.fingerprints], keys)
        return ~has

    def _box(self, row: int) -> Box:
        return self._dataset.regions[row] if self._dataset.regions else WHOLE

    def _look(self, batch: Batch) -> "_Look":
        """Show each model those images of a batch that it has not embedded."""
        keys = np.array([content_key(image, self._box(row)) for row, image in batch], np.uint64)
        look = _Look(
            [row for row, _ in batch], [i for _, i in batch], keys, np.zeros(len(batch), bool)
        )
        for model in self._models:
            is_clip, is_sound = model is self._models[0], ~np.isin(look.rows, list(look.errors))
            if not len(shown := np.flatnonzero(self._lacks(model, keys) & is_sound)):
                continue
            rows, images = zip(*(batch[at] for at in shown), strict=True)
            regions = self._dataset.regions and list(map(self._box, rows))
            embeddings, errors, taken = model.look_at(images, regions=regions, fingerprint=is_clip)
            look.errors |= {row: error for row, error in zip(rows, errors, strict=True) if error}
            done, own = np.array([not error for error in errors]), keys[shown]
            look.embedded[shown[done]] = True
            look.entries[self._shelves[model]] = own[done], embeddings[done]
            if taken is not None:
                look.entries[self._store.fingerprints] = own[done], taken[done]
                new = ~done & ~holds(self._held[self._store.errors], own)
                look.entries[self._store.errors] = own[new], np.array(errors, object)[new]
        return look


@dataclass
class _Look:
    """What the models made of one batch."""

    rows: list[int]
    images: list[bytes]
    keys: Keys
    embedded: NDArray[np.bool_]
    errors: dict[int, str] = field(default_factory=dict)
    entries: Entries = field(default_factory=dict)
