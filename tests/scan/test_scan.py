"""`scan` from Python, through the real services on tiny models."""

import csv
import json
import os
import shutil

import pyarrow.parquet as pq
import pytest

from labelsieve.artifacts.run import load_run
from labelsieve.artifacts.scores import score_table
from labelsieve.client import scan
from labelsieve.errors import InputError, PreconditionError
from tests.support.pictures import labelled_pictures, picture, write_class_folders
from tests.support.processes import labelsieve


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def truth(data):
    return write_class_folders(data)


def by_id(table):
    return {row["id"]: row for row in table.to_pylist()}


def test_the_wrong_labels_come_first_with_the_right_suggestion(data, truth, tiny_server, tmp_path):
    result = scan(data, out=tmp_path / "run", server=tiny_server)

    rows = pq.read_table(tmp_path / "run/scores.parquet").to_pylist()
    wrong = {name for name, true in truth.items() if not name.startswith(true)}
    assert {row["id"] for row in rows[: len(wrong)]} == wrong
    assert {row["id"] for row in rows if row["flagged"]} == wrong
    assert {row["id"]: row["suggested"] for row in rows} == truth
    assert [row["quality"] for row in rows] == sorted(row["quality"] for row in rows)
    assert result.scores.to_pylist() == rows
    with (tmp_path / "run/scores.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [(row["id"], row["flagged"]) for row in csv.DictReader(file)] == [
            (row["id"], str(row["flagged"]).lower()) for row in rows
        ]
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["rows"], summary["flagged"]) == (90, 9)
    assert summary["noise_rate"] == pytest.approx(0.1, abs=0.02)
    low, high = summary["noise_range"]
    assert low <= summary["noise_rate"] <= high and low <= 0.1 <= high


def test_a_run_folder_reads_back_whole(data, truth, tiny_server, tmp_path):
    (data / "red/broken.png").write_text("<html>")
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    result = scan(data, out=folder / "run", server=tiny_server)
    copy = shutil.copytree(folder / "run", folder / "copy", ignore=shutil.ignore_patterns(".*"))
    assert score_table(load_run(copy)).equals(result.scores)


def test_an_unreadable_image_fails_alone(data, truth, tiny_server):
    (data / "red/broken.png").write_text("<html>")
    (data / "blue/empty.png").touch()
    result = scan(data, server=tiny_server)

    *scored, first, second = result.scores.to_pylist()
    assert {first["id"], second["id"]} == {"red/broken.png", "blue/empty.png"}
    for row in (first, second):
        assert row["error"]
        assert (row["quality"], row["flagged"], row["suggested"]) == (None, False, "")
    assert {row["id"]: row["suggested"] for row in scored} == truth
    assert (result.summary.scored, result.summary.errors) == (90, 2)


def test_no_readable_image_is_an_error(tiny_server):
    with pytest.raises(InputError, match="no image could be read"):
        scan([b"a", b"b"], ["red", "blue"], server=tiny_server)


def test_nothing_is_embedded_twice(data, truth, tiny_server, tmp_path, monkeypatch):
    monkeypatch.setenv("LABELSIEVE_CACHE", str(tmp_path / "cache"))
    first = scan(data, server=tiny_server)
    again = scan(data, server=tiny_server)
    assert first.summary.embedded == 2 * 90 + first.summary.verified
    assert again.summary.embedded == 0
    assert again.scores.equals(first.scores)

    next((data / "red").iterdir()).rename(data / "blue/moved.png")
    (data / "red/new.png").write_bytes(picture("red", 999))
    assert scan(data, server=tiny_server, verifier="none").summary.embedded == 1


def test_row_order_changes_no_score(tiny_server):
    images, labels, _ = zip(*labelled_pictures(), strict=True)
    forward, backward = (
        scan(images[::step], labels[::step], server=tiny_server).scores.sort_by("row")
        for step in (1, -1)
    )
    expected = forward["quality"].to_pylist()
    assert backward["quality"].to_pylist()[::-1] == pytest.approx(expected, abs=0.01)


