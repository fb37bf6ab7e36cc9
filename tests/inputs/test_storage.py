import errno
import uuid

import fsspec
import pytest

from labelsieve.datasets.storage import Storage
from labelsieve.errors import InputError, OutageError
from tests.support.files import (
    images_of,
    opened,
    picture,
    rows_of,
    write,
    write_hugging_face_parquet,
    write_pictures,
)


@pytest.fixture
def bucket(tmp_path):
    """An object store in this process's memory."""
    write_pictures(tmp_path, "pets/cat/a [1].png", "pets/dog/b.png")
    write(tmp_path / "pets/labels.csv", "id,label\ncat/a [1],x\ndog\\b.png,y\ngone.png,y\n")
    write_hugging_face_parquet(tmp_path / "a.parquet", [(b"1", "a"), (b"2", "b")], [0, 0], ["x"])
    url, store = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory")
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        store.pipe_file(f"{url}/{path.relative_to(tmp_path)}", path.read_bytes())
    yield url
    store.rm(url, recursive=True)


def test_every_layout_streams_from_an_object_store(bucket, tmp_path):
    pictures = [picture("pets/cat/a [1].png"), picture("pets/dog/b.png")]
    folders = opened(f"{bucket}/pets/")
    assert rows_of(folders) == [("cat/a [1].png", "cat"), ("dog/b.png", "dog")]
    assert images_of(folders) == pictures
    table = opened(f"{bucket}/pets/labels.csv")
    assert images_of(table)[:2] == pictures
    assert table.missing() == [2]
    assert images_of(opened(f"{bucket}/a.parquet")) == [b"1", b"2"]
    urls = write(tmp_path / "urls.csv", f"{bucket}/pets/dog/b.png,y\n")
    assert images_of(opened(urls)) == pictures[1:]
    ids = write(tmp_path / "ids.csv", "id,label\nb,y\n")
    assert images_of(opened(ids, images=f"{bucket}/pets/dog")) == pictures[1:]


def test_a_standing_process_sees_what_is_added_to_an_object_store(bucket, monkeypatch):
    def info(self, path, **options):
        """As in s3fs, which answers from the listing of the parent if it has kept one."""
        parent = self._parent(path)
        listing = self.dircache[parent] = self.dircache.get(parent) or self.ls(parent)
        for entry in listing:
            if entry["name"] == self._strip_protocol(path):
                return entry
        raise FileNotFoundError(path)

    store = fsspec.filesystem("memory")
    monkeypatch.setattr(type(store), "info", info)
    assert opened(f"{bucket}/pets/cat").ids == ["a [1].png"]
    store.pipe_file(f"{bucket}/pets/emu/c.png", picture("c"))
    assert opened(f"{bucket}/pets/emu").ids == ["c.png"]
    monkeypatch.undo()


def test_an_object_store_that_fails_gives_one_line(bucket, monkeypatch):
    def refuse(*args, **options):
        raise RuntimeError("no credentials")

    monkeypatch.setattr(type(fsspec.filesystem("memory")), "ls", refuse)
    with pytest.raises(InputError, match=r"cannot read memory://.*no credentials"):
        opened(f"{bucket}/pets")


@pytest.mark.parametrize("cause", [TimeoutError(), OSError(errno.EBUSY, "Slow down")])
@pytest.mark.parametrize("call", ["ls", "cat_file"])
def test_an_outage_is_never_taken_for_a_bad_folder_or_image(bucket, monkeypatch, call, cause):
    store = type(fsspec.filesystem("memory"))
    working = getattr(store, call)

    def failing(self, path, *args, **options):
        if "/dog" in path:
            raise RuntimeError("could not connect") from cause
        return working(self, path, *args, **options)

    monkeypatch.setattr(store, call, failing)
    with pytest.raises(OutageError, match=r"cannot read memory://.*/dog.*could not connect"):
        images_of(opened(f"{bucket}/pets/"))


def test_an_empty_object_is_an_empty_file_though_s3_refuses_its_range(bucket, monkeypatch):
    def refuse(*args, **options):
        raise OSError(errno.EINVAL, "The requested range is not satisfiable")

    (store := fsspec.filesystem("memory")).pipe_file(f"{bucket}/empty.png", b"")
    monkeypatch.setattr(type(store), "cat_file", refuse)
    assert Storage().read_image(f"{bucket}/empty.png") == b""
    with pytest.raises(InputError, match="not satisfiable"):
        Storage().read_image(f"{bucket}/pets/dog/b.png")


def test_a_missing_driver_is_named(monkeypatch):
    def absent(scheme, **options):
        raise ImportError(scheme)

    monkeypatch.setattr(fsspec, "filesystem", absent)
    with pytest.raises(InputError, match="pip install s3fs"):
        opened("s3://bucket/photos")


@pytest.mark.parametrize("url", ["https://shop.invalid/a.csv", "zip://a::memory://b"])
def test_other_urls_are_refused(url):
    with pytest.raises(InputError, match="download the data first"):
        opened(url)


def test_roots_confine_paths_and_links(tmp_path):
    write_pictures(tmp_path, "data/cat/a.png", "data-private/b.png")
    data, private = tmp_path / "data", tmp_path / "data-private"
    (data / "cat/link.png").symlink_to(private / "b.png")
    (data / "dog").symlink_to(private)
    roots = [str(data)]
    cells = ["cat/a.png", "cat/link.png", "dog/b.png", "../data-private/b.png", "dog/B"]
    cells += [f"{private}/b.png", f"file://{private}/b.png", f"{private}/gone.png"]
    labels = write(data / "labels.csv", "".join(f"{cell},x\n" for cell in cells))
    inside, *outside = images_of(opened(labels, roots=roots))
    assert inside == picture("data/cat/a.png")
    assert all("outside this server's data roots" in str(error) for error in outside)
    labels = labels.rename(data / "labels.old")
    folders = opened(data, roots=roots)
    assert [isinstance(image, bytes) for image in images_of(folders)] == [True, False]
    assert "Left out the folder 'dog'" in folders.notes[0]
    for path, options in [(private, {}), (data / "dog", {}), (labels, {"images": private})]:
        with pytest.raises(InputError, match="data roots"):
            opened(path, roots=roots, **options)
    with pytest.raises(InputError, match="data roots"):
        opened(data, roots=[])


def test_roots_confine_urls(bucket):
    roots = [f"{bucket}/pets"]
    assert len(opened(f"{bucket}/pets", roots=roots)) == 2
    with pytest.raises(InputError, match="data roots"):
        opened(f"{bucket}/pets/../a.parquet", roots=roots)
