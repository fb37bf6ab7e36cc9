"""The calls that ClipScoring and Similarity share."""

from collections.abc import Sequence

import grpc
import numpy as np

from labelsieve.domain.classes import ClassList
from labelsieve.domain.evidence import ClassEmbeddings
from labelsieve.encoders.embedder import Embedder
from labelsieve.encoders.engines import ENGINES
from labelsieve.encoders.model import ServedModel
from labelsieve.errors import InputError
from labelsieve.limits import check_limit
from labelsieve.rpc.messages import from_message, pack, pack_classes, to_message
from labelsieve.rpc.service import Service
from labelsieve.settings import Settings
from labelsieve.v1 import clip_pb2, common_pb2, embedding_pb2


class ModelServicer(Service):
    """Serves the embeddings of one model."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.model = ServedModel(name, settings)
        self.embedder = Embedder(self.model, self.descriptor.name)

    def Info(
        self, request: common_pb2.InfoRequest, context: grpc.ServicerContext
    ) -> common_pb2.InfoResponse:
        """Name the model, engine, device and limits."""
        card, info = self.model.card(), super().Info(request, context)
        info.model.CopyFrom(self._model_id())
        info.engine, info.device = ENGINES[card.engine].library, card.device
        info.precision, info.dimensions = card.precision, card.dimensions
        return info

    def EmbedImages(
        self, request: embedding_pb2.EmbedImagesRequest, context: grpc.ServicerContext
    ) -> embedding_pb2.EmbedImagesResponse:
        """Embed images, or augmented views of them."""
        embeddings, errors = self.embedder.images(
            list(request.images), context.is_active, views=request.views, seed=request.seed
        )
        return embedding_pb2.EmbedImagesResponse(
            embeddings=pack(embeddings.astype(np.float16)), errors=errors, model=self._model_id()
        )

    def EmbedTexts(
        self, request: embedding_pb2.EmbedTextsRequest, context: grpc.ServicerContext
    ) -> embedding_pb2.EmbedTextsResponse:
        """Embed texts."""
        embeddings, shortened = self.embedder.texts(checked(request.texts), context.is_active)
        return embedding_pb2.EmbedTextsResponse(
            embeddings=pack(embeddings), shortened=shortened, model=self._model_id()
        )

    def EmbedClasses(
        self, request: embedding_pb2.EmbedClassesRequest, context: grpc.ServicerContext
    ) -> embedding_pb2.EmbedClassesResponse:
        """Turn classes, or a tuned model's name, into a classifier."""
        embeddings, classes, notes = self.classifier(request, context)
        return embedding_pb2.EmbedClassesResponse(
            embeddings=pack_classes(embeddings),
            classes=to_message(classes, common_pb2.ClassList),
            notes=notes,
        )

    def classifier(
        self,
        request: embedding_pb2.EmbedClassesRequest | clip_pb2.ScoreImagesRequest,
        context: grpc.ServicerContext,
    ) -> tuple[ClassEmbeddings, ClassList, list[str]]:
        """The classifier that a request names, its classes, and notes for the user."""
        if request.WhichOneof("source") == "tuned_model":
            return (*self.tuned(request.tuned_model), [])
        check_limit("classes", len(request.classes.classes))
        classes = from_message(request.classes, ClassList)
        classes.check()
        embeddings, notes = self.embedder.classes(classes, context.is_active)
        return embeddings, classes, notes

    def tuned(self, name: str) -> tuple[ClassEmbeddings, ClassList]:
        """The classifier and classes of a tuned model in the store."""
        raise InputError(f"{self.descriptor.name} serves no tuned models: ask ClipScoring")

    def warm_up(self) -> None:
        """Load both towers, check the engine, and start the workers."""
        self.embedder.images([], lambda: True)
        self.embedder.texts(["a photo"], lambda: True)

    def healthy(self) -> bool:
        """False if a worker has died, hangs or fails."""
        return self.embedder.healthy()

    def close(self) -> None:
        """End the workers."""
        self.embedder.close()

    def _model_id(self) -> common_pb2.ModelId:
        return common_pb2.ModelId(**dict(self.model.card().model))


def checked(texts: Sequence[str]) -> list[str]:
    """A request's texts, if they are within the limits."""
    check_limit("call_items", len(texts))
    check_limit("text_characters", max(map(len, texts), default=0))
    return list(texts)
