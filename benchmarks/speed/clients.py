"""Callers of a running ClipScoring service, each of which has a process of its own."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from labelsieve.pipeline.embedding import embed_images
from labelsieve.remote.models import RemoteClip
from labelsieve.rpc.connection import Connection
from labelsieve.settings import Settings


def describe(address: str) -> str:
    """The service's engine and precision."""
    connection = Connection(address, Settings())
    info = RemoteClip(connection).info
    connection.close()
    return f"{info.engine} {info.precision}"


def embed(address: str, files: list[Path]) -> tuple[float, float]:
    """Read and embed files as a scan does, with no cache. Gives the times of start and end."""
    model = RemoteClip(Connection(address, Settings()))
    model.embed_images([files[0].read_bytes()])
    start = time.time()
    embedded = embed_images(model, map(Path.read_bytes, files), len(files))
    assert embedded.computed == len(files), embedded.errors
    return start, time.time()


def call_singly(address: str, files: list[Path], clients: int, seconds: float) -> list[float]:
    """The seconds of each call that `clients` make for `seconds`, each one image at a time."""
    images = [file.read_bytes() for file in files]

    def client(number: int) -> list[float]:
        model, took = RemoteClip(Connection(address, Settings())), []
        model.embed_images(images[:1])
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            model.embed_images([images[(number + clients * len(took)) % len(images)]])
            took.append(time.perf_counter() - start)
        return took

    with ThreadPoolExecutor(clients) as pool:
        return [seconds for took in pool.map(client, range(clients)) for seconds in took]
