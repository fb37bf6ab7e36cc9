"""A run that an older label model scored is rescored before it is used."""

import os
import shutil
from pathlib import Path

import pytest

from labelsieve.artifacts.run import load_run
from labelsieve.client.runs import publish, up_to_date
from labelsieve.remote.screening import RemoteScreening
from labelsieve.review.live import LiveReview
from labelsieve.settings import Settings
from labelsieve.stack import connect
from tests.export.runs import content


def review(folder, settings):
    with connect(settings, ["screening"]) as connections:
        session = LiveReview(folder, RemoteScreening(connections.to("screening")), publish)
        first = session.fit.run
        with session.refitting():
            return first


@pytest.mark.parametrize("writable", [True, False])
@pytest.mark.parametrize("use", [up_to_date, review])
def test_it_is_rescored_and_a_read_only_folder_stays_as_it_is(
    use, writable, tmp_path, monkeypatch, caplog
):
    caplog.set_level("INFO", "labelsieve")
    folder = shutil.copytree(Path(__file__).parents[1] / "released/v1", tmp_path / "v1") / "run"
    answers = load_run(folder).evidence.answers
    before, access = content(folder), os.access
    if not writable:  # Permissions alone would not stop root.
        monkeypatch.setattr(os, "access", lambda path, mode: path != folder and access(path, mode))
    run = use(folder, Settings())
    assert caplog.text.count("An earlier version scored this run") == 1
    assert run.findings.posterior.assured.any()
    assert run.evidence.answers == answers
    stored = load_run(folder).findings.overview.noise_range
    assert stored == (run.findings.overview.noise_range if writable else [])
    assert (content(folder) == before) != writable
