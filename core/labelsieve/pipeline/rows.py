"""Gives a model's embeddings of some rows of a data set, reading as few images as it can."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from labelsieve.artifacts.cache import Cache
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.stamps import Stamps
from labelsieve.datasets.storage import attempt
from labelsieve.domain.fingerprint import no_fingerprints
from labelsieve.domain.items import WHOLE, content_digest, content_key, key_of
from labelsieve.errors import InputError
from labelsieve.images.preprocess import fingerprint_of
from labelsieve.pipeline.embedding import (
    FINGERPRINTS,
    LOOKUP_IMAGES,
    Embedded,
    embed_into,
    image_space,
    map_ahead,
    recall,
)
from labelsieve.remote.models import RemoteModel

Rows = NDArray[np.integer]
Advance = Callable[[int], None]
Tables = dict[bytes, NDArray[Any]]
"""What to fill from each of the cache's spaces."""

_STAMPS = xxh3_64_digest(b"stamps")


class RowEmbedder:
    """Embeds the rows of one data set, for one audit.

    The cache also keeps which content each stamp stood for, so an unchanged image is read only to
    be embedded.
    """

    def __init__(self, dataset: Dataset, cache: Cache | None = None) -> None:
        self.dataset, self._cache = dataset, cache
        self._stamps = np.zeros(len(dataset), np.uint64)

    def embed(
        self,
        model: RemoteModel,
        rows: Rows,
        *,
        fingerprint: bool = False,
        advance: Advance = lambda _: None,
    ) -> Embedded:
        """One entry for each of `rows`, which ascend. `advance` is told when more are done."""
        result = Embedded.empty(model, len(rows), fingerprint=fingerprint)
        self._fill(result, model, rows, np.arange(len(rows)), advance)
        return result

    def fingerprints(self, advance: Advance) -> Embedded:
        """Every row's key and fingerprint, taken here. The embeddings have no dimensions."""
        count, regions = len(self.dataset), self.dataset.regions
        result = Embedded(np.zeros(count, np.uint64), np.zeros((count, 0), np.float16), {})
        result.fingerprints, rows = no_fingerprints(count), np.arange(count)
        if self._cache:
            tables = {FINGERPRINTS: result.fingerprints}
            rows = rows[~_recall(self._cache, result, tables, self.stamps(rows), rows, advance)]

        def look(row: int, image: bytes) -> bytes:
            region = regions[row] if regions else WHOLE
            result.fingerprints[row] = fingerprint_of(image, region)
            if region != WHOLE:
                result.image_keys[row] = content_key(image)
            return content_digest(image, region)

        images = zip(rows.tolist(), self.dataset.read(rows.tolist()), strict=True)
        digests = map_ahead(lambda entry: attempt(partial(look, entry[0]), entry[1]), images)
        for start in range(0, len(rows), LOOKUP_IMAGES):
            block, entries = rows[start : start + LOOKUP_IMAGES].tolist(), {}
            for row, digest in zip(block, digests, strict=False):
                if isinstance(digest, InputError):
                    result.errors[row] = str(digest)
                    continue
                result.keys[row] = key_of(digest)
                if stamp := self._stamps[row]:
                    entries[_key(stamp)] = digest
                    entries[FINGERPRINTS + digest] = result.fingerprints[row].tobytes()
            if self._cache:
                self._cache.put(entries)
            advance(len(block))
        return result

    def stamps(self, rows: Rows) -> Stamps:
        """As `Dataset.stamps`. Each is taken once, and so before its image is read."""
        if len(new := rows[self._stamps[rows] == 0]):
            self._stamps[new] = self.dataset.stamps(new.astype(np.int64).data)
        return self._stamps[rows]

    def _fill(
        self, result: Embedded, model: RemoteModel, rows: Rows, places: Rows, advance: Advance
    ) -> None:
        """Fill in these `places` of the result for `rows`."""
        cache, regions = self._cache, self.dataset.regions
        stamps = np.zeros(len(rows), np.uint64)
        if cache:
            stamps[places] = self.stamps(rows[places])
            tables: Tables = {image_space(model): result.embeddings}
            if len(result.fingerprints):
                tables[FINGERPRINTS] = result.fingerprints
            places = places[~_recall(cache, result, tables, stamps, places, advance)]

        def remember(digests: dict[int, bytes]) -> None:
            if cache:
                cache.put({_key(stamps[at]): digests[at] for at in digests if stamps[at]})

        embed_into(
            result,
            model,
            zip(map(int, places), self.dataset.read(rows[places].tolist()), strict=True),
            regions=(lambda at: regions[int(rows[at])]) if regions else None,
            cache=cache,
            advance=advance,
            digested=remember,
        )


def _recall(
    cache: Cache, result: Embedded, tables: Tables, stamps: Stamps, places: Rows, advance: Advance
) -> NDArray[np.bool_]:
    """Fill in what the cache has under the stamps, and say for each place whether it had."""
    done = np.zeros(len(stamps), bool)
    for start in range(0, len(places), LOOKUP_IMAGES):
        block = places[start : start + LOOKUP_IMAGES].tolist()
        keys = {at: _key(stamps[at]) for at in block if stamps[at]}
        found = cache.get(list(keys.values()))
        digests = {at: found[key] for at, key in keys.items() if key in found}
        lacking = {at for space in tables for at in recall(cache, space, tables[space], digests)}
        whole = [at for at in digests if at not in lacking]
        result.keys[whole] = np.array([key_of(digests[at]) for at in whole], np.uint64)
        done[whole] = True
        advance(len(whole))
    return done[places]


def _key(stamp: np.uint64) -> bytes:
    return _STAMPS + int(stamp).to_bytes(8, "big")
