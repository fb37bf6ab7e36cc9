import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from labelsieve.datasets.memory import in_memory
from labelsieve.datasets.reading import as_dataset
from labelsieve.domain.items import Split
from labelsieve.errors import InputError
from labelsieve.images.decode import decode
from tests.support.files import (
    encode,
    images_of,
    picture,
    rows_of,
    write_hugging_face_parquet,
    write_pictures,
)

IMAGE = decode(picture("a.png"))
PIXELS = np.asarray(IMAGE)


def test_every_kind_of_image_gives_the_same_pixels(tmp_path):
    path = write_pictures(tmp_path, "a.png") / "a.png"
    exif = Image.Exif()
    exif[0x0112] = 3
    turned = Image.open(io.BytesIO(encode(IMAGE.rotate(180), exif=exif)))
    images = [path, str(path), path.read_bytes(), IMAGE, IMAGE.convert("CMYK"), turned, PIXELS]
    images += [PIXELS / 255, PIXELS.astype(int), PIXELS.transpose(2, 0, 1)]
    dataset = in_memory(images, np.arange(10))
    assert dataset.ids == [str(path)] * 2 + [str(row) for row in range(2, 10)]
    assert dataset.labels == [str(row) for row in range(10)]
    assert all(np.array_equal(decode(data), PIXELS) for data in images_of(dataset))


def test_a_bad_item_fails_alone():
    found = images_of(
        in_memory(
            [IMAGE, None, np.zeros((9, 9, 7)), "gone.png", object()], ["a", "b", "c", "d", "e"]
        )
    )
    assert [isinstance(image, InputError) for image in found] == [False, True, True, True, True]
    assert "(9, 9, 7)" in str(found[2])


def test_pairs_and_a_stack_of_arrays():
    assert rows_of(in_memory([(IMAGE, "cat"), (IMAGE, None)])) == [("0", "cat"), ("1", "")]
    assert len(images_of(in_memory(np.zeros((3, 8, 8), np.uint8)))) == 3


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, dict])
def test_tables_of_paths(tmp_path, convert):
    write_pictures(tmp_path, "a.png", "b.png")
    cells = {"photo": ["a", "b"], "label": [7, None], "split": ["train", "test"]}
    dataset = in_memory(convert(cells), images=str(tmp_path))
    assert rows_of(dataset) == [("a", "7"), ("b", "")]
    assert dataset.splits.tolist() == [Split.TRAIN, Split.TEST]
    assert images_of(dataset) == [picture("a.png"), picture("b.png")]


def test_a_frame_of_images_with_its_own_index_and_gaps():
    frame = pd.DataFrame({"x": [IMAGE, IMAGE], "kind": pd.array(["NA", pd.NA])}, index=[9, 4])
    assert in_memory(frame).labels == ["NA", ""]
    assert in_memory(frame["x"], frame["kind"].astype("category")).labels == ["NA", ""]


class HuggingFaceDataset:
    """The part of `datasets.Dataset` that is used, over a table in that library's own form."""

    def __init__(self, table):
        self.table, self.features = table, SimpleNamespace(arrow_schema=table.schema)

    def __len__(self):
        return len(self.table)

    def with_format(self, name):
        assert name == "arrow"
        return self.table


def test_hugging_face_datasets(tmp_path):
    images = [(b"one", "a.png"), (b"two", None)]
    path = write_hugging_face_parquet(tmp_path / "a.parquet", images, [1, -1], ["cat", "dog"])
    part = HuggingFaceDataset(pq.read_table(path))
    assert rows_of(in_memory(part)) == [("a.png", "dog"), ("1", "")]
    both = in_memory({"train": part, "test": part})
    assert both.ids == ["train/a.png", "train/1", "test/a.png", "test/1"]
    assert both.splits.tolist() == [Split.TRAIN] * 2 + [Split.TEST] * 2
    assert both.classes.labels == ["cat", "dog"]
    assert list(both.read([3, 0])) == [b"two", b"one"]


@pytest.mark.parametrize(
    "data, labels, message",
    [
        ([IMAGE], ["a", "b"], "1 images and 2 labels"),
        ([], [], "no rows"),
        (IMAGE, None, "expected a list"),
        ([IMAGE], "a", "expected a list"),
        ([IMAGE], np.eye(3)[:1], "not one label"),
        (["https://shop.invalid/a.png"], ["a"], "web address"),
    ],
)
def test_refusals(data, labels, message):
    with pytest.raises(InputError, match=message):
        in_memory(data, labels)


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="group_colum"):
        as_dataset([IMAGE], ["a"], group_colum="patient")


def test_columns_that_could_be_labels_do_not_matter_where_none_is_wanted():
    frame = {"image": [IMAGE, IMAGE], "colour": ["red", "blue"], "shape": ["box", "ball"]}
    with pytest.raises(InputError, match="several columns"):
        as_dataset(frame)
    assert as_dataset(frame, labelled=False).labels == ["", ""]
