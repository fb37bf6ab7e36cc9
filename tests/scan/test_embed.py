"""`embed`, and a scan from what it has stored."""

import json
import os
import shutil
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile
from hypothesis import given
from hypothesis import strategies as st

from labelsieve.artifacts.embeddings import Shelf
from labelsieve.artifacts.folder import Folder
from labelsieve.client import embed, scan
from labelsieve.client.exporting import export
from labelsieve.client.scan_job import ScanStep
from labelsieve.datasets.shards import Shard
from labelsieve.datasets.storage import Storage
from labelsieve.domain.scan_job import ScanSpec
from labelsieve.errors import (
    AlreadyExistsError,
    InputError,
    LabelsieveError,
    PreconditionError,
    UnavailableError,
)
from labelsieve.pipeline.stored import gather
from labelsieve.remote.models import RemoteModel
from labelsieve.settings import load_settings
from tests.export.layouts import pack
from tests.support.boxes import BOX_WRITERS, coloured_scenes
from tests.support.files import write, write_hugging_face_parquet
from tests.support.pictures import COLOURS, labelled_pictures, picture, write_class_folders
from tests.support.processes import labelsieve
from tests.support.scores import assert_same_scores

# Large enough that none fits in the first or last bytes of a file, which every reader fetches, or
# in a Parquet file's statistics.
ROWS = [(image + bytes(4200), label) for image, label, _ in labelled_pictures(12)]
ROWS += [(b"<html>" * 50_000, "red")]


