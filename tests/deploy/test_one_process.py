"""A second install: the one-gpu overlay on one node, with the offline image and no hub."""

from contextlib import closing

import pytest

from tests.deploy.cluster import control_plane, site
from tests.deploy.image import Image
from tests.deploy.install import Install
from tests.deploy.jobs import next_pod, status_when, submit
from tests.deploy.node import Node
from tests.support.pictures import write_class_folders


@pytest.fixture(scope="module")
def stopped(hub, site_settings, tmp_path_factory):
    """The install, of which only the credentials Job has run."""
    new = tmp_path_factory.mktemp
    models = {name: site_settings[f"LABELSIEVE_{name}"] for name in ("MODEL", "VERIFIER")}
    image = Image(new("image"), "offline", HF_ENDPOINT=hub, **models)
    components = ("workbench", "offline", "one-node")
    with control_plane(new("cluster")) as cluster:
        cluster.apply("-k", site(new("site"), "one-gpu", *components, settings=site_settings))
        with closing(Node(cluster, new("node"), image)) as node:
            yield Install(node)


@pytest.fixture(scope="module")
def first_start(stopped):
    """The exit status and the log of the Pod that asked for a GPU, on a node that gives it none."""
    (door,) = stopped.pods["quality"]
    return door.start().process.wait(300), door.log.read_text()


@pytest.fixture(scope="module")
def offline(stopped, first_start):
    """The install, running on the CPU instead."""
    stopped.pods["quality"][0].env["LABELSIEVE_DEVICE"] = "cpu"
    write_class_folders(stopped.data / "colours", 10)
    return stopped.start()


def test_a_pod_without_its_gpu_fails_and_says_why(first_start):
    status, log = first_start
    assert status != 0
    assert "GPU" in log.splitlines()[-1]


def test_a_scan_and_both_kinds_of_job_need_no_download(offline):
    workbench, run = offline.workbench, "/data/datasets/run"
    workbench.exec("labelsieve", "scan", "colours", "--out", run)
    workbench.exec("labelsieve", "tune", "srr", run, "--out", "standing")
    submit(offline.cluster, "submitted", data={"volume": "datasets", "path": "run"})
    pod = next_pod(offline, "submitted").start()
    assert pod.finish() == 0, pod.log.read_text()
    assert status_when(offline.cluster, "submitted", "Complete")["rows"] == 30
    models = offline.node.claim("store") / "models"
    assert {"standing", "submitted"} <= {model.name for model in models.iterdir()}
    assert not (offline.node.claim("models") / "huggingface").exists()


def test_the_next_pod_finds_the_models_prepared(offline):
    def prepared():
        cards = offline.node.claim("models").glob("labelsieve/models/*/*.json")
        return {card: card.stat().st_mtime_ns for card in cards}

    (old,), before = offline.pods["quality"], prepared()
    assert before
    old.process.terminate()
    assert old.finish() == 0
    (manifest,) = offline.node.pending("app.kubernetes.io/component=quality")
    offline.pods["quality"] = [new := offline.node.take(manifest)]
    offline.node.publish_names()
    new.env["LABELSIEVE_DEVICE"] = "cpu"
    new.start().wait_ready()
    assert prepared() == before
    assert not [*new.mounts["/tmp"].source.rglob("*.onnx")]
