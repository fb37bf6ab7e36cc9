"""Which models a scan and `ScoreLabels` use, and on which rows."""

import pytest

from labelsieve.client import scan
from labelsieve.errors import NotServedError, PreconditionError
from labelsieve.similarity.servicer import SimilarityServicer
from tests.support.pictures import labelled_pictures

IMAGES, LABELS, _ = map(list, zip(*labelled_pictures(), strict=True))


def test_a_server_that_cannot_list_its_models_is_too_old(serve, tiny_settings, monkeypatch):
    def unknown(self, request, context):
        raise NotServedError("Method not found!")

    monkeypatch.setattr(SimilarityServicer, "ListModels", unknown)
    with pytest.raises(PreconditionError, match="upgrade the server"):
        scan(IMAGES, LABELS, server=serve(tiny_settings, ["clip", "similarity", "screening"]))
