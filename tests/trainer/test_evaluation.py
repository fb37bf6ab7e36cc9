"""`evaluate` and `tune --eval`, through a real server on the tiny models."""

import io
import json
import shutil
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from labelsieve import errors, tuning
from labelsieve.artifacts.answers import Action, Answer, AnswerLog, key_text
from labelsieve.artifacts.run import load_run
from labelsieve.artifacts.tuned import read_tuned, write_tuned
from labelsieve.client import scan
from tests.review.conftest import browser, spare_tabs, tabs  # noqa: F401
from tests.review.runs import write_rows
from tests.support.boxes import coloured_scenes, write_coco
from tests.support.pictures import COLOURS, labelled_pictures, picture
from tests.trainer.test_commands import run


def write_table(folder, rows):
    """A label file of (image, label, split, patient)."""
    folder.mkdir()
    for number, (image, *_) in enumerate(rows):
        (folder / f"{number}.png").write_bytes(image)
    columns = ("image", "label", "split", "patient")
    cells = ((f"{number}.png", *rest) for number, (_, *rest) in enumerate(rows))
    return write_rows(folder / "labels.csv", [dict(zip(columns, c, strict=True)) for c in cells])


def saved_again(image):
    Image.open(io.BytesIO(image)).save(file := io.BytesIO(), "BMP")
    return file.getvalue()


def answer(folder, *answers, **action):
    scanned = load_run(folder)
    keys = dict(zip(scanned.ids, map(key_text, scanned.evidence.keys), strict=True))
    AnswerLog(folder).append(Action(answers=[Answer(keys[a[0]], *a) for a in answers], **action))


@pytest.fixture(scope="module")
def world(tmp_path_factory, tiny_server):
    """A model tuned with --eval on 60 test rows, of which 6 are mislabelled, and 3 leaks."""
    root = tmp_path_factory.mktemp("evaluation")
    pictures = labelled_pictures(15)
    train = [(image, true, "train", n) for n, (image, _, true) in enumerate(pictures)]
    test = [(i, given, "test", "") for i, given, _ in labelled_pictures(20, first_seed=500)]
    leaks = [(train[0][0], ""), (saved_again(train[1][0]), ""), (picture("red", 900), 2.0)]
    test += [(image, "red", "test", patient) for image, patient in leaks]
    found = SimpleNamespace(
        train=write_table(root / "train", train),
        test=write_table(root / "test", test),
        both=write_table(root / "both", test + train),
        model=root / "evaluated",
        server=tiny_server,
    )
    found.printed = run(
        *("tune", "srr", found.train, "--out", found.model, "--eval", found.test),
        *("--group-column", "patient", "--epochs", 1, "--server", tiny_server),
    )
    found.evaluate = lambda data, model=found.model, **options: tuning.evaluate(
        model, data, server=tiny_server, **options
    )
    return found


def changed_model(world, folder, **changes):
    write_tuned(str(folder), replace(read_tuned(str(world.model)), **changes))
    return folder


def test_tune_and_evaluate_say_the_same(world, tmp_path, monkeypatch, trainer_at):
    monkeypatch.chdir(tmp_path)
    command = ("evaluate", world.model, world.test, "--server", world.server)
    printed, found = run(*command), json.loads(run(*command, "--json"))
    assert printed.partition("Every class")[0] in world.printed
    assert "on 60 images, 95% interval 79.9% to 95.3% (test split)" in printed
    assert "Accuracy without them 100.0% on 54 images" in printed and "3 leaks" in printed
    assert (found["accuracy"], found["doubted"], found["left_out"]["leaks"]) == (0.9, 6, 3)
    assert found == read_tuned(str(world.model)).record.evaluation.model_dump(mode="json")
    page = "evaluated-evaluation.html"
    assert (tmp_path / page).read_bytes() == world.model.with_name(page).read_bytes()

    (job,) = (job for job in trainer_at(world.server).jobs() if job.model == "evaluated")
    assert (job.eval_rows, job.doubted_rows, job.leaked_rows) == (60, 6, 3)
    assert (job.accuracy_without_doubted, job.accuracy_interval) == (1, found["interval"])
    assert world.evaluate(world.both, "evaluated").model_dump(mode="json") == found


def test_a_poor_model_does_not_vouch_for_itself(world, tmp_path):
    good = read_tuned(str(world.model)).embeddings
    swapped = {name: getattr(good, name)[[0, 2, 1]] for name in ("macro", "micro", "bias")}
    poor = changed_model(world, tmp_path / "poor", embeddings=replace(good, **swapped))
    found = world.evaluate(world.test, poor)
    assert (found.doubted, found.accuracy_without_doubted) == (6, pytest.approx(1 / 3))
    assert [entry.accuracy_without_doubted for entry in found.classes] == [0, 0, 1]


def test_leaks_are_left_out_wherever_the_training_data_is(world, tmp_path):
    def leaks(data, name, where=world.train, **changes):
        record = read_tuned(str(world.model)).record
        record = record.model_copy(update={"spec": record.spec | {"data": str(where)}})
        found = world.evaluate(
            data, changed_model(world, tmp_path / name, record=record, **changes)
        )
        return [leak.id for leak in found.leaks], " ".join(found.notes)

    every, none = ["60.png", "61.png", "62.png"], np.zeros(0, np.uint64)
    reasons = [leak.reason for leak in read_tuned(str(world.model)).record.evaluation.leaks]
    assert reasons == ["a copy of 0.png", "a copy of 1.png", "in the group of 2.png"]
    assert leaks(world.test, "early", seen=none, seen_groups=none)[0] == every
    assert leaks(world.both, "moved", tmp_path / "gone")[0] == every
    found, notes = leaks(world.test, "alone", tmp_path / "gone")
    assert found == ["60.png", "62.png"] and "45 training images are not where they were" in notes
    assert world.evaluate(world.test, group_column="").left_out.leaks == 2


