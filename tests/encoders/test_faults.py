"""Faults of a model service that runs as a real process."""

import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from labelsieve.errors import UnavailableError
from labelsieve.remote.models import RemoteClip
from labelsieve.rpc.connection import Connection
from labelsieve.settings import Settings
from labelsieve.v1 import clip_pb2_grpc, embedding_pb2
from tests.encoders.samples import files
from tests.support import processes
from tests.support.processes import free_port, wait_for

IMAGES = files(8)
HERE = Path(__file__).parent


class Faulty:
    """A CLIP service with two workers, whose encoder fails as `set` says."""

    def __init__(self, folder, model, patience):
        self.switch, port, self.metrics_port = folder / "fault", free_port(), free_port()
        self.set("")
        env = {"LABELSIEVE_ENGINE": "onnx", "LABELSIEVE_DEVICE": "cpu", "LOKY_MAX_CPU_COUNT": 2}
        ports = ["--port", str(port), "--metrics-port", str(self.metrics_port)]
        program = [sys.executable, HERE / "faulty.py", self.switch, str(patience)]
        self.process = subprocess.Popen(
            [*program, "serve", "clip", "--model", model, *ports],
            env=processes.environment(env),
            stderr=subprocess.DEVNULL,
        )
        self.connection = Connection(f"127.0.0.1:{port}", Settings(retry_seconds=0), patient=True)
        self.clip = RemoteClip(self.connection)
        self.stub = clip_pb2_grpc.ClipScoringStub(self.connection.channel)

    def set(self, fault):
        self.switch.with_suffix(".new").write_text(fault)
        self.switch.with_suffix(".new").replace(self.switch)

    def green(self, name=""):
        health = health_pb2_grpc.HealthStub(self.connection.channel)
        request = health_pb2.HealthCheckRequest(service=name)
        answer = health.Check(request, timeout=120, wait_for_ready=True)
        return answer.status == answer.SERVING

    def metric(self, name):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/metrics") as page:
            return float(re.search(rf"^{name}\S* (\S+)", page.read().decode(), re.M)[1])

    def send(self, images):
        return self.stub.EmbedImages.future(embedding_pb2.EmbedImagesRequest(images=images))


@pytest.fixture
def start(tmp_path, tiny_clip):
    started = []

    def start(patience=300):
        started.append(server := Faulty(tmp_path, tiny_clip, patience))
        wait_for(lambda: server.green("readiness"), "the server to be ready")
        return server

    yield start
    for server in started:
        server.connection.close()
        server.process.kill()
        server.process.wait()


def test_health_turns_red_when_a_worker_hangs_or_dies(start):
    server = start(patience=2)
    server.set("hang")
    with pytest.raises(UnavailableError, match="has stopped"):
        server.clip.embed_images(IMAGES)
    wait_for(lambda: not server.green(), "red health")
    server.set("")
    wait_for(server.green, "the worker to come back")
    assert server.clip.embed_images(IMAGES)[1] == [""] * 8

    server.set("die")
    with pytest.raises(UnavailableError, match="has stopped"):
        server.clip.embed_images(IMAGES)
    server.set("")
    wait_for(lambda: not server.green() and not server.green("readiness"), "red health")


def test_a_batch_without_memory_is_split_and_retried(start):
    server = start()
    expected = [server.clip.embed_images(IMAGES, views=views)[0] for views in (0, 7)]
    server.set("little memory")
    for views, embeddings in zip((0, 7), expected, strict=True):
        split, _ = server.clip.embed_images(IMAGES, views=views)
        np.testing.assert_allclose(split, embeddings, atol=1e-3)
    server.set("no memory")
    assert server.send(IMAGES).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert server.green()


def test_overload_is_shed_in_flat_memory_and_abandoned_work_is_dropped(start):
    server = start()
    load = [image + bytes(8000) for image in IMAGES] * 32  # The queue holds two such calls.
    server.set("hang")
    held = []
    for depth in (200, 400):
        held.append(server.send(load))
        wait_for(lambda at=depth: server.metric("labelsieve_queue_depth") > at, "a longer queue")
    resident = []
    for _ in range(10):
        refused = [server.send(load) for _ in range(20)]
        assert {call.code() for call in refused} == {grpc.StatusCode.RESOURCE_EXHAUSTED}
        assert ("labelsieve-reason", "OVERLOADED") in refused[0].trailing_metadata()
        resident.append(server.metric("process_resident_memory_bytes"))
    assert resident[-1] - resident[1] < 150e6  # Of the 600 MB that were sent meanwhile.
    assert server.green()

    for call in held:
        call.cancel()
    wait_for(lambda: server.metric("labelsieve_queue_depth") == 0, "the queue to be dropped")
    server.set("")
    time.sleep(0.3)
    assert server.metric("labelsieve_images_total") <= 8

    with ThreadPoolExecutor(10) as pool:  # The Python client backs off, and finishes.
        answers = list(pool.map(server.clip.embed_images, [load] * 10))
    assert [errors for _, errors in answers] == [[""] * 256] * 10
