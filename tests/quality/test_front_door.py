"""LabelQuality, called through the Python client, bare stubs and grpcurl."""

import base64
import functools
import json
import shutil
import subprocess
import threading

import grpc
import pytest
from prometheus_client import REGISTRY, Histogram

from labelsieve import errors
from labelsieve.client import Client, scan
from labelsieve.limits import LIMITS
from labelsieve.rpc.metrics import STAGE_SECONDS
from labelsieve.v1 import common_pb2, quality_pb2_grpc
from labelsieve.v1 import quality_pb2 as pb
from tests.support.pictures import labelled_pictures, picture
from tests.support.processes import wait_for

IMAGES, LABELS, TRUTH = map(list, zip(*labelled_pictures(), strict=True))
COLOURS = common_pb2.ClassList(classes=[{"label": "red"}, {"label": "blue"}])


@pytest.fixture(scope="module")
def client(tiny_server):
    with Client(tiny_server) as client:
        yield client


@pytest.fixture(scope="module")
def stub(tiny_server):
    with grpc.insecure_channel(tiny_server) as channel:
        yield quality_pb2_grpc.LabelQualityStub(channel)


@pytest.fixture(scope="module")
def audit(client):
    return client.audit([*IMAGES, b"junk"], [*LABELS, "red"], save_profile="colours")


def test_an_audit_gives_a_scan_s_scores_in_input_order(audit, tiny_server):
    *scores, junk = audit.scores
    assert [score.suggested for score in scores] == TRUTH
    assert junk.error and junk.quality is None
    assert audit.overview.noise_rate == pytest.approx(0.1, abs=0.02)
    low, high = audit.overview.noise_range
    assert low <= audit.overview.noise_rate <= high
    scanned = scan(IMAGES, LABELS, server=tiny_server).scores.sort_by("row")["quality"]
    assert [score.quality for score in scores] == pytest.approx(scanned.to_pylist(), abs=0.01)


def test_a_profile_scores_new_images_each_on_its_own(audit, client):
    images = [picture("red", 500), b"", picture("blue", 501), picture("green", 502)]
    right, bad, wrong, unlabelled = client.score_labels(
        images, ["red", "red", "red", ""], profile="colours"
    )
    assert (right.flagged, right.segment) == (False, "clean")
    assert bad.error and bad.quality is None
    assert (wrong.flagged, wrong.suggested) == (True, "blue")
    assert (unlabelled.quality, unlabelled.flagged, unlabelled.suggested) == (None, False, "green")
    (alone,) = client.score_labels(images[2:3], ["red"], profile="colours")
    assert alone.quality == pytest.approx(wrong.quality, abs=0.01)


def test_notes_reach_the_caller(client):
    table = {"image": IMAGES, "target": LABELS, "shop": ["a", "b"] * 45}
    assert "column 'target'" in client.audit(table).overview.notes[0]
    with pytest.warns(UserWarning, match="class names alone"):
        client.score_labels(IMAGES[:1], [0], classes={0: "red", 1: None})


def test_a_profile_is_never_replaced(audit, client):
    with pytest.raises(errors.AlreadyExistsError, match="colours"):
        client.audit(IMAGES, LABELS, save_profile="colours")


def test_a_profile_is_refused_by_other_models(audit, serve, tiny_settings):
    alone = tiny_settings.model_copy(update={"verifier": "none"})
    with (
        Client(serve(alone, ["clip", "screening", "quality"])) as client,
        pytest.raises(errors.PreconditionError, match="was made with"),
    ):
        client.score_labels(IMAGES[:1], LABELS[:1], profile="colours")


