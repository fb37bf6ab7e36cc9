"""One served model, whose parts are loaded when they are first needed."""

import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy
from filelock import FileLock, Timeout

from labelsieve.artifacts.model_names import canonical_name
from labelsieve.encoders.card import CARD, PROBES, Card, card_folder, files_digest, read_card
from labelsieve.encoders.engine_loading import open_engine
from labelsieve.encoders.engines import ENGINES, Engine, agreement, candidates
from labelsieve.errors import LabelsieveError, PreconditionError, UnavailableError
from labelsieve.images.preprocess import Decoded, Picture
from labelsieve.settings import Settings

if TYPE_CHECKING:
    from labelsieve.encoders.towers import Towers

log = logging.getLogger(__name__)

Decoder = Callable[[Sequence[Picture]], Decoded]


class ServedModel:
    """Safe for threads, and for processes that share a cache. Only `towers` always needs torch."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._settings = name, settings
        self._lock, self._towers_lock = threading.RLock(), threading.Lock()
        self._card: Card | None = None
        self._engine: Engine | None = None
        self._decoder: Decoder | None = None
        self._towers: Towers | None = None

    @functools.cached_property
    def name(self) -> str:
        """What `ModelId.name` will be. This loads nothing."""
        return canonical_name(self._name)

    def card(self) -> Card:
        """The model's description. The first call on a machine prepares the model."""
        if self._card is None:
            with self._lock:
                self._card = self._card or read_card(self._folder())
                if self._card is None:
                    with self._exclusive() as folder:
                        self._card = read_card(folder) or self._prepare(folder, None)
        return self._card

    def engine(self) -> Engine:
        """The image encoder, checked against the reference outputs, and rebuilt if damaged."""
        if self._engine is None:
            with self._lock:
                card = self.card()
                if self._engine is None:
                    with self._exclusive() as folder:
                        self._engine = self._open(folder, card)
                        if self._engine is None:
                            log.warning("The prepared model in %s is damaged", folder)
                            self._prepare(folder, card)
        assert self._engine
        return self._engine

    def decoder(self) -> Decoder:
        """What turns pictures into the engine's input."""
        if self._decoder is None:
            with self._lock:
                card = self.card()
                if card.device == "cpu":
                    self._decoder = card.preprocess.batch
                elif self._decoder is None:
                    from labelsieve.encoders.gpu_decode import GpuDecoder

                    with self._needing_memory():
                        self._decoder = GpuDecoder(card.preprocess, card.device)
        assert self._decoder is not None
        return self._decoder

    def towers(self) -> "Towers":
        """The torch model."""
        with self._towers_lock:
            if self._towers is None:
                from labelsieve.encoders.loading import load_model

                self._towers = load_model(self._name)
        if self._card and self._card.model != self._towers.id:
            (self._folder() / CARD).unlink(missing_ok=True)
            raise PreconditionError(
                f"the weights of {self._card.model.name} have changed since it was prepared: "
                "start again to use the new ones"
            )
        return self._towers

    def _folder(self) -> Path:
        settings = self._settings
        return card_folder(
            settings.cache, self._name, device=settings.device, engine=settings.engine
        )

    @contextmanager
    def _exclusive(self) -> Iterator[Path]:
        """The model's folder, which no other process changes meanwhile."""
        folder = self._folder()
        lock = FileLock(folder.with_suffix(".lock"))
        try:
            try:
                lock.acquire(timeout=3)
            except Timeout:
                log.info("Waiting for another process to prepare %s", self.name)
                lock.acquire()
            with self._needing_memory():
                yield folder
        except OSError as error:
            raise LabelsieveError(
                f"cannot keep the model in {folder.parent} ({error.strerror or error}): "
                "make room there, or set LABELSIEVE_CACHE to another folder"
            ) from None
        finally:
            lock.release()

    @contextmanager
    def _needing_memory(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise UnavailableError(
                f"there is too little free memory to start {self.name}: "
                "free some, or set LABELSIEVE_DEVICE or LABELSIEVE_ENGINE to what fits"
            ) from None

    def _open(self, folder: Path, card: Card) -> Engine | None:
        if not folder.is_dir() or files_digest(folder) != card.files_digest:
            return None
        engine = open_engine(card.engine, card.device, folder, self.towers)
        probes = safetensors.numpy.load_file(folder / PROBES)
        cosine = agreement(engine(probes["pixels"]), probes["embeddings"])
        return engine if cosine >= ENGINES[card.engine].min_cosine else None

    def _prepare(self, folder: Path, promised: Card | None) -> Card:
        """Prepare the model. Callers may already rely on the precision that was `promised`."""
        from labelsieve.encoders.loading import choose_device
        from labelsieve.encoders.prepare import prepare

        device = choose_device(promised.device if promised else self._settings.device)
        engine = promised.engine if promised else self._settings.engine
        candidates(engine, device)  # Refuses a wrong setting before a download.
        towers = self.towers()
        log.info("Preparing %s for this machine (once)", towers.id.name)
        card, self._engine = prepare(towers, folder, device=device, engine=engine)
        return card
