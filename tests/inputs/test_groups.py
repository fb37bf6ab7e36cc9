import json

import pandas as pd
import pytest

from labelsieve.datasets.reading import as_dataset, open_dataset
from labelsieve.errors import InputError
from tests.support.files import label_studio_task, opened, write, write_pictures
from tests.support.processes import labelsieve

FRAME = pd.DataFrame(
    {"image": ["a.png", "b.png", "c.png"], "breed": list("xyx"), "Patient": [7, 7, None]}
)
GROUPS = ["7", "7", ""]


def label_studio(path):
    tasks = [label_studio_task(row.image, row.breed) for row in FRAME.itertuples()]
    for task in tasks[:2]:
        task["data"]["Patient"] = 7
    write(path, json.dumps(tasks))


WRITERS = {
    "a.csv": lambda path: write(path, "image,breed,Patient\na.png,x,7\nb.png,y,7 \nc.png,x,\n"),
    "a.parquet": FRAME.to_parquet,
    "a.json": lambda path: FRAME.to_json(path, orient="records"),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "tasks.json": label_studio,
}


@pytest.fixture
def folder(tmp_path):
    return write_pictures(tmp_path, *FRAME.image)


@pytest.mark.parametrize("name", WRITERS)
def test_a_group_column_is_read_and_is_never_the_label(folder, name):
    WRITERS[name](folder / name)
    dataset = opened(folder / name, group_column="patient")
    assert (dataset.groups, dataset.labels) == (GROUPS, list("xyx"))
    assert open_dataset(dataset.origin).groups == GROUPS
    assert opened(folder / name, label_column=dataset.origin.label_column).groups is None
    with pytest.raises(InputError, match=r"no column 'clip': its columns are .*'Patient'"):
        opened(folder / name, group_column="clip")


def test_groups_in_memory(folder):
    assert as_dataset(FRAME, images=folder, group_column="patient").groups == GROUPS
    with pytest.raises(InputError, match="no column 'clip'"):
        as_dataset(FRAME, images=folder, group_column="clip")


def test_a_split_without_the_column_has_no_groups(tmp_path):
    write_pictures(tmp_path, "test/a.png", "train/a.png")
    write(tmp_path / "test/metadata.csv", "file_name,label\na.png,cat\n")
    write(tmp_path / "train/metadata.csv", "file_name,label,clip\na.png,dog,v1\n")
    assert opened(tmp_path, group_column="clip").groups == ["", "v1"]


def test_class_folders_have_no_columns(tmp_path):
    write_pictures(tmp_path, "cat/a.png", "dog/a.png")
    refused = labelsieve("scan", tmp_path, "--dry-run", "--group-column", "clip", status=2)
    assert "for label files" in refused.stderr