def test_a_client_without_an_address_runs_its_own_services(audit, tiny_env, monkeypatch):
    for name, value in tiny_env.items():
        monkeypatch.setenv(name, value)
    with Client() as client:
        assert client.info().model.name == tiny_env["LABELSIEVE_MODEL"]
        (score,) = client.score_labels([picture("blue", 7)], ["red"], profile="colours")
    assert score.suggested == "blue"


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({}, "INVALID_ARGUMENT", "profile, tuned_model or classes"),
        ({"classes": COLOURS, "items": [{"label": "mauve"}]}, "INVALID_ARGUMENT", "mauve"),
        ({"classes": {"classes": [{"label": "red"}]}}, "INVALID_ARGUMENT", "class"),
        ({"classes": COLOURS, "items": [{"split": 9}]}, "INVALID_ARGUMENT", "split"),
        (
            {"classes": COLOURS, "items": [{"id": "x" * 10_001}]},
            "INVALID_ARGUMENT",
            "text_characters",
        ),
        ({"classes": COLOURS, "items": [{}] * 4097}, "INVALID_ARGUMENT", "call_items"),
        ({"profile": "../outside"}, "INVALID_ARGUMENT", "not a valid name"),
        ({"profile": "absent"}, "NOT_FOUND", "absent"),
        ({"tuned_model": "absent"}, "NOT_FOUND", "absent"),
    ],
)
def test_a_request_that_makes_no_sense_is_told_why(stub, tiny_settings, fields, code, cause):
    with pytest.raises(grpc.RpcError) as failure:
        stub.ScoreLabels(pb.ScoreLabelsRequest(**fields))
    assert failure.value.code().name == code
    assert cause in failure.value.details()
    assert tiny_settings.store not in failure.value.details()


def test_a_large_call_is_scored_as_its_items_are_alone(stub):
    images = [IMAGES[0], IMAGES[40], b"junk", IMAGES[80]]

    def scores(size):
        items = [
            {"id": str(n), "label": "red", "image": image.ljust(size, b"\0")}
            for n, image in enumerate(images)
        ]
        return stub.ScoreLabels(pb.ScoreLabelsRequest(classes=COLOURS, items=items)).scores

    for large, small in zip(scores(7 << 20), scores(0), strict=True):
        assert (large.id, bool(large.error)) == (small.id, bool(small.error))
        assert large.quality == pytest.approx(small.quality, abs=0.01)


def test_the_models_stop_working_for_a_caller_who_has_gone(stub, tiny_server, monkeypatch):
    entered, gate, embedded = threading.Event(), threading.Event(), []

    def stalling(self, service, stage):
        if stage == "text":
            embedded.append(stage)
            entered.set()
            gate.wait()
        return labels(self, service, stage)

    def cancelled():
        names = {"service": "ClipScoring", "method": "EmbedClasses", "code": "CANCELLED"}
        return REGISTRY.get_sample_value("labelsieve_calls_total", names) or 0

    labels, before = Histogram.labels, cancelled()
    monkeypatch.setattr(STAGE_SECONDS, "labels", functools.partial(stalling, STAGE_SECONDS))
    classes = {"classes": [{"label": f"kind {n}"} for n in range(2000)]}
    call = stub.ScoreLabels.future(pb.ScoreLabelsRequest(classes=classes))
    try:
        assert entered.wait(120)
        call.cancel()
        wait_for(lambda: cancelled() > before, "the inner call to end")
    finally:
        gate.set()
    stub.ScoreLabels(pb.ScoreLabelsRequest(classes={"classes": classes["classes"][:2]}))
    assert len(embedded) <= 3  # The batch under way, and one a model for the second call.


def test_an_empty_audit_is_bad_input(stub):
    with pytest.raises(grpc.RpcError) as failure:
        list(stub.AuditDataset(iter([])))
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_audits_past_the_limit_are_shed(stub):
    release = threading.Event()

    def held_open():
        release.wait()
        yield from ()

    calls = [stub.AuditDataset(held_open()) for _ in range(LIMITS["concurrent_audits"] + 1)]
    try:
        (shed,) = wait_for(lambda: [call for call in calls if call.done()], "a refusal")
        assert shed.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert dict(shed.trailing_metadata())["labelsieve-reason"] == "OVERLOADED"
    finally:
        release.set()
    assert [call.code().name for call in calls].count("INVALID_ARGUMENT") == len(calls) - 1


def test_grpcurl_gets_scores_through_reflection(tiny_server):
    if not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not installed")
    item = {"id": "a", "label": "red", "image": base64.b64encode(IMAGES[1]).decode()}
    request = {"items": [item], "classes": {"classes": [{"label": "red"}, {"label": "blue"}]}}
    command = [
        "grpcurl",
        "-plaintext",
        "-d",
        "@",
        tiny_server,
        "labelsieve.v1.LabelQuality/ScoreLabels",
    ]
    response = json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))
    (score,) = response["scores"]
    assert score["id"] == "a"
    assert 0 <= score["quality"] <= 1
    assert "class names alone" in response["notes"][0]
