"""Which of a run's views a job uses."""

from dataclasses import replace

import numpy as np
import pytest

from labelsieve.artifacts.cache import Cache
from labelsieve.client import scan
from labelsieve.remote.connections import Connections
from labelsieve.trainer.data.features import FeatureExtractor
from labelsieve.trainer.data.reading import training_examples
from labelsieve.trainer.jobs.checks import backends_for


@pytest.mark.parametrize("verifier", ["", "none"])
def test_the_base_view_is_found_by_its_model_and_the_others_are_kept(
    spec, own_settings, tiny_server, tmp_path, verifier
):
    scan(spec().data, out=tmp_path / "run", server=tiny_server)
    job = spec(data=str(tmp_path / "run"), verifier=verifier)
    examples = training_examples(job, [str(tmp_path)])
    clip, siglip, dino = examples.scanned.views
    examples = replace(examples, scanned=replace(examples.scanned, views=(dino, siglip, clip)))
    with Connections(own_settings) as connections, Cache(own_settings.cache) as cache:
        extractor = FeatureExtractor(job, backends_for(job, connections), cache)
        _, evidence, base = extractor.from_scan(examples.take(np.arange(0, 60, 2)))
    np.testing.assert_array_equal(base.embeddings, clip.embeddings[::2])
    expected = [clip] if verifier == "none" else [clip, dino, siglip]
    assert [view.model for view in evidence.views] == [view.model for view in expected]