def test_repeated_rows_empty_labels_and_splits_keep_their_rows(tmp_path, tiny_server):
    write_class_folders(tmp_path / "train")
    (tmp_path / "test/blue").mkdir(parents=True)
    shutil.copy(tmp_path / "train/red/00001.png", tmp_path / "test/blue/leak.png")
    rows = by_id(scan(tmp_path, server=tiny_server).scores)
    leak, original = rows["test/blue/leak.png"], rows["train/red/00001.png"]
    assert (leak["split"], leak["flagged"], leak["suggested"]) == ("test", True, "red")
    assert leak["duplicate_group"] == original["duplicate_group"] is not None
    assert leak["duplicate_conflict"] and original["duplicate_across_splits"]

    listed = [(name, row["label"]) for name, row in rows.items() if name.startswith("train")]
    lines = ["image,label", *map(",".join, [*listed, listed[0]]), "test/blue/leak.png,"]
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    table = scan(tmp_path / "labels.csv", server=tiny_server).scores
    assert sorted(table["row"].to_pylist()) == list(range(92))
    leak = by_id(table)["test/blue/leak.png"]
    assert (leak["label"], leak["quality"], leak["flagged"], leak["suggested"]) == (
        "",
        None,
        False,
        "red",
    )


def test_a_run_folder_inside_the_data_is_not_scanned(data, truth, tiny_server):
    for _ in range(2):
        summary = scan(data, out=data / "run", server=tiny_server).summary
        assert (summary.rows, len(summary.classes)) == (90, 3)


def test_a_new_scan_keeps_answers_and_names_those_that_no_longer_count(
    data, truth, tiny_server, tmp_path
):
    run, sheet = tmp_path / "run", tmp_path / "answers.csv"
    scan(data, out=run, server=tiny_server)
    sheet.write_text("id,question_label,answer\nred/00001.png,red,no\ngreen/00031.png,green,no\n")
    labelsieve("answer", run, sheet, "--server", tiny_server)
    (data / "red").rename(data / "crimson")
    result = scan(data, out=run, server=tiny_server)
    assert by_id(result.scores)["green/00031.png"]["quality"] == pytest.approx(0)
    assert any("not counted, as their class ('red')" in note for note in result.summary.notes)


def test_a_folder_of_other_files_is_never_written_to(data, truth, tiny_server, tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        scan(data, out=tmp_path, server=tiny_server)
    assert (tmp_path / "summary.json").read_text() == "mine"


def test_out_is_a_place_on_disk_that_others_can_read(
    data, truth, tiny_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    scan(data, out="~/run", server=tiny_server)
    assert len({path.stat().st_mode for path in (tmp_path / "run").glob("[!.]*")}) == 1
    with pytest.raises(InputError, match="is a URL"):
        scan(data, out="memory://bucket/run", server=tiny_server)


def test_against_a_server_a_model_only_asserts(data, truth, tiny_server, tiny_clip):
    assert scan(data, server=tiny_server, model=tiny_clip).summary.models[0] == tiny_clip
    with pytest.raises(PreconditionError, match="not RN50-quickgelu:openai"):
        scan(data, server=tiny_server, model="RN50")
    with pytest.raises(PreconditionError, match="not ViT-B-16-SigLIP2"):
        scan(data, server=tiny_server, verifier="siglip2")


def test_a_server_without_a_verifier_says_so(data, truth, serve, tiny_settings):
    alone = tiny_settings.model_copy(update={"verifier": "none"})
    server = serve(alone, ["clip", "similarity", "screening"])
    assert any("CLIP alone" in note for note in scan(data, server=server).summary.notes)
    with pytest.raises(InputError, match="runs no verifier, not ViT-B-16-SigLIP2"):
        scan(data, server=server, verifier="siglip2")


def test_a_damaged_or_newer_run_is_refused(data, truth, tiny_server, tmp_path):
    run = tmp_path / "run"
    scan(data, out=run, server=tiny_server)
    (run / "embeddings.safetensors").write_bytes(b"junk")
    with pytest.raises(PreconditionError, match="is damaged"):
        load_run(run)
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(PreconditionError, match="upgrade labelsieve"):
        load_run(run)
