"""A bounded soak: many items on a tiny model, some of them bad, through server restarts.

    python -m benchmarks.soak

It checks that each item gets exactly one result, and that memory stays flat.
"""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import typer

from labelsieve.client import Client
from tests.support.models import tiny_clip, tiny_siglip
from tests.support.pictures import COLOURS, labelled_pictures, picture
from tests.support.processes import ServerProcess, free_port

ROUNDS = 50
BAD_EVERY = 20
# Both come early, so that one process then serves long enough to show a leak.
RESTARTS = {4: "kill", 9: "terminate"}
GROWTH_ALLOWED = 1.1


def item(number: int) -> tuple[bytes, str]:
    """An image and its true label. A bad one is empty, cut short, or no image at all."""
    colour = list(COLOURS)[number % len(COLOURS)]
    image = picture(colour, number)
    if number % BAD_EVERY == 0:
        image = [b"", image[:60], b"<html>"][number // BAD_EVERY % 3]
    return image, colour


def tiny_environment(folder: Path) -> dict[str, object]:
    """The settings of a server with the tiny models, whose files are all in `folder`."""
    return {
        **{f"LABELSIEVE_{name}": folder / name for name in ("CACHE", "STORE", "JOBS")},
        "LABELSIEVE_MODEL": tiny_clip(folder / "clip"),
        "LABELSIEVE_VERIFIER": tiny_siglip(folder / "verifier"),
    }


def main(items: int = 100_000) -> None:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as pool:
        folder, port = Path(scratch), free_port()
        env = tiny_environment(folder)
        server = ServerProcess("all", folder / "log", env=env, port=port)
        megabytes, results, failed, started = [], 0, 0, time.perf_counter()
        try:
            with Client(server.address) as client:
                images, labels, _ = zip(*labelled_pictures(), strict=True)
                client.audit(images, labels, save_profile="colours")
                for turn in range(ROUNDS):
                    numbers = range(turn * items // ROUNDS, (turn + 1) * items // ROUNDS)
                    images, labels = zip(*map(item, numbers), strict=True)
                    scoring = pool.submit(client.score_labels, images, labels, profile="colours")
                    if turn in RESTARTS:
                        time.sleep(0.2)
                        getattr(server.process, RESTARTS[turn])()
                        server.process.wait()
                        server = ServerProcess("all", folder / "log", env=env, port=port)
                    for number, label, score in zip(numbers, labels, scoring.result(), strict=True):
                        assert bool(score.error) == (number % BAD_EVERY == 0), (number, score)
                        assert score.label == label and score.suggested in ("", label), score
                        results, failed = results + 1, failed + bool(score.error)
                    pids = (server.process.pid, os.getpid())
                    megabytes.append([psutil.Process(pid).memory_info().rss >> 20 for pid in pids])
        finally:
            server.kill()
    seconds = time.perf_counter() - started
    print(f"{results:,} results for {items:,} items, {failed:,} with a reason, in {seconds:.0f} s")
    settled = max(RESTARTS) + 5
    for name, early, late in zip(
        ("server", "client"), megabytes[settled], megabytes[-1], strict=True
    ):
        print(f"{name}: {early} MB after round {settled + 1}, {late} MB after round {ROUNDS}")
        assert late < early * GROWTH_ALLOWED, f"the {name}'s memory grew"


if __name__ == "__main__":
    typer.run(main)
