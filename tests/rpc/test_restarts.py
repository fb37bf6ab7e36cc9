"""A server stops when told to, and a client finds the one that takes its place."""

import socket
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from labelsieve.remote.connections import Connections
from labelsieve.rpc import channel
from labelsieve.rpc.connection import Connection
from labelsieve.settings import Settings
from labelsieve.v1 import quality_pb2 as pb
from labelsieve.v1 import quality_pb2_grpc
from tests.rpc.scripted import Scripted
from tests.support.processes import environment, wait_for

WARMING_UP = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from labelsieve.cli.main import main
from labelsieve.errors import InputError
from labelsieve.screening.servicer import ScreeningServicer

def hang(*_):
    print("stuck", flush=True)
    ThreadPoolExecutor().submit(time.sleep, 3600).result()  # As a download does.

def fail(*_):
    raise InputError("there is no such model")

setattr(ScreeningServicer, sys.argv[1], globals()[sys.argv[2]])
sys.argv[1:] = ["serve", "screening", "--port", "0"]
main()
"""


def warming_up(tmp_path, *arguments):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = environment({"TMPDIR": tmp_path})
    return subprocess.Popen([sys.executable, "-c", WARMING_UP, *arguments], env=env, **options)


@pytest.mark.parametrize("stage", ["__init__", "warm_up"])
def test_sigterm_stops_a_server_that_is_not_ready(tmp_path_factory, stage):
    with warming_up(tmp_path_factory.mktemp("t"), stage, "hang") as process:
        try:
            assert process.stdout.readline() == "stuck\n"
            process.terminate()
            assert "Traceback" not in process.communicate(timeout=120)[1]
            assert process.returncode == 0
        finally:
            process.kill()


def test_a_failed_warm_up_ends_the_server_with_its_reason(tmp_path_factory):
    with warming_up(tmp_path_factory.mktemp("t"), "warm_up", "fail") as process:
        assert process.communicate()[1].endswith("error: there is no such model\n")
        assert process.returncode == 2


class NameServer:
    """A DNS server on loopback, in which a name means 127.0.0.1 only while `ready`."""

    def __init__(self):
        self.ready, self.asked, self.closed = False, [], False
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(0.1)
        threading.Thread(target=self.answer, daemon=True).start()

    def answer(self):
        with self.socket:
            while not self.closed:
                try:
                    query, peer = self.socket.recvfrom(512)
                except TimeoutError:
                    continue
                question = query[12 : query.index(0, 12) + 5]
                wants_ipv4 = question.endswith(b"\0\1\0\1")
                self.asked += [question] * wants_ipv4
                found = self.ready and wants_ipv4
                header = struct.pack(">5H", 0x8180 if self.ready else 0x8183, 1, found, 0, 0)
                record = struct.pack(">3HIH4B", 0xC00C, 1, 1, 0, 4, 127, 0, 0, 1) * found
                self.socket.sendto(query[:2] + header + question + record, peer)

    def close(self):
        self.closed = True


def test_a_name_is_looked_up_often_throughout_an_outage(start, monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "replica.test")
    monkeypatch.setattr(channel, "_RENEW_SECONDS", 0)
    port = start(Scripted())[1].address.rpartition(":")[2]
    with closing(NameServer()) as names, ThreadPoolExecutor() as pool:
        address = f"dns://127.0.0.1:{names.socket.getsockname()[1]}/replica.test:{port}"
        with closing(Connection(address, Settings(retry_seconds=600), patient=True)) as connection:
            stub = quality_pb2_grpc.LabelQualityStub(connection.channel)
            request = pb.ScoreLabelsRequest(profile="p")
            sent = [pool.submit(connection.call, stub.ScoreLabels, request) for _ in range(4)]
            # gRPC's own back-off would spread these over more than ten minutes.
            name = b"\7replica\4test\0\0\1\0\1"
            wait_for(lambda: names.asked.count(name) >= 20, "look-ups", 120)
            names.ready = True
            assert [call.result(120).notes for call in sent] == [["p"]] * 4


def test_a_call_in_flight_outlives_a_renewal_but_not_a_close(start, monkeypatch):
    monkeypatch.setattr(channel, "_RENEW_SECONDS", 0)
    _, connection, stub = start(service := Scripted())
    with ThreadPoolExecutor() as pool:
        for number, end in enumerate([service.gate.set, connection.close], 1):
            service.gate.clear()
            call = pool.submit(connection.call, stub.ScoreLabels, pb.ScoreLabelsRequest())
            wait_for(lambda at=number: len(service.entered) == at, "the call")
            connection.channel.renew()
            time.sleep(0.2)
            end()
            assert type(call.exception(60)).__name__ == ["NoneType", "CancelledError"][number - 1]
        service.gate.set()
    assert len(service.entered) == 2


def test_connections_close_while_another_thread_opens_one(tmp_path, monkeypatch):
    connections = Connections(
        Settings(server=f"unix:{tmp_path}/a", clip_address=f"unix:{tmp_path}/b")
    )
    opening = threading.Thread(target=connections.to, args=["screening"])
    monkeypatch.setattr(
        connections.to("clip"), "close", lambda: opening.start() or opening.join(0.5)
    )
    connections.close()
    opening.join()
    monkeypatch.undo()
    connections.close()
