"""Large, silent and slow callers, against a service and against a front door before it."""

import itertools
import threading
import time

import grpc
import pytest

from labelsieve import errors
from labelsieve.limits import LIMITS
from labelsieve.rpc import calls
from labelsieve.rpc.passthrough import PassThrough
from labelsieve.v1 import quality_pb2 as pb
from tests.rpc.scripted import Scripted
from tests.support.processes import wait_for

MIB = 1 << 20
SCORE = "/labelsieve.v1.LabelQuality/ScoreLabels"


def sized(kind, mebibytes):
    return kind(items=[{"image": bytes(int(mebibytes * MIB))}])


def reason(call):
    return dict(call.trailing_metadata()).get("labelsieve-reason")


@pytest.fixture(params=["direct", "passed on"])
def front(request, start):
    """Starts a service so that the server with these settings is the first that a call meets."""

    def front(service, **settings):
        if request.param == "passed on":
            service = PassThrough(service.descriptor, start(service)[1])
        return start(service, **settings)[1:]

    return front


@pytest.fixture
def silence():
    """Makes streams that send some messages and then nothing, without ending."""
    over = threading.Event()

    def silence(*first):
        yield from first
        over.wait()

    yield silence
    over.set()


def test_calls_are_admitted_by_bytes_and_small_ones_always(front, monkeypatch):
    monkeypatch.setitem(LIMITS, "concurrent_call_bytes", 5 * MIB)
    service = Scripted()
    service.gate.clear()
    connection, stub = front(service)
    sent = [stub.ScoreLabels.future(sized(pb.ScoreLabelsRequest, 2)) for _ in range(8)]
    try:
        wait_for(lambda: len(service.entered) + sum(c.done() for c in sent) == 8, "every verdict")
        assert [reason(call) for call in sent if call.done()] == ["OVERLOADED"] * 5
        small = stub.ScoreLabels.future(sized(pb.ScoreLabelsRequest, 0.5))
        wait_for(lambda: len(service.entered) == 4, "the small call")
    finally:
        service.gate.set()
    assert small.code() == grpc.StatusCode.OK
    assert connection.call(stub.ScoreLabels, sized(pb.ScoreLabelsRequest, 9)).notes == [""]


def test_a_stated_size_is_shed_before_its_upload(start, silence, monkeypatch):
    monkeypatch.setitem(LIMITS, "concurrent_call_bytes", 5 * MIB)
    method = start(Scripted())[1].channel.stream_unary(SCORE)
    sent = [method.future(silence(), metadata=[(calls.SIZE_KEY, str(6 * MIB))]) for _ in "ab"]
    (shed,) = wait_for(lambda: [call for call in sent if call.done()], "a refusal")
    assert reason(shed) == "OVERLOADED"


def test_memory_that_a_small_request_asks_for_counts(start, monkeypatch):
    class Expanding(Scripted):
        def ScoreLabels(self, request, context):
            calls.reserve(6 * MIB)
            return super().ScoreLabels(request, context)

    monkeypatch.setitem(LIMITS, "concurrent_call_bytes", 5 * MIB)
    service = Expanding()
    service.gate.clear()
    *_, stub = start(service)
    first = stub.ScoreLabels.future(pb.ScoreLabelsRequest())
    wait_for(lambda: service.entered, "the first call")
    shed = reason(stub.ScoreLabels.future(pb.ScoreLabelsRequest(), timeout=60))
    service.gate.set()
    assert (shed, first.code()) == ("OVERLOADED", grpc.StatusCode.OK)


def test_stalled_uploads_are_bounded_and_keep_nobody_out(start, silence, monkeypatch):
    monkeypatch.setattr(calls, "_TURN_SECONDS", 0.5)
    _, connection, stub = start(Scripted(), idle_seconds=600)
    method = connection.channel.stream_unary(SCORE)
    stalled = [method.future(silence()) for _ in range(LIMITS["concurrent_uploads"] + 2)]
    wait_for(lambda: sum(call.done() for call in stalled) == 2, "the refusals")
    assert {reason(call) for call in stalled if call.done()} == {"OVERLOADED"}
    wait_for(lambda: not stub.ScoreLabels.future(pb.ScoreLabelsRequest()).exception(), "a call")
    assert sum(call.done() for call in stalled) == 2


