"""A run that is copied or moved together with its data uses the data beside it."""

import json
import shutil
from pathlib import Path

import pytest

from labelsieve.artifacts.run import load_run
from labelsieve.client import scan
from labelsieve.client.exporting import export
from labelsieve.errors import PreconditionError
from labelsieve.pipeline.run_images import RunImages
from labelsieve.review.pictures import Pictures
from tests.export.runs import write_run
from tests.support.files import opened, picture, write, write_pictures
from tests.support.pictures import write_class_folders
from tests.support.processes import labelsieve

PATHS = ["cat/1.png", "cat/2.png", "dog/1.png"]


def without_relative_paths(run):
    manifest = json.loads((run / "manifest.json").read_text())
    del manifest["relative_paths"]
    write(run / "manifest.json", json.dumps(manifest))
    return run


@pytest.fixture(params=[lambda run: run, without_relative_paths], ids=["relative", "absolute"])
def scanned(request):
    return lambda *args: request.param(write_run(*args))


def origin_of(run, **options):
    return RunImages(load_run(run), **options).dataset.origin


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
@pytest.mark.parametrize(
    "run, data", [("run", "pets"), ("runs/a", "data/caf\udce9"), ("run", ""), ("run", "pets/a.csv")]
)
def test_the_data_beside_the_run_is_exported(tmp_path, scanned, carry, run, data):
    old, new = tmp_path / "old", tmp_path / "deep/new"
    folder = data.removesuffix("/a.csv")
    write_pictures(old / folder, *PATHS)
    rows = "".join(f"{path},{path[:3]}\n" for path in PATHS)
    write(old / folder / "a.csv", rows)
    scanned(old / run, old / data, {"cat/2.png": "dog"})
    carry(old, new)
    write_pictures(new / folder, "emu/1.png")
    write(new / folder / "a.csv", rows + "emu/1.png,emu\n")

    done = export(new / run, tmp_path / "fixed", form="folders")
    assert opened(done.path).labels == ["cat", "dog", "dog", "emu"]
    assert "beside the run" in done.notes[0]


def test_a_run_that_moves_alone_keeps_its_data_and_takes_no_namesake(tmp_path, pets, scanned):
    run = shutil.move(scanned(tmp_path / "run", pets), tmp_path / "away/run")
    for path in PATHS:
        write(tmp_path / "away/pets" / path, picture(f"another {path}"))
    assert origin_of(run).data == str(pets)
    shutil.rmtree(tmp_path / "away/pets")
    export(run, tmp_path / "away/pets")
    assert origin_of(run).data == str(pets)


def test_the_data_beside_the_run_must_be_within_the_roots(tmp_path, scanned):
    old, new = tmp_path / "old", tmp_path / "new"
    scanned(old / "run", write_pictures(old / "pets", *PATHS))
    shutil.copytree(old, new)
    for root in (old, new):
        assert origin_of(new / "run", roots=[str(root)]).data == str(root / "pets")
    with pytest.raises(PreconditionError, match="data roots"):
        origin_of(new / "run", roots=[str(new / "run")])


def test_a_scan_records_where_its_label_file_and_its_images_are(tmp_path, tiny_server):
    old, new = tmp_path / "old", tmp_path / "new"
    write_class_folders(old / "photos", 4)
    rows = opened(old / "photos")
    table = write(old / "a.csv", "\n".join(map(",".join, zip(rows.ids, rows.labels, strict=True))))
    scan(table, images=old / "photos", out=old / "run", server=tiny_server)
    old.rename(new)
    assert load_run(new / "run").relative_paths == {"data": "../a.csv", "images": "../photos"}
    origin = origin_of(new / "run")
    assert (origin.data, origin.images) == (str(new / "a.csv"), str(new / "photos"))


def test_a_run_of_the_first_release_has_its_pictures_in_review_and_in_the_report(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "released/v1", tmp_path / "elsewhere")
    run = load_run(folder / "run")
    assert run.origin.data == "/srv/colours/photos"
    assert Pictures(run).get(int(run.evidence.keys[0])).startswith(b"\xff\xd8")
    sheet = write(folder / "a.csv", "id,question_label,answer\nred/00001.png,blue,yes\n")
    (folder / "run/report.html").unlink()
    labelsieve("answer", folder / "run", sheet)
    assert "data:image/jpeg" in (folder / "run/report.html").read_text()
