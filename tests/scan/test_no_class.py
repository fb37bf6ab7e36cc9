"""An image of no class, from the scan to the export and through the API."""

import io

import pytest
from PIL import Image

from labelsieve.client import Client, scan
from tests.review.runs import read_rows, write_rows
from tests.support.pictures import picture, write_class_folders
from tests.support.processes import labelsieve

Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")
BLACK = file.getvalue()


@pytest.fixture
def data(tmp_path):
    write_class_folders(tmp_path / "data")
    (tmp_path / "data/red/black.png").write_bytes(BLACK)
    return tmp_path / "data"


def test_it_is_asked_about_its_label_once_and_never_given_another(data, tmp_path, tiny_server):
    run, sheet, name = tmp_path / "run", tmp_path / "q.csv", "red/black.png"

    def asked():
        labelsieve("ask", run, "--out", sheet, "--server", tiny_server)
        return [row["question_label"] for row in read_rows(sheet) if row["id"] == name]

    def exported():
        labelsieve("export", run, "--to", tmp_path / "out", "--min-confidence", 0, "--overwrite")
        changes = read_rows(tmp_path / "out/changes.csv")
        return [(row["new_label"], row["by"]) for row in changes if row["id"] == name]

    scores = scan(data, out=run, server=tiny_server).scores.to_pylist()
    (row,) = [row for row in scores if row["id"] == name]
    assert (row["suggested"], row["confidence"]) == ("", None)
    assert row["outlier"] and row["flagged"]
    assert "no class fits" in (run / "report.html").read_text(encoding="utf-8")
    assert (asked(), exported()) == (["red"], [])

    write_rows(tmp_path / "a.csv", [{"id": name, "question_label": "red", "answer": "no"}])
    said = labelsieve("answer", run, tmp_path / "a.csv", "--server", tiny_server).stdout
    assert "of the labels as scanned are wrong. The true share is likely" in said
    assert (asked(), exported()) == ([], [("", "person")])


def test_the_api_gives_it_no_suggestion(data, tiny_server):
    with Client(tiny_server) as client:
        audit = client.audit(data, save_profile="with-black")
        found = [score for score in audit.scores if score.id == "red/black.png"]
        found += client.score_labels([BLACK], ["red"], profile="with-black")
        with pytest.warns(UserWarning, match="class names alone"):
            found += client.score_labels([BLACK], [""], classes=["red", "blue"])
            (coded,) = client.score_labels([picture("red", 1)], ["1"], classes=["1", "2"])
    assert [(s.outlier, s.suggested, s.confidence) for s in found] == [(True, "", None)] * 3
    assert coded.suggested and not coded.outlier
