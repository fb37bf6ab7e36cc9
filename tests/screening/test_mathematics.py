"""The closed forms against brute force, and what must hold for any input."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from labelsieve.domain.items import Split
from labelsieve.inference import mixing, reader
from labelsieve.inference.arrays import Beliefs, softmax
from labelsieve.inference.audit import audit, fit, score
from labelsieve.inference.labeller import KINDS, Labeller
from labelsieve.inference.profile import Profile
from labelsieve.inference.space import Space
from tests.screening.worlds import answer, take, verified, world


@pytest.mark.parametrize(("classes", "largest_gram"), [(4, 4096), (4, 0), (12, 4096)])
def test_a_held_out_score_equals_a_refit_without_the_row(classes, largest_gram, monkeypatch):
    monkeypatch.setattr(reader, "LARGEST_GRAM", largest_gram)
    evidence, truth = world((6,) * classes, width=8)
    embeddings, rows = evidence.views[0].embeddings, np.arange(len(truth))
    space, own = Space.of(embeddings, rows), Beliefs.of(np.eye(classes)[truth])
    sight = space.sight(rows, embeddings)
    discriminant = reader.Discriminant(
        space, reader.Moments.of([(rows, sight.points)], own, 8), 1, 0
    )
    scores = discriminant.scores(sight, own, own.dense(), np.ones((len(rows), 1)))

    for row in rows[::5]:
        points, members = np.delete(sight.points, row, 0), np.delete(own.dense(), row, 0)
        sizes = members.sum(axis=0)
        means = members.T @ points / (sizes[:, None] + 1)
        within = points.T @ points - (means.T * (sizes + 1)) @ means + 3 * np.eye(8)
        weights = np.linalg.solve(within, means.T)
        gain = 2 * sight.points[row] @ weights - (means.T * weights).sum(axis=0)
        gain += discriminant._typical_distance * sizes / (sizes + 1) ** 2
        assert scores[row] == pytest.approx(gain * discriminant.observations / 2, abs=0.03)


def random_case(rng, labels, count):
    beliefs = Beliefs.of(softmax(rng.normal(size=(len(labels), count))))
    logits = rng.normal(size=(len(labels), count))
    mistakes = Labeller.of(labels, beliefs).mistakes(labels, beliefs.dense(), logits, -logits)
    features = rng.normal(size=(3, *logits.shape))
    return mixing.Case(features, logits, labels, mistakes, rng.random(logits.shape))


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    case, counts = random_case(rng, rng.integers(-1, 4, 50), 4), rng.random((50, 1))

    def objective(values):
        loss, by_weight, by_odds = mixing._surprise(case, values[:3], np.exp(values[3:]), counts)
        penalty, slope = mixing._odds_penalty(values[3:], 0.3, 50, 2.0, np.linspace(0, 1, KINDS))
        return loss + penalty, np.r_[by_weight, by_odds + slope]

    values = np.r_[0.5, 1, 0.2, -1, -2, -3, -2]
    numeric = approx_fprime(values, lambda v: objective(v)[0], 1e-3)
    assert objective(values)[1] == pytest.approx(numeric, abs=0.03)


def test_the_chances_of_all_labels_sum_to_one_for_each_true_class():
    rng, count = np.random.default_rng(0), 5
    labeller = Labeller.of(rng.integers(count, size=80), Beliefs.of(rng.dirichlet([1] * count, 80)))
    scores = np.tile(rng.normal(size=count), (count, 1))
    mistakes = labeller.mistakes(np.arange(count), np.zeros((count, count)), scores, -scores)
    numerator, denominator = mistakes.likelihood(np.array([0.1, 0.2, 0.3, 0.4]))
    assert (numerator / denominator).sum(axis=0) == pytest.approx(1, abs=1e-4)


@st.composite
def any_evidence(draw):
    """Tiny sets with empty classes, copies, splits, a partial verifier and any labels."""
    sizes = draw(st.lists(st.integers(0, 9), min_size=2, max_size=7).filter(sum))
    options = {
        "apart": draw(st.sampled_from([0, 1, 1000])),
        "names": draw(st.booleans()),
        "width": draw(st.sampled_from([1, 3, 16])),
    }
    evidence, truth = world(sizes, verifier=True, **options)

    def column(values, size):
        return np.array(draw(st.lists(values, min_size=size, max_size=size)), int)

    rows = np.r_[: len(truth), column(st.integers(0, len(truth) - 1), draw(st.integers(0, 4)))]
    evidence = verified(evidence, column(st.booleans(), len(truth)).astype(bool))
    return replace(
        take(evidence, rows),
        labels=column(st.integers(-1, len(sizes) - 1), len(rows)).astype(np.int32),
        splits=column(st.sampled_from(list(Split)), len(rows)).astype(np.uint8),
    )


def check_probabilities(posterior, labels):
    assert np.array_equal(np.isnan(posterior.quality), labels < 0)
    assert np.array_equal(posterior.segment == 0, labels < 0)
    assert ((posterior.quality[labels >= 0] >= 0) & (posterior.quality[labels >= 0] <= 1)).all()
    assert (posterior.probabilities >= 0).all()
    assert (posterior.probabilities.sum(axis=1) <= 1.0001).all()
    assert (np.diff(posterior.probabilities) <= 0).all()
    assert not (posterior.quality > posterior.probabilities[:, 0]).any()


@pytest.mark.filterwarnings("error")
@settings(max_examples=100, phases=[Phase.generate])
@given(any_evidence(), st.data())
def test_any_evidence_gives_probabilities(evidence, data):
    cell = st.tuples(
        st.integers(0, len(evidence.labels) - 1),
        st.integers(0, len(evidence.classes) - 1),
        st.booleans(),
    )
    cells = np.array(data.draw(st.lists(cell, max_size=6)), int).reshape(-1, 3)
    result = fit(answer(evidence, *cells.T))
    findings = result.findings()
    check_probabilities(findings.posterior, evidence.labels)
    assert 0 <= findings.overview.noise_rate <= 1
    profile = result.profile()
    profile = Profile.from_tensors(profile.tensors(), len(profile.mixes))
    check_probabilities(score(evidence.labels, evidence.views, profile), evidence.labels)


@settings(phases=[Phase.generate])
@given(any_evidence(), st.randoms())
def test_row_order_changes_nothing(evidence, random):
    order = np.array(random.sample(range(len(evidence.labels)), len(evidence.labels)))
    before, after = audit(evidence), audit(take(evidence, order))
    assert after.posterior.quality == pytest.approx(
        before.posterior.quality[order], abs=1e-5, nan_ok=True
    )
    for name in ("gmm_segment", "duplicate_group", "outlier"):
        assert np.array_equal(getattr(after, name), getattr(before, name)[order])
