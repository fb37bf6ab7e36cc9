from functools import partial

import pytest

from tests.export.runs import write_run
from tests.support.files import write_pictures


@pytest.fixture
def pets(tmp_path):
    return write_pictures(tmp_path / "pets", "cat/1.png", "cat/2.png", "dog/1.png")


@pytest.fixture
def scanned(tmp_path):
    return partial(write_run, tmp_path / "run")