def test_a_runs_answers_and_merges_count(world, tmp_path):
    scan(world.both, out=(folder := tmp_path / "run"), group_column="patient", server=world.server)
    answer(folder, ("0.png", "red", "yes"), ("1.png", "", "none"), ("10.png", "blue", "no"))
    answer(folder, ("20.png", "blue", "yes"))  # It is green, but a person's word is not doubted.
    found = world.evaluate(folder)
    assert found.left_out.model_dump() == {
        "leaks": 3,
        "no_class": 1,
        "unlabelled": 1,
        "unreadable": 0,
    }
    assert (found.rows, found.doubted) == (58, 3)
    assert [mistake.id for mistake in found.mistakes if not mistake.doubted] == ["20.png"]

    answer(folder, merges={"green": "blue"})
    found = world.evaluate(folder)
    assert {entry.label for entry in found.classes} == {"red", "blue"}
    assert [mistake.label for mistake in found.mistakes] == ["red", "red"]

    answer(folder, ("70.png", "", "none"))
    options = {"out": tmp_path / "merged", "epochs": 1, "server": world.server}
    job = tuning.tune("srr", folder, eval_data=world.test, **options)
    model = read_tuned(str(tmp_path / "merged"))
    assert set(model.classes.labels) == {"red", "blue"} and "70.png" in model.record.skipped
    assert (job.eval_rows, job.leaked_rows) == (60, 3) and job.accuracy >= 0.9


def test_images_in_memory_are_evaluated_however_few(world):
    images = [picture(colour, 901) for colour in COLOURS]
    found = world.evaluate([*images, b"broken"], labels=[*COLOURS, "red"])
    assert (found.accuracy, found.rows, found.left_out.unreadable) == (1, 3, 1)
    assert world.evaluate(images[:1], labels=["red"]).interval == (
        pytest.approx(0.2065, abs=1e-3),
        1,
    )


def test_copies_in_the_test_data_do_not_narrow_the_interval(world):
    images, labels, _ = zip(*labelled_pictures(10, first_seed=500), strict=True)
    once = world.evaluate(list(images), labels=labels)
    thrice = world.evaluate([*images, *images, *map(saved_again, images)], labels=labels * 3)
    assert (thrice.rows, thrice.accuracy) == (90, once.accuracy)
    assert thrice.interval == pytest.approx(once.interval)


def test_votes_count_once_an_image_as_in_their_scan(world, tmp_path):
    rows = [
        {"image": world.test.with_name(f"{n}.png"), "user": user, "label": label}
        for n, (_, given, true) in enumerate(labelled_pictures(20, first_seed=500))
        for user, label in list(enumerate((given, true, true)))[: 1 + n % 3]
    ]
    found = world.evaluate(votes := write_rows(tmp_path / "votes.csv", rows))
    assert found.rows == 60 and "120 rows name 60 images" in found.notes[0]
    scan(votes, out=tmp_path / "run", annotator_column="user", server=world.server)
    assert found.classes == world.evaluate(tmp_path / "run").classes
    with pytest.raises(errors.InputError, match="brings its own images and labels"):
        world.evaluate(tmp_path / "run", label_column="user")


def test_notes_say_what_a_figure_does_not_show(world, tmp_path):
    notes = " ".join(world.evaluate([picture("red", 901)], labels=["red"]).notes)
    assert "No test image is labelled 'blue', 'green'" in notes
    run("predict", world.model, world.test, "--out", tmp_path / "p.csv", "--server", world.server)
    assert "a table of `predict`" in " ".join(
        world.evaluate(tmp_path / "p.csv", images=world.test.parent).notes
    )


def test_bad_input_is_refused_and_no_file_is_lost(world, tmp_path):
    with pytest.raises(errors.InputError, match="also trained on"):
        world.evaluate(world.train)
    with pytest.raises(errors.InputError, match="no column 'clip'"):
        world.evaluate(world.test, group_column="clip")
    with pytest.raises(errors.InputError, match="add --json"):
        world.evaluate(world.test, out=tmp_path / "e.json")
    with pytest.raises(errors.AlreadyExistsError):
        world.evaluate(world.test, out=shutil.copy(world.test, tmp_path / "mine.html"))
    (boxes,) = write_coco(tmp_path / "boxes", coloured_scenes()[0]).rglob("*.json")
    for use in (world.evaluate, partial(tuning.predict, world.model)):
        with pytest.raises(errors.InputError, match="rows are boxes"):
            use(boxes)


def test_the_page_shows_the_figures_and_the_images(world, tabs):  # noqa: F811
    tab = tabs(world.model.with_name("evaluated-evaluation.html").as_uri())
    assert "90.0%" in tab.inner_text("h1") and "100.0%" in tab.inner_text("#without")
    assert (tab.locator("#doubted img").count(), tab.locator("#leaks img").count()) == (6, 3)
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth == 8)")
    assert tab.locator("#confusions tbody tr").count() == 6
    tab.click("#worst-classes a")
    assert tab.locator("#classes img:visible").count() == 2
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
