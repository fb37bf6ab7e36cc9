"""Images and texts to embeddings, through bounded queues that batch across calls."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from labelsieve.domain.classes import ClassList
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.domain.items import WHOLE, Box
from labelsieve.encoders.engines import ENGINES, Embeddings
from labelsieve.encoders.model import ServedModel
from labelsieve.errors import InputError, listed
from labelsieve.images.preprocess import Decoded, Picture
from labelsieve.limits import LIMITS, check_limit
from labelsieve.rpc import metrics
from labelsieve.rpc.batching import Batcher, Policy
from labelsieve.rpc.calls import reserve

Active = Callable[[], bool]
"""Says whether the caller still waits."""

_BATCH = {"cpu": 4, "cuda": 256}
"""Images at a time. On a CPU, the activations of more would not stay in its caches."""
_KEPT_CLASSIFIERS = 8


class Embedder:
    """The core of both model services. It knows no transport."""

    def __init__(self, model: ServedModel, service: str) -> None:
        self.model, self._service = model, service
        self._batchers: dict[str, Batcher[Any, Any]] = {}
        self._classifiers: OrderedDict[ClassList, tuple[ClassEmbeddings, list[str]]] = OrderedDict()
        self._lock = threading.Lock()
        metrics.IMAGES.labels(service)  # Prometheus misses what a series is born with.
        metrics.QUEUE_DEPTH.labels(service)
        for reason in ("BAD_IMAGE", "OUT_OF_MEMORY"):
            metrics.ERRORS.labels(service, reason)

    def images(
        self,
        files: Sequence[bytes],
        active: Active,
        *,
        views: int = 0,
        seed: int = 0,
        regions: Sequence[Box] = (),
    ) -> tuple[Embeddings, list[str]]:
        """Unit embeddings [files, (views,) dimensions], and each file's error or "".

        `regions`, if given, holds the part of each file to embed. A file that failed has zeros.
        """
        check_limit("call_items", len(files))
        if views < 0:
            raise InputError(f"views must be 0 or more, not {views}")
        check_limit("views", views)
        card, count = self.model.card(), max(views, 1)
        check_limit("message_bytes", len(files) * count * card.dimensions * 2)
        reserve(len(files) * count * card.dimensions * 4)
        self.model.engine()  # Loading may fail or be slow, which is no worker's fault.
        self.model.decoder()
        results = self.batcher("images", self._embed_pictures, self._image_policy).run(
            [
                Picture(data, views, seed, region)
                for data, region in zip(files, regions or [WHOLE] * len(files), strict=True)
            ],
            active,
            cost=count,
        )
        embeddings = np.zeros((len(files), count, card.dimensions), np.float32)
        for row, result in zip(embeddings, results, strict=True):
            if not isinstance(result, str):
                row[:] = result
        errors = [result if isinstance(result, str) else "" for result in results]
        for n in np.flatnonzero(~np.isfinite(embeddings).all(axis=(1, 2))):
            embeddings[n], errors[n] = 0, f"the model overflows on it in {card.precision}"
        return embeddings if views else embeddings[:, 0], errors

    def texts(self, texts: Sequence[str], active: Active) -> tuple[Embeddings, list[bool]]:
        """Unit embeddings [texts, dimensions], and whether each text was cut to fit."""
        dimensions = self.model.card().dimensions
        reserve(len(texts) * dimensions * 4)
        _ = self.model.towers().tokenizer  # Loading may be slow, which is no worker's fault.
        distinct = sorted(set(texts), key=lambda text: (len(text), text))  # Less padding.
        batcher = self.batcher("texts", self._embed_texts, lambda: Policy(batch=32, capacity=16384))
        embedded = batcher.run(distinct, active)
        results = dict(zip(distinct, embedded, strict=True))
        embeddings = np.array([results[text][0] for text in texts], np.float32)
        return embeddings.reshape(-1, dimensions), [results[text][1] for text in texts]

    def classes(self, classes: ClassList, active: Active) -> tuple[ClassEmbeddings, list[str]]:
        """The zero-shot classifier, and notes. Callers repeat a list, so the latest are kept."""
        found = self._classifiers.get(classes) or self._classifier(classes, active)
        with self._lock:
            self._classifiers[classes] = found
            self._classifiers.move_to_end(classes)
            while len(self._classifiers) > _KEPT_CLASSIFIERS or (
                len(self._classifiers) > 1 and sum(map(len, self._classifiers)) > LIMITS["classes"]
            ):
                self._classifiers.popitem(last=False)
        return found

    def _classifier(self, classes: ClassList, active: Active) -> tuple[ClassEmbeddings, list[str]]:
        card = self.model.card()
        groups = [
            [macro, *micro]
            for macro, micro in zip(classes.macro_prompts(), classes.micro_prompts(), strict=True)
        ]
        check_limit("prompts", sum(map(len, groups)))
        embeddings, shortened = self.texts([text for group in groups for text in group], active)
        starts = np.cumsum([0, *map(len, groups[:-1])])
        macro = embeddings[starts]
        micro = np.add.reduceat(embeddings, starts) - macro
        micro /= np.linalg.norm(micro, axis=1, keepdims=True)
        cut = np.logical_or.reduceat(shortened, starts)
        bias = np.zeros(len(classes), np.float32)
        named = listed(list(itertools.compress(classes.labels, cut)), 5)
        note = f"Prompts for {named} are too long for {card.model.name} and were shortened."
        classifier = ClassEmbeddings(card.model, macro, micro, bias, card.logit_scale)
        return classifier, [note] if named else []

    def decode(self, pictures: Sequence[Picture]) -> Decoded:
        """The model's input, on its device."""
        with metrics.STAGE_SECONDS.labels(self._service, "decode").time():
            decoded = self.model.decoder()(pictures)
        if failed := sum(map(bool, decoded.errors)):
            metrics.ERRORS.labels(self._service, "BAD_IMAGE").inc(failed)
        return decoded

    def batcher(
        self, name: str, process: Callable[[list[Any]], Sequence[Any]], policy: Callable[[], Policy]
    ) -> Batcher[Any, Any]:
        """The queue of this name, which is started on first use."""
        with self._lock:
            if name not in self._batchers:
                self._batchers[name] = Batcher(process, policy(), service=self._service)
            return self._batchers[name]

    def healthy(self) -> bool:
        """False if a worker has died, hangs or fails."""
        return all(batcher.healthy() for batcher in list(self._batchers.values()))

    def close(self) -> None:
        """End the workers."""
        for batcher in list(self._batchers.values()):
            batcher.close()

    def _image_policy(self) -> Policy:
        card = self.model.card()
        library = ENGINES[card.engine].library
        metrics.ENGINE.labels(self._service, library, card.device, card.precision).set(1)
        if card.device == "cuda":
            return Policy(workers=3, batch=_BATCH["cuda"], capacity=8192)
        return Policy(workers=joblib.cpu_count(), batch=_BATCH["cpu"], share=True, capacity=512)

    def _embed_pictures(self, pictures: list[Picture]) -> Sequence[Embeddings | str]:
        pixels, errors = self.decode(pictures)
        if not len(pixels):
            return errors
        with metrics.STAGE_SECONDS.labels(self._service, "model").time():
            embeddings = self._encode(pixels, _BATCH[self.model.card().device])
        metrics.BATCH_SIZE.labels(self._service).observe(len(embeddings))
        metrics.IMAGES.labels(self._service).inc(errors.count(""))
        results: list[Embeddings | str] = []
        end = 0
        for picture, error in zip(pictures, errors, strict=True):
            start, end = end, end + (0 if error else max(picture.views, 1))
            results.append(error or embeddings[start:end])
        return results

    def _encode(self, pixels: Any, step: int) -> Embeddings:
        """Run the engine on `step` views at a time, or on fewer if its memory is too small."""
        engine = self.model.engine()
        try:
            return np.concatenate(
                [engine(pixels[n : n + step]) for n in range(0, len(pixels), step)]
            )
        except MemoryError:
            if min(step, len(pixels)) == 1:
                raise
            metrics.ERRORS.labels(self._service, "OUT_OF_MEMORY").inc()
        return self._encode(pixels, min(step, len(pixels)) // 2)

    def _embed_texts(self, texts: list[str]) -> list[tuple[NDArray[np.float32], bool]]:
        with metrics.STAGE_SECONDS.labels(self._service, "text").time():
            embeddings, cut = self.model.towers().embed_texts(texts, self.model.card().device)
        return list(zip(embeddings, cut, strict=True))
