"""Run folders, tables of answers and evaluation data, as people have them."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from labelsieve.client import scan
from labelsieve.datasets.dataset import Origin
from labelsieve.domain.job import JobSpec
from labelsieve.errors import InputError
from labelsieve.trainer.data.held_out import evaluation_rows, open_beside, validation_examples
from labelsieve.trainer.data.reading import open_examples, training_examples
from tests.support.pictures import picture

CLEAN = "image,label,answer\na.png,red,no\nb.png,blue,yes\na.png,green,yes\nc.png,red,\n"


@pytest.fixture
def read(tmp_path):
    for seed, name in enumerate("abc"):
        (tmp_path / f"{name}.png").write_bytes(picture("red", seed))

    def read(text, encoding="utf-8", method="hvl", **fields):
        (tmp_path / "answers.csv").write_bytes(text.encode(encoding))
        spec = JobSpec(method=method, data=str(tmp_path / "answers.csv"), output="x", **fields)
        return training_examples(spec, [str(tmp_path)])

    return read


def still_possible(examples):
    labels, possible = np.array(examples.classes.labels), examples.verdicts.possible
    rows = possible(np.arange(len(examples.labels)))
    return {image: set(labels[row]) for image, row in zip(examples.dataset.ids, rows, strict=True)}


@pytest.mark.parametrize(
    ("later", "left"),
    [
        ("b.png,blue,no", {"red", "green"}),
        ("b.png,red,yes", {"red"}),
        ("b.png,blue,unsure", {"red", "green", "blue"}),
        ("b.png,blue,no\nb.png,red,no\nb.png,green,no", None),
    ],
)
def test_a_later_answer_replaces_a_yes(read, later, left):
    examples = read(CLEAN + later)
    assert still_possible(examples).get("b.png") == left
    assert ("b.png" in examples.skipped) == (left is None)


def test_a_run_gives_each_of_two_rows_with_one_path_its_own_image(tiny_server, tmp_path):
    images = [b"broken", picture("red", 1), picture("blue", 2)]
    cells = [{"bytes": image, "path": "image.png"} for image in images]
    table = pa.table({"image": cells, "label": ["red", "red", "blue"]})
    pq.write_table(table, tmp_path / "data.parquet")
    scan(tmp_path / "data.parquet", out=tmp_path / "run", server=tiny_server)
    spec = JobSpec(method="srr", data=str(tmp_path / "run"), output="x")
    dataset = training_examples(spec, [str(tmp_path)]).dataset
    assert dataset.ids[0] == dataset.ids[1]
    assert len(open_examples(Origin(data=str(tmp_path / "data.parquet")), None).labels) == 3
    assert list(dataset.read([0, 1])) == images[1:]
    with pytest.raises(InputError, match="outside this server's data roots"):
        list(training_examples(spec, [str(tmp_path / "run")]).dataset.read([0]))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (
            "Round 1\n\n" + CLEAN.replace(",", ";").replace("image;label", "Image; Label"),
            "utf-8-sig",
        ),
        (CLEAN.replace("yes", "TRUE").replace("no", " No "), "utf-8"),
        (CLEAN.replace("yes", "1").replace("no", "0").replace("red,\n", "red,unsure\n"), "utf-8"),
        (CLEAN.replace("image,label", "id,question_label"), "utf-8"),
        (CLEAN + "Total,,4\n", "utf-8"),
    ],
)
def test_several_rows_an_image_become_one_row_with_its_answers(read, text, encoding):
    examples = read(text, encoding)
    assert still_possible(examples) == {
        "a.png": {"green"},
        "b.png": {"blue"},
        "c.png": {"red", "green", "blue"},
    }
    assert list(examples.dataset.read([2])) == [picture("red", 2)]
    assert (examples.labels == -1).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            CLEAN.replace("blue,yes", "blue,perhaps"),
            "line 3: the answer 'perhaps' is not yes, no or none",
        ),
        (CLEAN.replace("blue,yes", ",yes"), "line 3: the answer has no label"),
        ("image,label\na.png,red\nb.png,blue\n", "no column 'answer'"),
        ("image,label,answer\na.png,red,\nb.png,blue,\n", "no image has a yes or no answer"),
    ],
)
def test_a_table_that_makes_no_sense_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_many_images_may_have_several_proposals_even_in_an_archive(tmp_path):
    (folder := tmp_path / "set").mkdir()
    for number in range(12):
        (folder / f"{number}.png").write_bytes(picture("red", number))
    rows = "".join(f"{number}.png,blue,no\n{number}.png,red,yes\n" for number in range(12))
    (folder / "answers.csv").write_text("image,label,answer\n" + rows)
    for place in (folder, shutil.make_archive(str(folder), "zip", folder)):
        spec = JobSpec(method="hvl", data=f"{place}/answers.csv", output="x")
        for found in (training_examples(spec, ["/"]), open_examples(Origin(data=spec.data), None)):
            assert list(still_possible(found).values()) == [{"red"}] * 12


def test_srr_heeds_the_answers_beside_its_labels(read):
    examples = read(CLEAN, method="srr")
    assert still_possible(examples) == still_possible(read(CLEAN))
    assert [examples.classes.labels[label] for label in examples.labels] == ["red", "blue", "red"]


def test_srr_says_so_where_rows_are_votes(read):
    votes = "image,label\na.png,red\na.png,blue\nb.png,blue\n"
    assert "--annotator-column, and tune on the run" in read(votes, method="srr").notes[-1]
    assert not read(votes.replace("a.png,red", "c.png,red"), method="srr").notes


def test_a_class_that_was_never_proposed_comes_from_the_list(read, tmp_path):
    (tmp_path / "classes.csv").write_text("label,name\nred,\ngreen,\nblue,\nk,black\n")
    examples = read(CLEAN, classes=str(tmp_path / "classes.csv"), template="a {} thing")
    assert examples.classes.macro_prompts()[3] == "a black thing"


def test_a_typed_correction_is_a_yes(read):
    examples = read("id,question_label,answer,correct_label\na.png,red,no,Blue\nb.png,blue,no,\n")
    assert still_possible(examples) == {"a.png": {"blue"}, "b.png": {"red"}}


@pytest.mark.parametrize("last", ["b.png,,none,", "b.png,blue,None,", "b.png,blue,no,none"])
def test_an_image_of_no_class_is_not_trained_on(read, last):
    examples = read(f"image,label,answer,correct_label\na.png,red,yes,\nb.png,blue,yes,\n{last}")
    assert (examples.dataset.ids, list(examples.skipped)) == (["a.png"], ["b.png"])


@pytest.fixture
def held(read, tmp_path):
    """`held(text)` is what a model of red, green and blue would be measured on in that table."""

    def held(text, choose=evaluation_rows, merges=None, **fields):
        (file := tmp_path / "eval.csv").write_text(text)
        places = {"eval_data": str(file), "validation_data": str(file)}
        spec = JobSpec(method="hvl", data="unused", output="x", **places, **fields)
        found = choose(spec, replace(read(CLEAN), merges=merges or {}), [str(tmp_path)])
        examples = getattr(found, "examples", found)
        labels = np.array(examples.classes.labels)[examples.labels]
        return dict(zip(examples.dataset.ids, labels, strict=True))

    return held


def test_test_labels_are_matched_to_the_models_classes_and_follow_its_merges(held):
    assert held("image,label\na.png,RED\nb.png,\nc.png,green\n") == {
        "a.png": "red",
        "c.png": "green",
    }
    assert held("image,label\nb.png,Pink\n", merges={"pink": "red"}) == {"b.png": "red"}
    with pytest.raises(InputError, match=r"not among the model's classes: 'pink'\. The model has"):
        held("image,label\na.png,red\nb.png,pink\n")


def test_the_proposals_in_a_table_of_answers_are_no_test_labels(held):
    assert held(CLEAN + "b.png,,none\n") == {"a.png": "green"}


@pytest.mark.parametrize("packed", [False, True])
def test_a_folder_is_read_with_the_training_columns_if_it_has_them(tmp_path, packed):
    def labels(name, file, table=""):
        (image := tmp_path / name / file).parent.mkdir(parents=True)
        image.write_bytes(picture("red", 0))
        folder = str(tmp_path / name)
        if table:
            (tmp_path / name / "labels.csv").write_text(table)
        data = shutil.make_archive(folder, "zip", folder) if packed else folder
        spec = JobSpec(method="srr", data="unused", output="x", label_column="truth")
        return open_beside(spec, data, "", None).dataset.labels

    assert labels("folders", "red/a.png") == ["red"]
    assert labels("both", "images/a.png", "image,label,truth\nimages/a.png,blue,red\n") == ["red"]
    assert labels("other", "images/a.png", "image,label\nimages/a.png,red\n") == ["red"]


def test_test_rows_never_choose_an_epoch(held):
    table, paper = "image,label,split\na.png,red,train\nb.png,blue,{}\n", {"recipe": "paper"}
    assert held(table.format("val")) == {"b.png": "blue"}
    both = table.format("val") + "c.png,red,test\n"
    assert held(both) == {"c.png": "red"}
    assert held(both, validation_examples, **paper) == {"b.png": "blue"}
    with pytest.raises(InputError, match="no labelled image in its validation split: give data"):
        held(table.format("test"), validation_examples, **paper)
    with pytest.raises(InputError, match="fast needs none"):
        held(both, validation_examples)
