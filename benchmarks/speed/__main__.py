"""Times labelsieve and the stock loop, and prints a Markdown table.

With DATA: real weights, and the scans run on CIFAR-10N. Without: random weights, no download.
"""

import argparse
import multiprocessing
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.speed import clients, material, stock
from labelsieve.encoders.loading import choose_device
from tests.support.processes import labelsieve, serving

CLIP, VERIFIERS, JPEG = "ViT-B/32", ("SigLIP 2", "DINOv2"), "JPEG 500x375"
PARTS = ("scan", "embed", "single", "models", "files")
ON_GPU = choose_device("auto") == "cuda"
# Enough images for some seconds of work, as (the stock loop's, ours).
COUNTS = {
    (CLIP, JPEG): (23_040, 100_000) if ON_GPU else (128, 800),
    (CLIP, "PNG 32x32"): (23_040, 60_000) if ON_GPU else (128, 800),
    (CLIP, "JPEG 12 MP"): (720, 1_440) if ON_GPU else (24, 96),
    ("RN50", JPEG): (23_040, 40_000) if ON_GPU else (96, 256),
    ("SigLIP 2", JPEG): (23_040, 40_000) if ON_GPU else (48, 160),
    ("DINOv2", JPEG): (23_040, 40_000) if ON_GPU else (96, 256),
    ("BLIP", JPEG): (11_520, 11_520) if ON_GPU else (12, 48),
}
CLIENT_PROCESSES = 4 if ON_GPU else 1


def apart(work: Callable[..., Any], calls: Iterable[tuple]) -> list[Any]:
    """Make each call in a fresh process of its own, all at once."""
    calls = list(calls)
    with ProcessPoolExecutor(len(calls), multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(work, *zip(*calls, strict=True)))


def row(what: str, theirs: float, ours: float) -> None:
    print(f"| {what} | {theirs:,.1f} | {ours:,.1f} | {ours / theirs:.1f}× |", flush=True)


class Bench:
    """The parts of the benchmark, which share their images, models and baselines."""

    def __init__(self, data: Path | None, folder: Path) -> None:
        self.data, self.folder = data, folder
        self.env = {"LABELSIEVE_CACHE": folder / "cache"}
        self.model, self.images, self.stock = map(cache, (self._model, self._images, self._stock))

    def scan(self) -> None:
        """Whole commands, from start to exit, with nothing cached but the prepared models."""
        if self.data:
            source = [self.data / "cifar10n/labels.csv", "--label-column", "worst"]
            kind, count = "CIFAR-10N", len(self.images("CIFAR-10N"))
        else:
            source, kind, count = [self.images(JPEG)[0].parents[1]], JPEG, len(self.images(JPEG))
        alone = self.stock(CLIP, kind)
        together = 1 / sum(1 / self.stock(title, kind) for title in (CLIP, *VERIFIERS))
        verifiers = ",".join(map(self.model, VERIFIERS))
        few = self.folder / "few"
        material.write_images(few, "PNG 32x32", 16)
        first = self._scan([few], verifiers)
        row(f"`scan`, CLIP alone, {kind}", alone, count / self._scan(source, "none"))
        default = count / self._scan(source, verifiers)
        row(f"`scan`, three models, {kind}; the stock loop runs all", together, default)
        row("The same; the stock loop runs CLIP alone", alone, default)
        print(f"| A first `scan` of 16 images, which prepares the models | | {first:.0f} s | |")

    def embed(self, title: str = CLIP, kind: str = JPEG) -> None:
        """From files, through gRPC to a separate server, to embeddings."""
        files, theirs = self.images(kind)[: COUNTS[title, kind][1]], self.stock(title, kind)
        with self._serving(title) as server:
            shares = (files[n::CLIENT_PROCESSES] for n in range(CLIENT_PROCESSES))
            spans = apart(clients.embed, ((server.address, share) for share in shares))
            engine = clients.describe(server.address)
        seconds = max(end for _, end in spans) - min(start for start, _ in spans)
        row(f"{title} ({engine}), {kind}", theirs, len(files) / seconds)

    def single(self, seconds: float = 5) -> None:
        """Clients that send one image a call."""
        files, each = self.images(JPEG)[:800], 64 // CLIENT_PROCESSES
        with self._serving(CLIP) as server:
            (one,) = apart(clients.call_singly, [(server.address, files, 1, seconds)])
            calls = [(server.address, files, each, seconds)] * CLIENT_PROCESSES
            many = [took for part in apart(clients.call_singly, calls) for took in part]
        rate, crowd = 1 / statistics.mean(one), 64 / statistics.mean(many)
        median = statistics.median(one) * 1000
        print(f"| One client, an image a call: median {median:.1f} ms | | {rate:,.1f} | |")
        print(f"| 64 such clients: {crowd / rate:.1f}× one's rate | | {crowd:,.1f} | |", flush=True)

    def models(self) -> None:
        """The other encoders that ClipScoring can serve."""
        for title in ("RN50", "SigLIP 2", "BLIP"):
            self.embed(title)

    def files(self) -> None:
        """The other kinds of image."""
        for kind in list(material.KINDS)[1:]:
            self.embed(CLIP, kind)

    def _scan(self, source: list[Any], verifier: str) -> float:
        for file in (self.folder / "cache").glob("embeddings*"):
            file.unlink()
        shutil.rmtree(run := self.folder / "run", ignore_errors=True)
        options = "--out", run, "--model", self.model(CLIP), "--verifier", verifier
        start = time.perf_counter()
        labelsieve("scan", *source, *options, env=self.env)
        return time.perf_counter() - start

    def _serving(self, title: str) -> Any:
        return serving("clip", self.folder / "log", "--model", self.model(title), env=self.env)

    def _model(self, title: str) -> str:
        if self.data and title != "BLIP":
            return material.MODELS[title]
        return material.write_random_model(self.folder / title.replace("/", "-"), title)

    def _images(self, kind: str) -> list[Path]:
        if kind == "CIFAR-10N" and self.data:
            return sorted((self.data / "cifar10n/images").iterdir())
        return material.write_images(self.folder / kind, kind, COUNTS[CLIP, kind][1])

    def _stock(self, title: str, kind: str) -> float:
        files = self.images(kind)[: COUNTS.get((title, kind), COUNTS[title, JPEG])[0]]
        return apart(stock.images_per_second, [(self.model(title), files)])[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    print("| Images/s | Stock loop | labelsieve | Ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory(prefix="labelsieve-speed-") as folder:
        bench = Bench(options.data, Path(folder))
        for part in options.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