def test_the_oldest_stream_grows_up_to_the_server_s_cap_and_others_give_way(
    start, silence, monkeypatch
):
    monkeypatch.setitem(LIMITS, "concurrent_audit_bytes", 3 * MIB)
    _, connection, stub = start(Scripted(), audit_bytes="9MiB")
    part = sized(pb.AuditDatasetRequest, 2)
    with pytest.raises(errors.LimitError, match="LABELSIEVE_AUDIT_BYTES"):
        connection.stream(stub.AuditDataset, lambda: iter([part] * 5), list)
    oldest = stub.AuditDataset(silence(*[part] * 4))
    assert len(list(itertools.islice(oldest, 4))) == 4
    assert len(list(stub.AuditDataset(iter([part])))) == 1
    with pytest.raises(errors.OverloadedError, match="audit_bytes"), connection.translating():
        list(stub.AuditDataset(iter([part] * 2)))


@pytest.mark.parametrize("first", [[], [pb.AuditDatasetRequest()]], ids=["at once", "later"])
def test_silent_callers_are_told_so_and_lose_their_slots(front, silence, first):
    connection, stub = front(Scripted(), idle_seconds=0.5)
    silent = [stub.AuditDataset(silence(*first)) for _ in range(LIMITS["concurrent_audits"])]
    for call in silent:
        with pytest.raises(grpc.RpcError):
            list(call)
    silent.append(connection.channel.stream_unary(SCORE).future(silence()))
    assert {(call.code().name, reason(call)) for call in silent} == {("DEADLINE_EXCEEDED", "IDLE")}
    assert connection.stream(stub.AuditDataset, lambda: iter([pb.AuditDatasetRequest()]), list)


@pytest.mark.parametrize(
    ("slots", "mebibytes", "kept"), [(2, 0, True), (1, 0.1, True), (1, 0, False)]
)
def test_only_a_trickle_on_a_full_server_is_cut_off(start, monkeypatch, slots, mebibytes, kept):
    def slowly():
        for _ in range(25):
            time.sleep(0.1)
            yield sized(pb.AuditDatasetRequest, mebibytes)

    monkeypatch.setitem(LIMITS, "concurrent_audits", slots)
    _, connection, stub = start(Scripted(), idle_seconds=1.5)
    if kept:
        assert len(connection.stream(stub.AuditDataset, slowly, list)) == 25
    else:
        with pytest.raises(errors.IdleError, match="too slow"):
            connection.stream(stub.AuditDataset, slowly, list)


def test_a_caller_that_never_reads_is_dropped(front, monkeypatch):
    class Endless(Scripted):
        def AuditDataset(self, requests, context):
            self.entered.append(context)
            return itertools.repeat(pb.AuditDatasetResponse(scores=[{"id": "x" * MIB}]))

    monkeypatch.setattr(calls, "_SLOW_LINK", 1e12)
    _, stub = front(service := Endless(), idle_seconds=0.5)
    unread = stub.AuditDataset(iter([]))
    (context,) = wait_for(lambda: service.entered, "the call")
    wait_for(lambda: not context.is_active(), "the call to be dropped", 50)
    with pytest.raises(grpc.RpcError):
        list(unread)


def test_a_computation_learns_that_its_caller_has_gone(front):
    class Looping(Scripted):
        def ScoreLabels(self, request, context):
            self.entered.append("began")
            with pytest.raises(errors.CancelledError):
                wait_for(calls.check_caller, "the caller to go")
            self.entered.append("stopped")
            return pb.ScoreLabelsResponse()

    _, stub = front(service := Looping())
    call = stub.ScoreLabels.future(pb.ScoreLabelsRequest())
    wait_for(lambda: service.entered, "the call")
    assert service.entered == ["began"]
    call.cancel()
    wait_for(lambda: service.entered == ["began", "stopped"], "the work to stop")
