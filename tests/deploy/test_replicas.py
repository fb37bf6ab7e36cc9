"""A scan through the front door, over two CLIP replicas that come and go."""

import numpy as np
import pytest

from labelsieve.client import scan
from labelsieve.inference.background import BLANK_SHADES
from tests.deploy.install import metric
from tests.support.pictures import write_class_folders

EACH = 600
IMAGES = 3 * EACH


@pytest.fixture(scope="module")
def scanner(install, tmp_path_factory):
    """`scanner({share: action})` scans with an empty cache, acting once each share is embedded."""
    folder = tmp_path_factory.mktemp("pictures")
    write_class_folders(folder, EACH)

    def run(actions):
        waiting, done = dict(actions), 0

        def advance(images):
            nonlocal done
            done += images
            for share in [share for share in waiting if done >= share * IMAGES]:
                assert done < IMAGES, "the scan was over before the replica was touched"
                waiting.pop(share)()

        with pytest.MonkeyPatch.context() as patch:
            for name, value in install.client().items():
                patch.setenv(f"LABELSIEVE_{name.upper()}", value)
            patch.setenv("LABELSIEVE_CACHE", str(tmp_path_factory.mktemp("cache")))
            scores = scan(folder, stage=lambda title, total: advance).scores
        assert not waiting
        return scores.sort_by("id").to_pydict()

    return run


def embedded(pods):
    return np.array([metric(pod, "labelsieve_images_total") for pod in pods])


@pytest.fixture(scope="module")
def undisturbed(install, scanner):
    """A scan's scores, and how many of its images each replica embedded."""
    before = embedded(install.pods["clip"])
    return scanner({}), embedded(install.pods["clip"]) - before


def assert_same(scores, expected):
    assert len(scores["id"]) == IMAGES
    assert not any(scores["error"])
    for column in ("id", "flagged", "suggested"):
        assert scores[column] == expected[column]
    np.testing.assert_allclose(scores["quality"], expected["quality"], atol=0.01)


def test_each_replica_takes_at_least_two_fifths(undisturbed, record_property):
    _, counts = undisturbed
    record_property("images", counts.tolist())
    assert counts.sum() == IMAGES + len(BLANK_SHADES)
    assert counts.min() >= 0.4 * IMAGES


def test_killing_a_replica_midway_loses_no_row(install, scanner, undisturbed):
    victim = install.pods["clip"][0]
    try:
        assert_same(scanner({0.3: victim.kill}), undisturbed[0])
    finally:
        victim.kill()
        victim.start().wait_ready()


def test_restarting_both_in_turn_loses_no_row(install, scanner, undisturbed):
    first, second = install.pods["clip"]

    def restart(pod):
        pod.process.terminate()
        assert pod.process.wait(60) == 0
        pod.start().wait_ready()

    scores = scanner({0.1: lambda: restart(first), 0.4: lambda: restart(second)})
    assert_same(scores, undisturbed[0])
    assert embedded([first]) > 0
