from dataclasses import replace

import numpy as np
import pytest

from labelsieve.domain.items import Split
from labelsieve.inference.audit import audit
from tests.support.worlds import mislabel, take, unit, world


def with_copies(evidence, originals, *, edit=0.02):
    """The evidence with edited copies of these rows at its end."""
    count = len(evidence.labels)
    evidence = take(evidence, np.r_[:count, originals])
    if edit:
        embeddings = evidence.views[0].embeddings
        noise = np.random.default_rng(0).normal(size=embeddings[count:].shape)
        embeddings[count:] = unit(embeddings[count:] + edit * unit(noise))
        evidence.keys[count:] = 10**6 + np.arange(len(originals))
    return evidence


def test_copies_are_grouped_and_nothing_else():
    evidence = with_copies(with_copies(world((200,) * 4)[0], [5, 5, 300]), [700], edit=0)
    evidence.splits[-2] = Split.TEST
    groups = audit(evidence).duplicate_group
    found = [np.flatnonzero(groups == group).tolist() for group in range(groups.max() + 1)]
    assert sorted(found) == [[5, 800, 801], [300, 802], [700, 803]]


def test_copies_of_a_mislabelled_image_do_not_vouch_for_each_other():
    evidence = mislabel(world((20,) * 4, width=128, names=False, apart=0.6)[0], 0.1)
    alone = audit(evidence).posterior.quality[9]
    together = audit(with_copies(evidence, [9] * 6)).posterior.quality[[9, *range(80, 86)]]
    assert alone < 0.2
    assert together == pytest.approx(alone, abs=0.1)


def test_one_file_cannot_have_two_right_labels():
    evidence = with_copies(world(apart=0.5, names=False)[0], [0], edit=0)
    evidence.labels[-1] = 1
    posterior = audit(evidence).posterior
    assert posterior.quality[[0, -1]].sum() <= 1.0001
    assert posterior.candidates[0, 0] == posterior.candidates[-1, 0]


def test_images_of_no_class_are_outliers():
    evidence, _ = world(width=64)
    strangers = [3, 77, 150]
    evidence.views[0].embeddings[strangers] = unit(np.random.default_rng(5).normal(size=(3, 64)))
    assert np.flatnonzero(audit(evidence).outlier).tolist() == strangers


def test_a_confused_pair_stands_out_from_scattered_mistakes():
    evidence = mislabel(world((60,) * 6)[0], 0.1)
    evidence.labels[:20] = 4
    (pair,) = audit(evidence).overview.confused_pairs
    assert (pair.label, pair.suggested, pair.same_class) == ("c4", "c0", False)
    assert pair.rows == pytest.approx(21, abs=3)


def test_two_labels_for_one_class_are_reported():
    evidence, truth = world((120, 60, 60, 0), names=False)
    labels = np.where((truth == 0) & (np.arange(240) % 2 == 1), 3, truth).astype(np.int32)
    pairs = audit(replace(evidence, labels=labels)).overview.confused_pairs
    assert [({pair.label, pair.suggested}, pair.same_class) for pair in pairs] == [
        ({"c0", "c3"}, True)
    ]
