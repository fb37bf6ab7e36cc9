import numpy as np
import pytest
import safetensors.numpy

from labelsieve.domain.evidence import ClassEmbeddings, ModelId, ModelView
from labelsieve.inference.background import BACKGROUND_TEXTS, background_log_odds
from labelsieve.inference.novelty import Novelty

WIDTH = 64


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def directions(rng, count):
    return unit(rng.normal(size=(count, WIDTH)))


LOOKS = directions(np.random.default_rng(1), 40)


def images(rng, looks):
    return unit(LOOKS[looks] + rng.uniform(0.4, 0.6, (len(looks), 1)) * directions(rng, len(looks)))


def prompts(names, model="m"):
    identity = ModelId(name=model, revision="r", preprocessing="p")
    return ClassEmbeddings(identity, names, names, np.zeros(len(names), np.float32), 100.0)


def view(embeddings, names=LOOKS[:0], model="m"):
    rows = np.arange(len(embeddings), dtype=np.int32)
    return ModelView(prompts(names, model), rows, embeddings.astype(np.float16))


def fit(embeddings, classes, groups=None):
    groups = np.arange(len(classes)) if groups is None else groups
    return Novelty.fit([view(embeddings)], classes, np.ones(len(classes)), groups)


def marked(log_odds):
    assert np.isfinite(log_odds).all()
    return np.flatnonzero(log_odds > 0).tolist()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def classes():
    return np.arange(200) % 4


def test_strangers_are_marked_whether_or_not_they_have_a_class(rng, classes):
    embeddings = images(rng, classes)
    embeddings[[3, 77, 150]], classes[77] = directions(rng, 3), -1
    assert marked(fit(embeddings, classes)[1]) == [3, 77, 150]


def test_a_few_like_strangers_do_not_vouch_for_each_other(rng, classes):
    embeddings = images(rng, np.r_[classes, [9] * 5])
    assert marked(fit(embeddings, np.r_[classes, [0] * 5])[1]) == list(range(200, 205))


def test_a_group_of_any_size_does_not_vouch_for_itself(rng, classes):
    embeddings, groups = images(rng, np.r_[classes, [9] * 300]), np.arange(500).clip(max=200)
    assert marked(fit(embeddings, np.r_[classes, [0] * 300], groups)[1]) == list(range(200, 500))


@pytest.mark.parametrize(
    ("looks", "labels"),
    [
        pytest.param([9] * 12, [0] * 12, id="a second look"),
        pytest.param(range(4, 40), [4] * 36, id="a catch-all"),
        pytest.param([4, 5, 5, 6, 6, 6], [4, 5, 5, 6, 6, 6], id="classes of a few"),
    ],
)
def test_what_belongs_is_not_marked(rng, classes, looks, labels):
    novelty, held_out = fit(images(rng, np.r_[classes, looks]), np.r_[classes, labels])
    assert marked(held_out) == []
    assert marked(novelty.log_odds([view(images(rng, np.array(looks)))])) == []


@pytest.mark.parametrize("count", [0, 1, 2, 5, 30])
def test_nothing_is_marked_in_a_small_set(rng, classes, count):
    log_odds = fit(images(rng, classes[:count]), classes[:count])[1]
    assert len(log_odds) == count
    assert marked(log_odds) == []


def test_nothing_is_marked_where_no_row_has_a_class(rng, classes):
    assert marked(fit(images(rng, classes), np.full(200, -1))[1]) == []


def test_an_image_unlike_every_name_is_odder(rng, classes):
    embeddings = images(rng, np.r_[classes, [9] * 50])
    views = [view(embeddings, LOOKS[[0, 1, 2, 3, 20]])]
    log_odds = Novelty.fit(views, np.r_[classes, [4] * 50], np.ones(250), np.arange(250))[1]
    assert log_odds[200:].min() > log_odds[:200].max()
    assert marked(log_odds) == []


def test_the_odds_do_not_depend_on_row_order(rng, classes):
    embeddings, groups, order = images(rng, classes), np.arange(200) // 2, rng.permutation(200)
    shuffled = fit(embeddings[order], classes[order], groups[order])[1]
    assert shuffled == pytest.approx(fit(embeddings, classes, groups)[1][order], abs=1e-2)


def test_a_stored_profile_judges_each_new_image_by_itself(rng, classes):
    def views(looks):
        return [view(images(rng, looks), LOOKS[:4], "clip"), view(images(rng, looks), model="dino")]

    partial = view(images(rng, classes[:10]), model="verifier")
    fitted = Novelty.fit([*views(classes), partial], classes, np.ones(200), np.arange(200))[0]
    stored = Novelty.from_tensors(safetensors.numpy.load(safetensors.numpy.save(fitted.tensors())))
    new = views(np.array([0, 9, 2]))
    log_odds = stored.log_odds(new[::-1])
    assert marked(log_odds) == [1]
    assert log_odds == pytest.approx(fitted.log_odds(new))
    assert stored.log_odds([v.take(np.array([1])) for v in new]) == pytest.approx(log_odds[1], 1e-3)


def test_by_names_alone_blank_frames_and_clear_strangers_are_marked(rng):
    """As in CLIP, all texts share one direction, and all images another."""
    subjects = directions(rng, len(BACKGROUND_TEXTS) + 3)
    texts = unit(LOOKS[0] + 0.15 * subjects)
    named, stranger, unreadable, blank = subjects[0], subjects[10], *LOOKS[2:4]
    embeddings = unit(np.array([named, stranger, unreadable, blank]) + LOOKS[1])
    log_odds = background_log_odds(embeddings, prompts(texts[:3]), texts[3:], embeddings[3:])
    assert marked(log_odds) == [1, 3]


def test_a_model_that_cannot_read_marks_only_the_blank_frame(rng):
    embeddings, texts = directions(rng, 300), directions(rng, len(BACKGROUND_TEXTS))
    assert marked(background_log_odds(embeddings, prompts(LOOKS[:2]), texts, embeddings[:1])) == [0]
