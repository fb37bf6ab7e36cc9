"""Embeds a whole data set through a model service: cached, batched, and several calls at a time."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest, xxh3_128_digest

from labelsieve.artifacts.cache import Cache
from labelsieve.datasets.storage import attempt, within_limit
from labelsieve.domain.classes import ClassList
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.domain.fingerprint import VERSION, Fingerprints, no_fingerprints, shorter_sides
from labelsieve.domain.items import WHOLE, Box, content_digest, content_key, key_of
from labelsieve.domain.spooling import spooled_zeros
from labelsieve.errors import InputError
from labelsieve.images.preprocess import MOST_REGIONS, fingerprint_of
from labelsieve.remote.models import RemoteModel
from labelsieve.rpc.messages import unpack_classes
from labelsieve.v1 import embedding_pb2

T = TypeVar("T")
R = TypeVar("R")
Batch = list[tuple[int, bytes]]

BATCH_BYTES = 16 << 20
CALLS_IN_FLIGHT = 8
_CALLS_A_REPLICA, _MOST_CALLS = 4, 64
LOOKUP_IMAGES = 256
FINGERPRINTS = xxh3_64_digest(f"fingerprints {VERSION}".encode())
"""What starts the cache's key for a fingerprint."""


@dataclass
class Embedded:
    """One entry for each image, in order. An image in `errors` has a zero embedding."""

    keys: NDArray[np.uint64]
    embeddings: NDArray[np.float16]
    errors: dict[int, str]
    computed: int = 0
    """How many images the model embedded; the other readable ones came from the cache."""
    image_keys: dict[int, int] = field(default_factory=dict)
    """For each entry that is a region, the key of its whole image."""
    fingerprints: Fingerprints = field(default_factory=lambda: no_fingerprints(0))
    """One for each image, if they were asked for."""

    @classmethod
    def empty(
        cls, model: RemoteModel, count: int, *, views: int = 0, fingerprint: bool = False
    ) -> Self:
        """Room for so many images."""
        shape = (views, model.info.dimensions) if views else (model.info.dimensions,)
        keys, embeddings = np.zeros(count, np.uint64), spooled_zeros((count, *shape), np.float16)
        return cls(keys, embeddings, {}, fingerprints=no_fingerprints(count * fingerprint))

    @property
    def readable(self) -> NDArray[np.int32]:
        """The positions of the images without an error."""
        return np.delete(np.arange(len(self.keys), dtype=np.int32), list(self.errors))

    def box_sides(self, entries: NDArray[np.int32]) -> NDArray[np.float32] | None:
        """`Evidence.box_sides` of these entries, from their fingerprints."""
        if not self.image_keys:
            return None
        return shorter_sides(self.fingerprints)[entries] * np.isin(entries, list(self.image_keys))


def embed_images(
    model: RemoteModel,
    images: Iterable[bytes | InputError],
    count: int,
    *,
    regions: Sequence[Box] | None = None,
    cache: Cache | None = None,
    views: int = 0,
    seed: int = 0,
    fingerprint: bool = False,
    advance: Callable[[int], None] = lambda _: None,
) -> Embedded:
    """Embed `count` streamed images or their `regions`, or `views` augmented views of each.

    Memory is bounded. `advance` is told when more images are done, and may raise to stop the work.
    """
    result = Embedded.empty(model, count, views=views, fingerprint=fingerprint)
    box = regions.__getitem__ if regions else None
    embed_into(
        result, model, enumerate(images), regions=box, cache=cache, seed=seed, advance=advance
    )
    return result


