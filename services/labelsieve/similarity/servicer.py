"""The Similarity service."""

import grpc
import numpy as np

from labelsieve.artifacts.model_names import split_verifiers
from labelsieve.encoders.servicer import ModelServicer, checked
from labelsieve.errors import InputError
from labelsieve.limits import check_limit
from labelsieve.rpc.messages import pack
from labelsieve.settings import Settings
from labelsieve.similarity import matching
from labelsieve.v1 import similarity_pb2

_HEADS = {
    similarity_pb2.HEAD_UNSPECIFIED: matching.matches,
    similarity_pb2.HEAD_MATCHING: matching.matches,
    similarity_pb2.HEAD_CONTRASTIVE: matching.cosines,
}


class SimilarityServicer(ModelServicer):
    """Second opinions, from the models that `settings.verifier` lists."""

    descriptor = similarity_pb2.DESCRIPTOR.services_by_name["Similarity"]

    def __init__(self, settings: Settings) -> None:
        super().__init__(split_verifiers(settings.verifier), settings)

    def ListModels(
        self, request: similarity_pb2.ListModelsRequest, context: grpc.ServicerContext
    ) -> similarity_pb2.ListModelsResponse:
        """Describe every model."""
        response = similarity_pb2.ListModelsResponse()
        for embedder in self.embedders:
            reads_text = embedder.model.card().reads_text
            response.models.add(info=self.describe(embedder, context), reads_text=reads_text)
        return response

    def MatchPairs(
        self, request: similarity_pb2.MatchPairsRequest, context: grpc.ServicerContext
    ) -> similarity_pb2.MatchPairsResponse:
        """Score how well texts describe images."""
        if request.head not in _HEADS:
            raise InputError(f"head {request.head} is not HEAD_MATCHING or HEAD_CONTRASTIVE")
        pairs, embedder = _pairs(request), self.embedder(request.model, text=True)
        scores, errors = _HEADS[request.head](embedder, pairs)
        scores[np.array([bool(error) for error in errors], bool)[pairs.image]] = 0
        return similarity_pb2.MatchPairsResponse(scores=pack(scores), errors=errors)


def _pairs(request: similarity_pb2.MatchPairsRequest) -> matching.Pairs:
    check_limit("call_items", len(request.images))
    check_limit("call_pairs", len(request.pairs))
    pairs = matching.Pairs(
        list(request.images),
        checked(request.texts),
        np.array([pair.image for pair in request.pairs], np.int32),
        np.array([pair.text for pair in request.pairs], np.int32),
    )
    for kind, named, sent in ("image", pairs.image, pairs.files), ("text", pairs.text, pairs.texts):
        if (outside := named[(named < 0) | (named >= len(sent))]).size:
            raise InputError(f"a pair names {kind} {outside[0]}, but the call has {len(sent)}")
    return pairs
