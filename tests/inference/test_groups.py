import numpy as np
import pytest

from labelsieve.domain.evidence import ClassEmbeddings, ModelId, ModelView
from labelsieve.inference import neighbours
from labelsieve.inference.groups import find_groups

WIDTH = 96


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def directions(rng, count):
    return unit(rng.normal(size=(count, WIDTH)))


def photos(rng, classes, each, spread=1.0):
    """At a `spread` of 0.1, the images of a class are as near as copies are."""
    return unit(directions(rng, classes).repeat(each, 0) + spread * directions(rng, classes * each))


def clip(rng, start, frames):
    """Drifts as far from its first frame as another photo of its class is."""
    drift = np.linspace(0, 1, frames)[:, None] * directions(rng, 1)
    return unit(start + drift + 0.05 * directions(rng, frames))


def view(embeddings, rows=None):
    prompts = ClassEmbeddings.none(ModelId(name="m", revision="r", preprocessing="p"), WIDTH)
    rows = np.arange(len(embeddings), dtype=np.int32) if rows is None else rows
    return ModelView(prompts, rows, embeddings.astype(np.float16))


def find(embeddings, keys=None, named=None):
    keys = np.arange(len(embeddings)) if keys is None else keys
    return find_groups(np.array(keys, np.uint64), [view(embeddings)], named)


def shared(numbers):
    members = (np.flatnonzero(numbers == number).tolist() for number in range(numbers.max() + 1))
    return sorted(rows for rows in members if len(rows) > 1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["exact", "partitioned"])
def _either_search(request, monkeypatch):
    if request.param == "partitioned":
        monkeypatch.setattr(neighbours, "BLOCK", 64)


@pytest.mark.usefixtures("_either_search")
def test_copies_are_joined_and_nothing_else(rng):
    originals = photos(rng, 4, 200)
    edited = unit(originals[[5, 5, 300]] + 0.15 * directions(rng, 3))
    copies, groups = find(np.r_[originals, edited, originals[[700]]], [*range(803), 700])
    assert shared(copies) == shared(groups) == [[5, 800, 801], [300, 802], [700, 803]]


@pytest.mark.usefixtures("_either_search")
@pytest.mark.parametrize("frames", [9, 40])
def test_a_set_of_nothing_but_clips_falls_into_them(rng, frames):
    _, groups = find(np.concatenate([clip(rng, start, frames) for start in photos(rng, 4, 4)]))
    assert shared(groups) == np.arange(16 * frames).reshape(16, -1).tolist()


@pytest.mark.usefixtures("_either_search")
def test_a_clip_may_be_most_of_a_set(rng):
    stills = photos(rng, 20, 10)
    _, groups = find(np.r_[clip(rng, stills[0], 600), stills[1:]])
    assert shared(groups) == [list(range(600))]


@pytest.mark.usefixtures("_either_search")
@pytest.mark.parametrize(("classes", "each"), [(1, 100), (3, 8), (3, 100), (10, 30)])
def test_a_class_of_like_textures_is_no_group(rng, classes, each):
    _, groups = find(photos(rng, classes, each, spread=0.1))
    assert np.bincount(groups).max() <= 3


def test_a_tight_class_among_many_is_no_group(rng):
    _, groups = find(photos(rng, 60, 8, spread=0.45))
    assert shared(groups) == []


def test_named_groups_join_through_copies_but_are_no_copies(rng):
    embeddings = photos(rng, 4, 20)
    embeddings[50] = embeddings[1]
    named = np.zeros(80, np.uint64)
    named[[0, 1]], named[[50, 60]], named[[7, 9]], named[30] = 2**63, 2**63 + 1, 5, 6
    copies, groups = find(embeddings, named=named)
    assert shared(copies) == [[1, 50]]
    assert shared(groups) == [[0, 1, 50, 60], [7, 9]]


@pytest.mark.usefixtures("_either_search")
def test_the_numbers_do_not_depend_on_row_order(rng):
    stills = photos(rng, 5, 40)
    embeddings = np.r_[stills, clip(rng, stills[0], 30), stills[50:60]]
    named, order = rng.integers(200, size=240).astype(np.uint64) // 190, rng.permutation(240)
    shuffled = find(embeddings[order], order, named[order])
    assert np.array_equal(np.array(find(embeddings, named=named))[:, order], shuffled)


def test_a_model_that_saw_only_some_rows_is_not_used(rng):
    partial = view(np.ones((2, WIDTH)) / WIDTH**0.5, np.array([3, 4], np.int32))
    _, groups = find_groups(np.arange(40, dtype=np.uint64), [view(photos(rng, 2, 20)), partial])
    assert shared(groups) == []


@pytest.mark.parametrize(
    ("keys", "count"), [([], 0), ([7], 1), ([7, 7], 1), ([7, 8], 2), ([7, 8, 9], 3)]
)
def test_the_smallest_sets(rng, keys, count):
    copies, groups = find(directions(rng, 10)[keys], keys)
    assert copies.dtype == groups.dtype == np.int32
    assert set(copies) == set(groups) == set(range(count))


@pytest.mark.usefixtures("_either_search")
def test_blank_frames_in_different_files_are_copies(rng):
    copies, _ = find(np.r_[directions(rng, 1).repeat(300, 0), photos(rng, 2, 20)])
    assert shared(copies) == [list(range(300))]
