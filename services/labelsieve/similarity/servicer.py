"""The Similarity service."""

import grpc
import numpy as np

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
    """The second opinion, from `settings.verifier`."""

    descriptor = similarity_pb2.DESCRIPTOR.services_by_name["Similarity"]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.verifier, settings)

    def MatchPairs(
        self, request: similarity_pb2.MatchPairsRequest, context: grpc.ServicerContext
    ) -> similarity_pb2.MatchPairsResponse:
        """Score how well texts describe images."""
        if request.head not in _HEADS:
            raise InputError(f"head {request.head} is not HEAD_MATCHING or HEAD_CONTRASTIVE")
        pairs = _pairs(request)
        scores, errors = _HEADS[request.head](self.embedder, pairs, context.is_active)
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
