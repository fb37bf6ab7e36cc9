"""The install's own credentials, on the Deployments' own processes."""

import subprocess
from contextlib import closing

import grpc
import pytest
from cryptography import x509

from labelsieve.errors import InputError, UnauthenticatedError, UnavailableError
from labelsieve.rpc import security
from labelsieve.rpc.connection import Connection
from labelsieve.settings import Settings
from labelsieve.trainer.controller.credentials import SECRET, new_secret
from labelsieve.v1 import (
    clip_pb2_grpc,
    common_pb2,
    quality_pb2,
    quality_pb2_grpc,
    screening_pb2_grpc,
    similarity_pb2_grpc,
)
from tests.deploy.cluster import program
from tests.support.pictures import picture
from tests.support.processes import labelsieve, wait_for

STUBS = {
    "clip": clip_pb2_grpc.ClipScoringStub,
    "similarity": similarity_pb2_grpc.SimilarityStub,
    "screening": screening_pb2_grpc.ScreeningStub,
    "quality": quality_pb2_grpc.LabelQualityStub,
}


def info(pod, service, settings):
    with closing(Connection(f"{pod.host}:{pod.port('grpc')}", settings)) as connection:
        return connection.call(STUBS[service](connection.channel).Info, common_pb2.InfoRequest())


@pytest.mark.parametrize("service", STUBS)
def test_each_service_wants_the_token_directly_and_through_the_front_door(install, service):
    for pod in (install.pods[service][0], install.pods["quality"][0]):
        assert info(pod, service, install.settings()).version
        for token in (None, "another"):
            with pytest.raises(UnauthenticatedError, match="LABELSIEVE_TOKEN"):
                info(pod, service, install.settings(token=token))


def test_plain_text_and_another_install_s_authority_are_refused(install, tmp_path):
    (other := tmp_path / "ca.crt").write_text(new_secret("labelsieve")["stringData"]["ca.crt"])
    for authority in (None, other):
        with pytest.raises(UnavailableError, match="LABELSIEVE_TLS_CA"):
            info(install.pods["clip"][0], "clip", install.settings(tls_ca=authority))


def test_the_certificate_names_every_service_and_a_port_forward(install):
    certificate = x509.load_pem_x509_certificate(
        (install.pods["clip"][0].mounts["/credentials"].source / "tls.crt").read_bytes()
    )
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    services = [service["metadata"]["name"] for service in install.cluster.list("services")]
    wanted = {"localhost", "127.0.0.1", *(f"{name}.labelsieve.svc" for name in services)}
    assert wanted <= {str(name.value) for name in names}


def test_another_language_s_client_gets_in_by_reflection(install):
    client, door = install.client(), install.pods["quality"][0]
    done = subprocess.run(
        [
            program("grpcurl"),
            *("-cacert", client["tls_ca"], "-authority", "localhost"),
            *("-H", f"authorization: Bearer {client['token']}"),
            f"{door.host}:{door.port('grpc')}",
            "labelsieve.v1.ClipScoring/Info",
        ],
        env={},
        capture_output=True,
        text=True,
    )
    assert '"device": "cpu"' in done.stdout, done.stderr


def test_credentials_are_made_once_and_for_this_install_alone(install):
    before = install.cluster.get("secret", SECRET)["data"]
    install.credentials_job.exec("labelsieve", "credentials")
    assert install.cluster.get("secret", SECRET)["data"] == before
    one, other = (new_secret("labelsieve")["stringData"] for _ in range(2))
    assert all(one[key] != other[key] for key in before)


def test_every_probe_passes_without_credentials(install):
    for pod in install.servers:
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert pod.passes(kind), (pod.name, kind)


def test_the_health_port_serves_nothing_else(install):
    pod = install.pods["clip"][0]
    connection = Connection(f"{pod.host}:{pod.port('health')}", Settings())
    with closing(connection), pytest.raises(grpc.RpcError) as refusal:
        STUBS["clip"](connection.channel).Info(common_pb2.InfoRequest())
    assert refusal.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_a_request_id_crosses_services_and_the_token_is_never_logged(install):
    door, settings = install.pods["quality"][0], install.settings()
    classes = common_pb2.ClassList(classes=[{"label": "red"}, {"label": "blue"}])
    items = [quality_pb2.Item(image=picture("red", 0), label="red")]
    with closing(Connection(f"{door.host}:{door.port('grpc')}", settings)) as connection:
        STUBS["quality"](connection.channel).ScoreLabels(
            quality_pb2.ScoreLabelsRequest(items=items, classes=classes),
            metadata=tuple((dict(connection.metadata()) | {"x-request-id": "order-17"}).items()),
        )

    def traced():
        entries = [entry for pod in install.servers for entry in pod.entries()]
        return {entry["message"] for entry in entries if entry.get("request_id") == "order-17"}

    calls = {"LabelQuality.ScoreLabels", "ClipScoring.EmbedImages", "Screening.Score"}
    wait_for(lambda: traced() >= {f"labelsieve.v1.{call}" for call in calls}, calls, 10)
    token = settings.token.get_secret_value()
    assert not any(token in pod.log.read_text() for pod in install.servers)


def test_a_request_cannot_choose_the_server_s_model(install):
    command = ["labelsieve", "scan", f"{install.demo}/digits", "--out", "/tmp/run"]
    refusal = install.workbench.exec(*command, "--model", "RN50", status=2)
    assert install.workbench.env["LABELSIEVE_MODEL"] in refusal


def test_serve_refuses_a_host_that_is_not_plainly_loopback():
    # This spelling of 127.0.0.1 would stay on this machine even if the refusal were lost.
    done = labelsieve("serve", "screening", "--host", "127.1", "--port", 0, status=2)
    assert "refusing to listen on 127.1 without credentials" in done.stderr


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_listening_on_every_address_takes_both_credentials_or_a_waiver(host, tmp_path):
    for name, text in new_secret("labelsieve")["stringData"].items():
        (tmp_path / name).write_text(text)
    tls = {"tls_cert": tmp_path / "tls.crt", "tls_key": tmp_path / "tls.key"}
    for partial in ({}, {"token": "t"}, tls, tls | {"token": " \n"}):
        with pytest.raises(InputError, match=r"refusing to listen|LABELSIEVE_TOKEN"):
            security.server_credentials(Settings(host=host, **partial))
    assert security.server_credentials(Settings(host=host, token="t", **tls))
    assert security.server_credentials(Settings(host=host, allow_insecure=True)) is None


def test_a_token_does_not_leave_the_machine_unencrypted():
    with pytest.raises(InputError, match="refusing to send the token"):
        security.channel_credentials("dns:///labelsieve-clip:50051", Settings(token="t"))
