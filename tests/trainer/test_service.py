"""The Trainer service: its queue, its refusals, and its life beside other services."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from prometheus_client import REGISTRY

from labelsieve import errors
from labelsieve.domain.job import JobState
from labelsieve.limits import LIMITS
from labelsieve.stack import assemble
from labelsieve.trainer.jobs import queue
from labelsieve.v1 import trainer_pb2, trainer_pb2_grpc
from tests.support.processes import free_port, wait_for

ENDLESS = {"epochs": 10_000, "recipe": "paper"}


def tuning(trainer, job):
    """Wait until a job is past its first steps."""

    def reached():
        now = trainer.get(job.id)
        assert not now.finished, now.error_message
        return now.stage == "Tuning the prompts" and now.steps_done > 2

    wait_for(reached, "the job to be tuning")


def test_a_request_id_makes_one_job_however_often_it_is_sent(trainer, spec):
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(lambda _: trainer.create(spec(), request_id="r"), range(4)))
    assert len({job.id for job in made}) == 1
    done = trainer.watch(made[0].id)
    assert trainer.create(spec(), request_id="r") == done
    with pytest.raises(errors.AlreadyExistsError, match="another spec"):
        trainer.create(spec(seed=1), request_id="r")
    with pytest.raises(errors.AlreadyExistsError, match="store already has"):
        trainer.create(spec())


def test_watching_shows_progress_that_only_rises_and_metrics_follow(trainer, spec):
    def sample(name, **labels):
        return REGISTRY.get_sample_value(f"labelsieve_tuning_{name}", labels)

    kind, seen = {"method": "srr", "recipe": "fast"}, []
    before = sample("steps_total", **kind), sample("jobs_finished_total", state="succeeded", **kind)
    trainer.watch(trainer.create(spec(epochs=60)).id, seen.append)
    progress = [job.progress for job in seen]
    assert progress == sorted(progress) and progress[-1] == 1
    assert any(job.stage == "Tuning the prompts" and job.estimated_noise for job in seen)
    assert sample("steps_total", **kind) == before[0] + 60
    assert sample("jobs_finished_total", state="succeeded", **kind) == before[1] + 1


def test_the_queue_is_bounded_paged_and_cancellable(
    serve, own_settings, trainer_at, spec, monkeypatch
):
    monkeypatch.setitem(LIMITS, "queued_jobs", 3)
    address = serve(own_settings, ["trainer"])
    trainer = trainer_at(address)
    running = trainer.create(spec(output="q0", **ENDLESS))
    waiting, last = (trainer.create(spec(output=name)) for name in ("q1", "q2"))
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as refusal:
        fields = trainer_pb2.JobSpec(method="srr", data=spec().data, output="q3")
        trainer_pb2_grpc.TrainerStub(channel).CreateJob(trainer_pb2.CreateJobRequest(spec=fields))
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    with pytest.raises(errors.AlreadyExistsError, match="is making q1"):
        trainer.create(spec(output="q1"))
    assert [job.id for job in trainer.jobs(page_size=2)] == [running.id, waiting.id, last.id]

    tuning(trainer, running)
    assert trainer.get(waiting.id).state == JobState.QUEUED
    assert {trainer.cancel(job.id).state for job in (waiting, running)} == {JobState.CANCELLED}
    assert trainer.watch(last.id).state == trainer.cancel(last.id).state == JobState.SUCCEEDED
    for name in ("q0", "q1"):
        with pytest.raises(errors.NotFoundError):
            trainer.read_model(name)
    assert not list(own_settings.jobs.glob("*/checkpoints"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data": "/"}, "outside this server's data roots"),
        ({"eval_data": "/"}, "outside this server's data roots"),
        ({"classes": "/classes.csv"}, "outside this server's data roots"),
        ({"output": "../up"}, "not a valid name"),
        ({"template": "no braces"}, "has no {}"),
        ({"method": "hvl"}, "holds no answers"),
        ({"model": "RN50"}, "not RN50-quickgelu:openai"),
        ({"model": "/some/folder"}, "not .*/folder"),
        ({"verifier": "blip"}, "not hf-hub:Salesforce"),
    ],
)
def test_a_bad_job_is_refused_at_creation(trainer, spec, changes, cause):
    with pytest.raises(errors.InputError, match=cause):
        trainer.create(spec(**changes))
    assert not list(trainer.jobs())


def test_a_failed_job_does_not_show_the_servers_folders(trainer, spec, own_settings, monkeypatch):
    def full(*_):
        raise OSError(f"no space left in {own_settings.store}/models")

    monkeypatch.setattr(queue, "write_tuned", full)
    job = trainer.watch(trainer.create(spec(epochs=1)).id)
    assert job.error_message.endswith("no space left in …/models")
    assert list(trainer.jobs()) == [job]


def test_a_link_does_not_lead_out_of_the_data_roots(
    serve, own_settings, trainer_at, spec, tmp_path
):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/link").symlink_to(spec().data)
    for roots, cause in (([str(tmp_path / "root")], "outside"), ([], "may read no data")):
        trainer = trainer_at(
            serve(own_settings.model_copy(update={"data_roots": roots}), ["trainer"])
        )
        with pytest.raises(errors.InputError, match=cause):
            trainer.create(spec(data=str(tmp_path / "root/link")))


@pytest.mark.parametrize(
    ("method", "message", "code"),
    [
        ("CreateJob", {}, "INVALID_ARGUMENT"),
        ("CreateJob", {"spec": {"method": "sgd", "data": "d", "output": "o"}}, "INVALID_ARGUMENT"),
        (
            "CreateJob",
            {"spec": {"method": "srr", "data": "d", "output": "o", "epochs": -1}},
            "INVALID_ARGUMENT",
        ),
        ("CreateJob", {"spec": {"method": "srr", "data": "\0", "output": "o"}}, "INVALID_ARGUMENT"),
        ("ListJobs", {"page_token": "x"}, "INVALID_ARGUMENT"),
        ("GetJob", {"id": "../x"}, "NOT_FOUND"),
        ("CancelJob", {}, "NOT_FOUND"),
    ],
)
def test_senseless_requests_get_their_own_status(tiny_server, method, message, code):
    with grpc.insecure_channel(tiny_server) as channel, pytest.raises(grpc.RpcError) as refusal:
        request = getattr(trainer_pb2, f"{method}Request")(**message)
        getattr(trainer_pb2_grpc.TrainerStub(channel), method)(request)
    assert refusal.value.code().name == code


def test_a_service_that_is_down_or_restarts_delays_a_job(serve, own_settings, trainer_at, spec):
    port = free_port()
    changes = {"screening_address": f"127.0.0.1:{port}", "retry_seconds": 0.1}
    trainer = trainer_at(serve(own_settings.model_copy(update=changes), ["trainer"]))
    job = trainer.create(spec(recipe="paper", epochs=40))
    for last in (False, True):
        wait_for(lambda: trainer.get(job.id).stage == "Waiting for a service", "the job to wait")
        with assemble(own_settings.model_copy(update={"port": port}), ["screening"]) as (server, _):
            server.listen()
            server.start()
            if last:
                assert trainer.watch(job.id).state == JobState.SUCCEEDED
            else:
                tuning(trainer, job)
            server.stop()


def test_a_second_trainer_leaves_a_running_job_alone_and_keeps_the_history(
    trainer, serve, own_settings, trainer_at, spec
):
    done = trainer.watch(trainer.create(spec()).id)
    trainer.create(spec(output="held", **ENDLESS))
    (own_settings.jobs / "damaged").mkdir()
    (own_settings.jobs / "damaged/job.json").write_text("{")
    assert list(trainer_at(serve(own_settings, ["trainer"])).jobs()) == [done]


def test_the_servicer_and_the_tuning_client_import_no_torch():
    modules = "labelsieve.trainer.jobs.pod, labelsieve.tuning"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