def embed_into(
    result: Embedded,
    model: RemoteModel,
    images: Iterable[tuple[int, bytes | InputError]],
    *,
    regions: Callable[[int], Box] | None = None,
    cache: Cache | None = None,
    seed: int = 0,
    advance: Callable[[int], None] = lambda _: None,
    digested: Callable[[dict[int, bytes]], None] = lambda _: None,
) -> None:
    """As `embed_images`, for some (entry, image) pairs of a result that has room for them.

    `digested` is told the `content_digest` of the entries that could be read. `regions` is asked
    only once an entry's image has been, which spares a box the fetching of its header.
    """
    views = result.embeddings.shape[1] if result.embeddings.ndim == 3 else 0
    space, fingerprint = image_space(model, views, seed), bool(len(result.fingerprints))
    digests: dict[int, bytes] = {}

    def box(row: int) -> Box:
        return regions(row) if regions else WHOLE

    def readable() -> Iterator[tuple[int, bytes]]:
        for row, given in images:
            if isinstance(image := attempt(within_limit, given), InputError):
                result.errors[row] = str(image)
                advance(1)
            else:
                digests[row] = content_digest(image, box(row))
                result.keys[row] = key_of(digests[row])
                if box(row) != WHOLE:
                    result.image_keys[row] = content_key(image)
                yield row, image

    def uncached() -> Iterator[tuple[int, bytes]]:
        for batch in batches(readable(), LOOKUP_IMAGES, bool(regions)):
            digested(own := {row: digests[row] for row, _ in batch})
            unembedded = recall(cache, space, result.embeddings, own)
            if fingerprint:
                lacking = recall(cache, FINGERPRINTS, result.fingerprints, own) - unembedded
                unembedded |= take_here([(row, image) for row, image in batch if row in lacking])
            advance(len(batch) - len(unembedded))
            for row, image in batch:
                if row in unembedded:
                    yield row, image
                else:
                    del digests[row]

    def keep(prefix: bytes, table: NDArray[Any], rows: list[int]) -> None:
        if cache and (sound := [row for row in rows if row not in result.errors]):
            cache.put({prefix + digests[row]: table[row].tobytes() for row in sound})

    def take_here(batch: Batch) -> set[int]:
        """Fingerprint images that need no model. Returns those that only the service can read."""

        def take(entry: tuple[int, bytes]) -> Fingerprints | InputError:
            return attempt(partial(fingerprint_of, region=box(entry[0])), entry[1])

        taken = dict(zip(dict(batch), map_ahead(take, batch), strict=True))
        done = {row: one for row, one in taken.items() if not isinstance(one, InputError)}
        for row, one in done.items():
            result.fingerprints[row] = one
        keep(FINGERPRINTS, result.fingerprints, list(done))
        return taken.keys() - done.keys()

    def embed(batch: Batch) -> tuple[list[int], NDArray[Any], list[str], Fingerprints | None]:
        rows, data = [row for row, _ in batch], [image for _, image in batch]
        own = list(map(regions, rows)) if regions else None
        return rows, *model.look_at(
            data, views=views, seed=seed, regions=own, fingerprint=fingerprint
        )

    size = max(1, images_a_call(model) // max(1, views))
    calls = map_ahead(embed, batches(uncached(), size, bool(regions)), models=[model])
    for rows, embeddings, errors, taken in calls:
        result.embeddings[rows] = embeddings
        result.errors.update((row, error) for row, error in zip(rows, errors, strict=True) if error)
        result.computed += errors.count("")
        if taken is not None:
            result.fingerprints[rows] = taken
            keep(FINGERPRINTS, result.fingerprints, rows)
        keep(space, result.embeddings, rows)
        for row in rows:
            del digests[row]
        advance(len(rows))


def recall(
    cache: Cache | None, space: bytes, table: NDArray[Any], digests: dict[int, bytes]
) -> set[int]:
    """Fill in the rows of `table` whose digests the cache has in a space, and return the others."""
    keys = {row: space + digest for row, digest in digests.items()}
    found = cache.get(list(keys.values())) if cache else {}
    for row, key in keys.items():
        if key in found:
            table[row] = np.frombuffer(found[key], table.dtype).reshape(table.shape[1:])
    return {row for row, key in keys.items() if key not in found}


def embed_classes(
    model: RemoteModel, classes: ClassList, *, cache: Cache | None = None
) -> tuple[ClassEmbeddings, list[str]]:
    """The macro and micro embeddings of `classes`, and the service's notes on their prompts."""
    if not model.reads_text:
        return ClassEmbeddings.none(model.model, model.info.dimensions), []
    prompts = repr((classes.macro_prompts(), classes.micro_prompts(), classes.labels))
    key = cache_space(model, "classes") + xxh3_128_digest(prompts.encode())
    if cache and (found := cache.get([key])):
        response = embedding_pb2.EmbedClassesResponse.FromString(found[key])
    else:
        response = model.embed_classes(classes)
        if cache:
            cache.put({key: response.SerializeToString()})
    return unpack_classes(response.embeddings), list(response.notes)


def images_a_call(model: RemoteModel) -> int:
    """As many as the model's device takes at its best speed."""
    return 256 if model.info.device == "cuda" else 16


def batches(
    images: Iterable[tuple[int, bytes]], size: int, regions: bool = False
) -> Iterator[Batch]:
    """Groups of `size` (row, image) pairs, each small enough for one message.

    With `regions`, rows in a run with equal images stay together, as their image is sent once.
    """
    batch: Batch = []
    held = 0
    for row, image in images:
        if regions and batch and image == batch[-1][1] and len(batch) < size + MOST_REGIONS:
            batch.append((row, image))
            continue
        if batch and (len(batch) >= size or held + len(image) > BATCH_BYTES):
            yield batch
            batch, held = [], 0
        batch.append((row, image))
        held += len(image)
    if batch:
        yield batch


def map_ahead(
    call: Callable[[T], R], requests: Iterable[T], *, models: Sequence[RemoteModel] = ()
) -> Iterator[R]:
    """`map`, with enough calls in flight that no replica of the `models` waits for the next."""
    pool = ThreadPoolExecutor(_MOST_CALLS, thread_name_prefix="embed")
    try:
        pending: deque[Future[R]] = deque()
        for request in requests:
            pending.append(pool.submit(contextvars.copy_context().run, call, request))
            wanted = _CALLS_A_REPLICA * sum(len(model.replicas) for model in models)
            most = min(max(CALLS_IN_FLIGHT, wanted), _MOST_CALLS)
            while pending and (len(pending) >= most or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def image_space(model: RemoteModel, views: int = 0, seed: int = 0) -> bytes:
    """The `cache_space` of a model's embeddings of images, or of their augmented views."""
    return cache_space(model, f"{views} {seed if views else 0}")


def cache_space(model: RemoteModel, variant: str) -> bytes:
    """What starts the cache's key for one kind of output of a model, engine and precision."""
    info = model.info
    return xxh3_64_digest(f"{model.model!r} {info.engine} {info.precision} {variant}".encode())
