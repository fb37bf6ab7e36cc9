"""Bundles, in which profiles and tuned models are stored."""

import fsspec
import numpy as np
import pytest

from labelsieve.artifacts.bundle import WEIGHTS, Header, read_bundle, write_bundle
from labelsieve.errors import AlreadyExistsError, PreconditionError


class Sample(Header):
    format: str = "sample"
    format_version: int = 1


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_bundle_is_written_once_and_its_damage_is_noticed(tmp_path, scheme):
    url = f"{scheme}{tmp_path}/shelf/name"
    write_bundle(url, Sample(), {"a": np.arange(3)})
    with pytest.raises(AlreadyExistsError):
        write_bundle(url, Sample(), {"a": np.arange(4)})
    assert read_bundle(url, Sample)[1]["a"].tolist() == [0, 1, 2]
    with fsspec.open(f"{url}/{WEIGHTS}", "wb") as file:
        file.write(b"junk")
    with pytest.raises(PreconditionError, match="damaged"):
        read_bundle(url, Sample)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/notes.txt").write_text("mine")
    with pytest.raises(AlreadyExistsError):
        write_bundle(str(tmp_path / "model"), Sample(), {})
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "notes.txt"]
