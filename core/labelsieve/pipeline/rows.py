"""Gives a model's embeddings of some rows of a data set, reading as few images as it can."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from labelsieve.artifacts.cache import Cache
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.stamps import Stamps
from labelsieve.domain.items import key_of
from labelsieve.pipeline.embedding import (
    FINGERPRINTS,
    LOOKUP_IMAGES,
    Embedded,
    embed_into,
    image_space,
    recall,
)
from labelsieve.remote.models import RemoteModel

Rows = NDArray[np.integer]
Advance = Callable[[int], None]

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
            places = places[~self._recall(cache, result, model, stamps, places, advance)]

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

    @staticmethod
    def _recall(
        cache: Cache,
        result: Embedded,
        model: RemoteModel,
        stamps: Stamps,
        places: Rows,
        advance: Advance,
    ) -> NDArray[np.bool_]:
        """Fill in what the cache has under the stamps, and say for each place whether it had."""
        done, space = np.zeros(len(stamps), bool), image_space(model)
        for start in range(0, len(places), LOOKUP_IMAGES):
            block = places[start : start + LOOKUP_IMAGES].tolist()
            keys = {at: _key(stamps[at]) for at in block if stamps[at]}
            found = cache.get(list(keys.values()))
            digests = {at: found[key] for at, key in keys.items() if key in found}
            lacking = recall(cache, space, result.embeddings, digests)
            if len(result.fingerprints):
                lacking |= recall(cache, FINGERPRINTS, result.fingerprints, digests)
            whole = [at for at in digests if at not in lacking]
            result.keys[whole] = np.array([key_of(digests[at]) for at in whole], np.uint64)
            done[whole] = True
            advance(len(whole))
        return done[places]


def _key(stamp: np.uint64) -> bytes:
    return _STAMPS + int(stamp).to_bytes(8, "big")
