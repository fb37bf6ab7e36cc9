"""Times whole commands and front-door calls, on a small data set and a large one.

    python -m benchmarks.commands

The models are tiny, so that the figures are the cost of everything around the encoders. After
the first scan, the embeddings are cached. `embed` is timed by `benchmarks.shards`.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import typer

from benchmarks.data import symmetric_noise
from benchmarks.speed.usage import cpu_seconds, usage_of
from labelsieve.client import Client
from labelsieve.datasets.delimited import write_csv
from labelsieve.inference.arrays import softmax
from tests.support.models import tiny_clip, tiny_dino, tiny_siglip
from tests.support.pictures import COLOURS, write_class_folders
from tests.support.processes import ServerProcess, labelsieve


def timed_call(call: Callable[[], object], *servers: int) -> str:
    return "{:.2f} / {:.2f}".format(*usage_of(call, *servers))


def write_evidence(folder: Path, truth: dict[str, str]) -> None:
    """A label file, three votes an image, and features and probabilities in the rows' order."""
    rng, names, rows = np.random.default_rng(0), np.array(sorted(COLOURS)), len(truth)
    images, true = list(truth), np.searchsorted(names, list(truth.values()))
    votes = np.concatenate([symmetric_noise(true, 0.2, seed) for seed in range(3)])
    write_csv(folder / "labels.csv", pa.table({"image": images, "label": names[votes[:rows]]}))
    workers = np.char.add("w", (np.arange(3 * rows) * 7 % 101).astype(str))
    table = pa.table({"image": images * 3, "label": names[votes], "worker": workers})
    write_csv(folder / "votes.csv", table)
    features = rng.standard_normal((rows, 512), np.float32)
    features[np.arange(rows), true] += 3
    np.save(folder / "features.npy", features)
    np.save(folder / "probabilities.npy", softmax(2 * features[:, : len(names)]))


def measure(folder: Path, rows: int, env: dict[str, object]) -> dict[str, str]:
    data, run, model = folder / "data", folder / "run", folder / "model"
    write_evidence(folder, write_class_folders(data, -(-rows // len(COLOURS)), first_seed=rows))
    write_class_folders(folder / "held-out", rows // 5 // len(COLOURS), first_seed=2 * rows)

    def command(*arguments: object, cache: str = "") -> str:
        own = {"LABELSIEVE_CACHE": folder / cache} if cache else {}
        return timed_call(partial(labelsieve, *arguments, env=env | own))

    def rescan(source: Path, *options: object, cache: str = "") -> str:
        images, out = ("--images", data) * source.is_file(), tempfile.mkdtemp(dir=folder)
        return command("scan", source, *images, "--out", out, *options, cache=cache)

    labels, drop = folder / "labels.csv", "copies,leaks,outliers,flawed,unreadable,wrong"
    alone = labels, "--probabilities", folder / "probabilities.npy", "--model", "none"
    figures = {
        "`--help`": command("--help"),
        "`scan --dry-run`": command("scan", data, "--dry-run"),
        "`scan`, nothing cached": command("scan", data, "--out", run),
        "`scan` again": command("scan", data, "--out", run),
        "`tune srr RUN`": command("tune", "srr", run, "--out", model),
        "`predict`, embeddings cached": command("predict", model, data, "--out", folder / "p.csv"),
        "`evaluate`, on a fifth as many new images": command(
            "evaluate", model, folder / "held-out", "--out", folder / "evaluation.html"
        ),
        "`export --drop`, to a table": command(
            "export", run, "--to", folder / "x.csv", "--drop", drop
        ),
        "`scan --save-profile`": rescan(data, "--save-profile", f"scan-{rows}"),
        "`scan --profile`": rescan(data, "--profile", f"scan-{rows}"),
        "`scan --annotator-column`": rescan(folder / "votes.csv", "--annotator-column", "worker"),
        "`scan --features`": rescan(labels, "--features", folder / "features.npy"),
        "`scan --probabilities --model none`, nothing cached": rescan(*alone, cache="another"),
        "The same again": rescan(*alone, cache="another"),
    }
    started = time.perf_counter()
    server = ServerProcess("all", folder / "log", env=env)
    pid, waited = server.process.pid, time.perf_counter() - started
    figures["`serve all`, until ready"] = f"{waited:.2f} / {cpu_seconds(pid):.2f}"
    try:
        with Client(server.address) as client:
            name = f"rows-{rows}"
            figures["`AuditDataset`"] = timed_call(
                partial(client.audit, data, save_profile=name), pid
            )
            few = sorted((data / "red").iterdir())[:100]
            score = partial(client.score_labels, few, ["red"] * len(few), profile=name)
            figures["`ScoreLabels`, 100 images against that profile"] = timed_call(score, pid)
    finally:
        server.kill()
    return figures


def main(small: int = 1_000, large: int = 200_000) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        env: dict[str, object] = {
            **{f"LABELSIEVE_{name}": folder / name for name in ("CACHE", "STORE", "JOBS")},
            "LABELSIEVE_MODEL": tiny_clip(folder / "clip"),
            "LABELSIEVE_VERIFIER": f"{tiny_siglip(folder / 'siglip')},{tiny_dino(folder / 'dino')}",
        }
        labelsieve("demo", "--out", folder / "demo", env=env)  # Prepares the models.
        columns = [measure(folder / str(rows), rows, env) for rows in (small, large)]
    print(f"| Seconds, clock / CPU | {small:,} rows | {large:,} rows |\n| --- | --- | --- |")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]} | {columns[1][name]} |")


if __name__ == "__main__":
    typer.run(main)
