"""Run folders, tables of answers and evaluation data, as people have them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from labelsieve.client import scan
from labelsieve.domain.job import JobSpec
from labelsieve.errors import InputError
from labelsieve.trainer.data.reading import evaluation_examples, training_examples
from tests.support.pictures import picture

CLEAN = "image,label,answer\na.png,red,no\nb.png,blue,yes\na.png,green,yes\nc.png,red,\n"


@pytest.fixture
def read(tmp_path):
    for seed, name in enumerate("abc"):
        (tmp_path / f"{name}.png").write_bytes(picture("red", seed))

    def read(text, encoding="utf-8", **fields):
        (tmp_path / "answers.csv").write_bytes(text.encode(encoding))
        spec = JobSpec(method="hvl", data=str(tmp_path / "answers.csv"), output="x", **fields)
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
            "line 3: the answer 'perhaps' is not yes or no",
        ),
        (CLEAN.replace("blue,yes", ",yes"), "line 3: the answer has no label"),
        ("image,label\na.png,red\nb.png,blue\n", "no column 'answer'"),
        ("image,label,answer\na.png,red,\nb.png,blue,\n", "no image has a yes or no answer"),
    ],
)
def test_a_table_that_makes_no_sense_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_class_that_was_never_proposed_comes_from_the_list(read, tmp_path):
    (tmp_path / "classes.csv").write_text("label,name\nred,\ngreen,\nblue,\nk,black\n")
    examples = read(CLEAN, classes=str(tmp_path / "classes.csv"), template="a {} thing")
    assert examples.classes.macro_prompts()[3] == "a black thing"


def test_evaluation_labels_are_matched_to_the_models_classes(read, tmp_path):
    classes, file = read(CLEAN).classes, tmp_path / "eval.csv"
    spec = JobSpec(method="hvl", data="unused", output="x", eval_data=str(file))
    file.write_text("image,label\na.png,RED\nb.png,\nc.png,green\n")
    found = evaluation_examples(spec, classes, [str(tmp_path)])
    assert [classes.labels[index] for index in found.labels] == ["red", "green"]
    file.write_text("image,label\na.png,red\nb.png,pink\n")
    with pytest.raises(InputError, match="not among the model's classes: 'pink'"):
        evaluation_examples(spec, classes, [str(tmp_path)])


def test_a_typed_correction_is_a_yes(read):
    examples = read("id,question_label,answer,correct_label\na.png,red,no,Blue\nb.png,blue,no,\n")
    assert still_possible(examples) == {"a.png": {"blue"}, "b.png": {"red"}}


def test_without_a_test_split_the_validation_split_is_measured_on(read, tmp_path):
    (tmp_path / "eval.csv").write_text("image,label,split\na.png,red,train\nb.png,blue,val\n")
    spec = JobSpec(method="hvl", data="unused", output="x", eval_data=str(tmp_path / "eval.csv"))
    assert evaluation_examples(spec, read(CLEAN).classes, [str(tmp_path)]).dataset.ids == ["b.png"]