@pytest.fixture(autouse=True)
def served(tiny_server, tmp_path, monkeypatch):
    monkeypatch.setenv("LABELSIEVE_SERVER", tiny_server)
    monkeypatch.setenv("LABELSIEVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("labelsieve.report.preview.SHOWN", 0)


@pytest.fixture
def data(tmp_path):
    write_class_folders(tmp_path / "data", 12)
    return tmp_path / "data"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def reads(monkeypatch):
    """The names of the image files that have been read."""
    names, read = [], Storage.read_image
    monkeypatch.setattr(Storage, "read_image", lambda s, at: names.append(at) or read(s, at))
    return names


@pytest.fixture
def bucket(monkeypatch):
    """An object store in memory that reads ahead as s3fs does, and tells which images it sent."""
    url, fs, sent = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory"), []

    def cat_file(self, path, start=None, end=None, cat=MemoryFileSystem.cat_file):
        sent.append(content := cat(self, path, start, end))
        return content

    class File(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            return self.fs.cat_file(self.path, start, end)

    def opened(self, path, mode="rb", plain=MemoryFileSystem._open, **options):
        return (File if mode == "rb" else plain)(self, path, mode, **options)

    def images_sent():
        found = {row for row, (image, _) in enumerate(ROWS) if any(image in one for one in sent)}
        sent.clear()
        return found

    monkeypatch.setattr(type(fs), "cat_file", cat_file)
    monkeypatch.setattr(type(fs), "_open", opened)
    yield url, images_sent
    fs.rm(url, recursive=True)


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def as_table(folder):
    for row, (image, _) in enumerate(ROWS):
        write(folder / f"{row % 4}/{row}.png", image)
    lines = [f"{row % 4}/{row}.png,{label}\n" for row, (_, label) in enumerate(ROWS)]
    return write(folder / "labels.csv", "".join(["image,label\n", *lines, "gone.png,red\n"])).name


def as_tars(folder):
    for number in range(4):
        members = {}
        for row, (image, label) in list(enumerate(ROWS))[number::4]:
            members[f"{row}.png"] = image
            if number < 3:
                members[f"{row}.json"] = json.dumps({"label": label}).encode()
        pack(folder / f"{number}.tar", members)
    return ""


def as_parquet(folder):
    images = [(image, f"{row}.png") for row, (image, _) in enumerate(ROWS)]
    labels, names = [list(COLOURS).index(label) for _, label in ROWS], list(COLOURS)
    options = {"row_group_size": 5, "compression": "none"}
    return write_hugging_face_parquet(folder / "a.parquet", images, labels, names, **options).name


@pytest.mark.parametrize("layout", [as_table, as_tars, as_parquet])
def test_each_image_of_a_bucket_is_fetched_by_one_shard_and_by_no_scan(layout, bucket, tmp_path):
    url, images_sent = bucket
    name = layout(tmp_path / "set")
    for path in files_in(tmp_path / "set"):
        fsspec.filesystem("memory").pipe_file(
            f"{url}/{path.relative_to(tmp_path)}", path.read_bytes()
        )
    data, fetched = f"{url}/set/{name}", []
    for number in (1, 2, 3):
        assert embed(data, to=f"{url}/store", shard=f"{number}/3").embedded
        fetched += images_sent()
    assert sorted(fetched) == list(range(len(ROWS)))

    result = scan(data, embeddings=f"{url}/store")
    assert (images_sent(), result.summary.embedded) == (set(), 0)
    assert_same_scores(result, scan(data))
    images_sent()
    if layout is not as_tars:
        assert_same_scores(scan(data), result)
        assert images_sent() - {35} == {36}  # A failure is not cached, and 35 is in its row group.


def test_a_scan_job_reads_from_a_bucket_and_writes_its_run_folder_to_one(data, bucket, tmp_path):
    (url, _), fs = bucket, fsspec.filesystem("memory")
    fs.put(str(data), f"{url}/set", recursive=True)
    spec = ScanSpec(id="a", data=f"{url}/set", out=f"{url}/runs/a", embeddings=f"{url}/embedded")
    settings = load_settings(port=0, data_roots=[f"{url}/set"])
    for shard in (Shard(0, 2), Shard(1, 2), None, None):
        (step := ScanStep(spec, shard, settings)).run()
    assert (step.report.rows, step.report.flagged_rows) == (36, scan(data).summary.flagged)
    with pytest.raises(AlreadyExistsError):
        ScanStep(spec.model_copy(update={"id": "b"}), None, settings).run()

    fs.get(spec.out, str(tmp_path / "run"), recursive=True)
    export(tmp_path / "run", tmp_path / "fixed")
    assert len(list((tmp_path / "fixed").rglob("*.png"))) == 36


def test_a_second_run_adds_nothing_whatever_its_shards(data, store, reads):
    write(data / "red/broken.png", "<html>")
    first = embed(data, to=store)
    assert (first.rows, first.embedded, len(reads)) == (37, 36, 37)
    before = files_in(store)
    reads.clear()
    again = [embed(data, to=store, shard=f"{number}/5") for number in range(5)]
    assert [sum(each.rows for each in again), sum(each.embedded for each in again)] == [37, 0]
    assert [error for each in again for error in each.errors.values()] == [*first.errors.values()]
    assert (files_in(store), reads) == (before, [str(data / "red/broken.png")])


def test_a_shard_goes_on_from_where_it_failed(data, store, monkeypatch):
    last = sorted(data.glob("*/*"))[-1].read_bytes()

    def failing(model, images, look=RemoteModel.look_at, **options):
        if last in images:
            raise UnavailableError("gone")
        return look(model, images, **options)

    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(RemoteModel, "look_at", failing)
        embed(data, to=store)
    assert embed(data, to=store).embedded == 4


def test_a_scan_makes_up_for_a_missing_shard_and_for_changes(data, store, reads):
    embed(data, to=store, shard="0/2")
    changed, moved, gone = sorted(data.glob("blue/*"))[:3]
    before = changed.stat()
    changed.write_bytes(picture("red", 999).ljust(before.st_size, b"\0")[: before.st_size])
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed_too = write(data / "blue/new.png", picture("blue", 999))
    moved.rename(data / "red" / moved.name)
    gone.unlink()
    reads.clear()

    said = []
    result = scan(data, embeddings=store, announce=said.append)
    assert {str(changed), str(changed_too)} <= set(reads) and len(set(reads)) == 18 + 3
    assert "lacks 20 of 36 images" in said[1]
    assert_same_scores(result, scan(data))


def test_a_copy_of_the_data_is_read_but_not_embedded(data, store, tmp_path, reads):
    embed(data, to=store)
    copy = shutil.copytree(data, tmp_path / "copy")
    assert scan(copy, embeddings=store).summary.embedded == 0
    assert embed(copy, to=store).embedded == 0
    reads.clear()
    scan(copy, embeddings=store)
    assert not reads


@pytest.mark.parametrize("name", BOX_WRITERS)
def test_an_image_with_boxes_is_read_again_only_if_they_or_it_changed(
    name, store, tmp_path, reads, monkeypatch
):
    monkeypatch.setattr("labelsieve.pipeline.boxes.BOXES_A_DECOY", 1000)
    monkeypatch.setattr("labelsieve.datasets.box_places.read_header", None)
    scenes = coloured_scenes(12)[0]
    scenes[1].boxes.append(("red", 60, 10, 60, 50))
    data = BOX_WRITERS[name](tmp_path / "set", scenes)
    for shard in ("0/5", "1/5", "2/5", "3/5", "4/5"):
        embed(data, to=store, shard=shard)
    before = files_in(store)
    reads.clear()
    assert embed(data, to=store).embedded == 0 and files_in(store) == before
    result = scan(data, embeddings=store)
    assert [Path(read).name for read in reads] == ["0001.png"] * 2  # For its empty box.
    assert_same_scores(result, scan(data))

    scenes[2].boxes[0] = ("red", 12, 12, 48, 48)
    BOX_WRITERS[name](other := tmp_path / "other", scenes)
    for file in other.rglob("*.*"):
        if file.suffix != ".png":
            shutil.copy(file, tmp_path / "set" / file.relative_to(other))
    next((tmp_path / "set").rglob("0003.png")).write_bytes(scenes[3]._replace(image=None).file())
    reads.clear()
    result = scan(data, embeddings=store)
    assert {Path(read).name for read in reads} == {"0001.png", "0002.png", "0003.png"}
    assert_same_scores(result, scan(data))


def test_a_verifier_that_was_left_out_is_run_by_the_scan(data, store, tiny_dino):
    embed(data, to=store, verifier=tiny_dino)
    result = scan(data, embeddings=store)
    assert result.summary.embedded == result.summary.verified > 0
    assert_same_scores(result, scan(data))


def test_engines_and_models_are_kept_apart(data, store, serve, tiny_settings, tiny_siglip):
    def server(**changes):
        settings = tiny_settings.model_copy(update={"verifier": "none"} | changes)
        return {"server": serve(settings, ["clip", "screening"]), "verifier": "none"}

    exact, rough = server(engine="torch"), server(engine="torch-bf16")
    embed(data, to=store, shard="0/2", **rough)
    with pytest.raises(PreconditionError, match=r"lacks 18 of 36 images for .*\(torch bf16\)"):
        scan(data, embeddings=store, **exact)
    other = embed(data, to=store, shard="0/2", **exact)
    assert other.embedded == 18 and "same LABELSIEVE_ENGINE" in other.notes[0]

    embed(data, to=store, shard="1/2", **rough)
    result = scan(data, embeddings=store, **exact)
    assert result.summary.embedded == 0
    assert_same_scores(result, scan(data, **rough))
    with pytest.raises(PreconditionError, match="scan with the --model"):
        scan(data, embeddings=store, **server(model=tiny_siglip, engine="torch"))


def test_a_store_that_is_damaged_or_newer_is_refused_by_name(data, store):
    embed(data, to=store, verifier="none")
    (part,) = store.glob("models/*/*.parquet")
    part.write_bytes(part.read_bytes()[:900] + b"\xff" * 8 + part.read_bytes()[908:])
    with pytest.raises(PreconditionError, match=f"{part.name} cannot be read"):
        scan(data, embeddings=store, verifier="none")
    part.unlink()
    assert embed(data, to=store, verifier="none").embedded == 36
    write(store / "embeddings.json", '{"format": "labelsieve embeddings", "format_version": 99}')
    with pytest.raises(PreconditionError, match="upgrade labelsieve"):
        embed(data, to=store)


def test_bad_options_are_refused(data, store):
    for shard in ("3/2", "0/0", "1", "-1/2", "a/b"):
        with pytest.raises(InputError, match="is not I/N"):
            embed(data, to=store, shard=shard)
    with pytest.raises(InputError, match="holds other files"):
        embed(data, to=data)
    with pytest.raises(InputError, match="holds no embeddings"):
        scan(data, embeddings=store)


def test_a_failure_before_the_first_embedding_leaves_no_store(store, tmp_path, monkeypatch):
    def gone(*args, **options):
        raise UnavailableError("gone")

    as_tars(tmp_path / "set")
    with pytest.raises(InputError, match="does not exist"):
        embed(tmp_path / "none", to=store / "below")
    with pytest.raises(InputError, match="other"):
        embed(tmp_path / "set", to=store, model="other")
    monkeypatch.setattr(RemoteModel, "look_at", gone)
    with pytest.raises(UnavailableError):
        embed(tmp_path / "set", to=store)
    assert not store.exists()


def test_a_file_is_no_place_for_a_store(data, bucket, tmp_path):
    (url, _), file = bucket, write(tmp_path / "file.txt", "mine")
    fsspec.filesystem("memory").pipe_file(f"{url}/file.txt", b"mine")
    for place in (file, file / "store", f"{url}/file.txt"):
        with pytest.raises(InputError, match="is not a folder"):
            embed(data, to=place)
    with pytest.raises(InputError, match=r"file\.txt is not a folder"):
        scan(data, embeddings=file / "store")


@pytest.mark.parametrize(
    ("error", "status"), [(PermissionError, 2), (FileNotFoundError, 2), (TimeoutError, 1)]
)
def test_a_bucket_that_refuses_is_bad_input_unlike_one_that_fails(data, error, status, monkeypatch):
    def refuse(*args, **options):
        raise error("the store's own words")

    monkeypatch.setattr(MemoryFileSystem, "pipe_file", refuse)
    with pytest.raises(LabelsieveError, match=r"cannot write to memory://.*own words") as raised:
        embed(data, to="memory://refusing/store")
    assert raised.value.exit_status == status


def test_no_command_writes_below_a_file(data, tmp_path):
    scan(data, out=(run := tmp_path / "run"))
    file = write(tmp_path / "file.txt", "mine")
    for *command, name in [
        ("scan", data, "--out", "run"),
        ("embed", data, "--to", "store"),
        ("export", run, "--to", "fixed"),
        ("export", run, "--to", "deeper/fixed.csv"),
        ("ask", run, "--out", "questions.csv"),
        ("predict", "model", data, "--out", "deeper/predictions.csv"),
    ]:
        said = labelsieve(*command, file / name, status=2).stderr.splitlines()[-1]
        assert said == f"error: {file} is not a folder: choose another path"


def test_a_store_is_no_run_folder(data, store):
    embed(data, to=store)
    with pytest.raises(InputError, match="holds other files"):
        scan(data, embeddings=store, out=store)


def test_the_commands_with_a_store_inside_the_data(data):
    done = labelsieve("embed", ".", "--to", "store", "--verifier", "none", cwd=data)
    assert "36 rows: 36 embedded, 0 stored already, 0 unreadable" in done.stdout
    command = done.stdout.splitlines()[-1].partition(": labelsieve ")[2].split()
    labelsieve(*command, cwd=data)
    summary = json.loads((data / "RUN/summary.json").read_text())
    assert (summary["rows"], summary["embedded"], summary["flagged"]) == (36, 0, 6)


@given(st.integers(0, 50), st.integers(1, 12), st.sets(st.integers(1, 49)))
def test_the_shards_hold_each_row_once(count, total, cuts):
    starts = [0, *sorted(cut for cut in cuts if cut < count)]
    shards = [Shard(number, total).of(count, starts) for number in range(total)]
    assert [row for shard in shards for row in shard] == list(range(count))
    assert len(starts) < total or {shard.start for shard in shards} <= {*starts, count}


@given(st.lists(st.lists(st.integers(1, 9), min_size=1)), st.lists(st.integers(0, 12)))
def test_a_shelf_gives_every_row_the_value_of_its_key(parts, wanted):
    shelf, keys = Shelf(Folder(f"memory://{uuid.uuid4().hex}")), np.array(wanted, np.uint64)
    for part in parts:
        shelf.add(np.array(part, np.uint64), np.outer(part, [1, 2]).astype(np.float16))
    table, steps = np.zeros((len(keys), 2), np.float16), []
    found = gather(shelf, keys, table, steps.append)
    assert found.tolist() == [any(key in part for part in parts) for key in wanted]
    assert (table == np.outer(keys * found, [1, 2])).all() and sum(steps) == found.sum()
