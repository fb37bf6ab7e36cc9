"""Tables of answers and evaluation data, as people have them."""

import pytest

from labelsieve.domain.job import JobSpec
from labelsieve.errors import InputError
from labelsieve.trainer.data.examples import evaluation_examples, training_examples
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
    ids, labels, answers = examples.dataset.ids, examples.classes.labels, examples.answers
    found = zip(answers.rows, answers.labels, answers.yes, strict=True)
    assert ids == ["a.png", "b.png", "c.png"]
    assert [(ids[row], labels[label], yes) for row, label, yes in found] == [
        ("a.png", "red", False),
        ("b.png", "blue", True),
        ("a.png", "green", True),
    ]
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
    answers = examples.answers
    assert (answers.rows[answers.yes], examples.classes.labels[answers.labels[answers.yes][0]]) == (
        0,
        "blue",
    )


def test_without_a_test_split_the_validation_split_is_measured_on(read, tmp_path):
    (tmp_path / "eval.csv").write_text("image,label,split\na.png,red,train\nb.png,blue,val\n")
    spec = JobSpec(method="hvl", data="unused", output="x", eval_data=str(tmp_path / "eval.csv"))
    assert evaluation_examples(spec, read(CLEAN).classes, [str(tmp_path)]).dataset.ids == ["b.png"]
