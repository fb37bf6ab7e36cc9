"""Downloads, from a local server that answers as the hub does."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download

from labelsieve.encoders.hub import fetch
from labelsieve.encoders.loading import load_model
from labelsieve.errors import InputError
from tests.support import models

REPOSITORY = "someone/model"
WEIGHTS = SAFE, PICKLED = "model.safetensors", "pytorch_model.bin"


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        hub.requests.append(name)
        faults, body = hub.faults.get((self.command, name)), hub.files.get(name)
        status = faults.pop() if faults else 404 if body is None else 200
        if not status:
            return  # The connection drops.
        body = body if status == 200 else b""
        self.send_response(status)
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_GET = do_HEAD = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves `files`, after the statuses in `faults[method, file]`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests = {SAFE: b"safe", PICKLED: b"pickled"}, {}, []
        endpoint, sleep = f"http://127.0.0.1:{server.server_port}", time.sleep
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", lambda seconds: sleep(seconds / 1000))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize("status", [429, 500, 503, 520])
def test_a_passing_fault_is_retried(hub, method, status):
    hub.faults[method, SAFE] = [status] * 3
    assert fetch(REPOSITORY, WEIGHTS).read_bytes() == b"safe"
    assert PICKLED not in hub.requests


@pytest.mark.parametrize("status", [429, 503, 403, 0])
def test_no_fault_chooses_other_weights_even_cached_ones(hub, status):
    hf_hub_download(REPOSITORY, PICKLED)
    hub.faults["HEAD", SAFE] = [status] * 99
    with pytest.raises(InputError, match=f"cannot download {SAFE} .*{status or ''}"):
        fetch(REPOSITORY, WEIGHTS)
    hub.faults.clear()
    assert fetch(REPOSITORY, WEIGHTS).read_bytes() == b"safe"


def test_a_repository_without_safetensors_is_asked_only_once(hub):
    del hub.files[SAFE]
    assert fetch(REPOSITORY, WEIGHTS).read_bytes() == b"pickled"
    hub.requests.clear()
    assert fetch(REPOSITORY, WEIGHTS).read_bytes() == b"pickled"
    assert not hub.requests


def test_offline_whatever_is_cached_is_used(hub, monkeypatch):
    hf_hub_download(REPOSITORY, PICKLED)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch(REPOSITORY, WEIGHTS).read_bytes() == b"pickled"
    with pytest.raises(InputError, match="cannot download"):
        fetch("someone/else", WEIGHTS)


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (models.tiny_dino, "DinoTowers"),
        (models.tiny_blip, "BlipTowers"),
        (models.tiny_clip, "OpenClipTowers"),
    ],
)
def test_a_repository_is_loaded_by_its_configuration_whatever_its_name(hub, tmp_path, write, kind):
    folder = Path(write(tmp_path / "model"))
    hub.files = {"vocab.txt": b"[PAD]", "config.json": b'{"model_type": "clip"}'}
    hub.files |= {file.name: file.read_bytes() for file in folder.iterdir()}
    hub.faults = {("HEAD", name): [429] * 2 for name in hub.files}
    towers = load_model(REPOSITORY)
    assert type(towers).__name__ == kind
    hub.requests.clear()
    assert load_model(REPOSITORY).id == towers.id
    assert not hub.requests
