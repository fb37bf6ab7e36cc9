"""Input that resembles another form is read rightly or refused, never misread."""

import pandas as pd
import pytest

from labelsieve.datasets.dataset import Origin
from labelsieve.datasets.memory import in_memory
from labelsieve.datasets.reading import open_dataset
from labelsieve.errors import InputError
from tests.support.pictures import picture

IMAGE = picture("red", 0)


def write(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(IMAGE)


def test_a_missing_file_is_not_replaced_by_its_namesake(tmp_path, monkeypatch):
    write(tmp_path, "new.png")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"gone/new\.png does not exist"):
        in_memory([tmp_path / "gone/new.png"], ["red"])


@pytest.mark.parametrize(("folder", "present"), [("others", 6), ("test", 60)])
def test_other_images_with_the_same_names_are_not_taken(tmp_path, folder, present):
    write(tmp_path, *(f"{folder}/{number}.png" for number in range(present)))
    rows = "".join(f"train/{number}.png,{'ab'[number % 2]}\n" for number in range(60))
    (tmp_path / "labels.csv").write_text("image,label\n" + rows)
    with pytest.raises(InputError, match="none of the images"):
        open_dataset(Origin(data=str(tmp_path / "labels.csv"), images=str(tmp_path / folder)))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ({"a.png": "red", "b.png": "blue"}, "not a dict"),
        ({"red", "blue"}, "not a set"),
        (pd.DataFrame({"label": ["red", "blue"]}), "one column"),
        ([[False, True], [True, False]], "not one label"),
    ],
)
def test_labels_that_are_not_one_for_each_row_are_refused(labels, cause):
    with pytest.raises(InputError, match=cause):
        in_memory([IMAGE, IMAGE], labels)


def test_a_coordinate_is_not_the_label(tmp_path):
    write(tmp_path, "a.png", "b.png")
    (tmp_path / "labels.csv").write_text("file,x,y,species\na.png,1,2,owl\nb.png,3,4,hen\n")
    assert open_dataset(Origin(data=str(tmp_path / "labels.csv"))).labels == ["owl", "hen"]


def test_a_stray_image_does_not_make_a_wrapper_the_class(tmp_path):
    write(tmp_path, "Pets/cover.png", "Pets/cat/a.png", "Pets/dog/b.png")
    assert open_dataset(Origin(data=str(tmp_path))).labels == ["", "cat", "dog"]


def test_splits_under_other_names_are_not_taken_for_classes(tmp_path):
    write(tmp_path, *(f"seg_{s}/{c}/a.png" for s in ("train", "test") for c in ("sea", "street")))
    with pytest.raises(InputError, match="could be splits or classes"):
        open_dataset(Origin(data=str(tmp_path)))
