"""Times the report, `ask`, `answer` and the page on a made-up run of any size.

python -m benchmarks.review.speed [--rows N] [--classes N]
"""

import argparse
import csv
import io
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks.data import symmetric_noise, unit
from labelsieve.artifacts.answers import key_text
from labelsieve.artifacts.run import Run, write_evidence, write_findings
from labelsieve.artifacts.run_folder import claim
from labelsieve.artifacts.scores import score_table
from labelsieve.artifacts.summary import summarize
from labelsieve.datasets.dataset import Origin
from labelsieve.datasets.reading import open_dataset
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.domain.evidence import ClassEmbeddings, Evidence, ModelId, ModelView
from labelsieve.domain.items import content_key
from labelsieve.inference.audit import audit
from labelsieve.report import write_report
from labelsieve.review.api import Api
from labelsieve.review.live import LiveReview
from tests.review.conftest import QUIET

COMMAND = [sys.executable, "-m", "labelsieve.cli"]
ANSWERS = 60
SECONDS_AN_ANSWER = 0.3
LONG_LOG = 2000
NEXT_IMAGE = """() => new Promise((resolve) => {
  const start = performance.now(), old = document.getElementById("image");
  const look = () => {
    const image = document.getElementById("image");
    if (image !== old && image?.naturalWidth) resolve(performance.now() - start);
    else requestAnimationFrame(look);
  };
  requestAnimationFrame(look);
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "y", bubbles: true }));
})"""
VIEWS = {
    "browse": "#gallery img",
    "classes": "#classes img",
    "history": "#history img",
    "finish": ".figure",
    "grid": "#grid img",
}
OPEN_VIEW = """([view, part]) => new Promise((resolve) => {
  const start = performance.now();
  const look = () => {
    const found = document.querySelector(part);
    if (found && found.naturalWidth !== 0) resolve(performance.now() - start);
    else requestAnimationFrame(look);
  };
  location.hash = view;
  look();
})"""


def made_up_run(root: Path, rows: int, count: int) -> Run:
    """A label file with a fifth of its labels wrong, over overlapping clusters of embeddings."""
    rng = np.random.default_rng(0)
    truth = rng.integers(count, size=rows, dtype=np.int32)
    labels, centres = symmetric_noise(truth, 0.2, 0), unit(rng.normal(size=(count, 512)))
    points = unit(centres[truth] + 0.22 * rng.standard_normal((rows, 512), np.float32))
    classes = ClassList(classes=tuple(ClassSpec(label=f"class {c}") for c in range(count)))
    text = ClassEmbeddings(
        ModelId(name="made up", revision="", preprocessing=""),
        *(unit(centres + 0.03 * rng.normal(size=centres.shape)) for _ in range(2)),
        np.zeros(count, np.float32),
        100.0,
    )
    keys = write_images(root, rows)
    lines = (f"{row}.jpg,class {label}\n" for row, label in enumerate(labels))
    (root / "labels.csv").write_text("image,label\n" + "".join(lines))
    data = open_dataset(Origin(data=str(root / "labels.csv")))
    view = ModelView(text, np.arange(rows, dtype=np.int32), points.astype(np.float16))
    evidence = Evidence(classes, labels, data.splits, keys, (view,))
    findings = timed("one refit, which `answer` includes", lambda: audit(evidence))
    return Run(
        Origin(data=str(root / "labels.csv")),
        data.ids,
        data.labels,
        data.splits,
        {},
        evidence,
        findings,
    )


def write_images(root: Path, rows: int) -> np.ndarray:
    """Write files of one 500×375 picture that differ in their last bytes. Returns their keys."""
    file = io.BytesIO()
    Image.radial_gradient("L").resize((500, 375)).save(file, "JPEG", quality=20, optimize=True)
    keys = np.zeros(rows, np.uint64)
    for row in range(rows):
        image = file.getvalue() + row.to_bytes(4)
        (root / f"{row}.jpg").write_bytes(image)
        keys[row] = content_key(image)
    return keys


def timed(what: str, work: Callable[[], object]) -> object:
    """Do some work, and print how long it took."""
    start = time.perf_counter()
    result = work()
    print(f"{what}: {time.perf_counter() - start:.2f} s", flush=True)
    return result


def time_sheets(folder: Path) -> None:
    """Time one round of 100 questions."""
    sheet = folder / "q.csv"

    def command(*args: object) -> None:
        subprocess.run([*COMMAND, *map(str, args)], check=True, stdout=subprocess.DEVNULL)

    timed("ask, 100 questions", lambda: command("ask", folder, "--count", 100, "--out", sheet))
    rows = list(csv.DictReader(sheet.read_text().splitlines()))
    sheet.write_text("key,answer\n" + "".join(f"{row['key']},yes\n" for row in rows))
    timed("answer, 100 answers", lambda: command("answer", folder, sheet))


def time_calls(folder: Path) -> None:
    """The CPU time of each call of the page, as the first after an answer, with a long log."""
    live = LiveReview(folder, None, None)
    api, keys = Api(live, None), [key_text(key) for key in live.fit.run.evidence.keys]
    label = live.fit.run.evidence.classes.labels[0]
    live.fit.similarity.prepare()

    def call(path: str, **fields: object) -> float:
        kind, handle = api.calls[path]
        message = kind.model_validate({"tab": "benchmark", "id": uuid.uuid4().hex} | fields)
        start = time.process_time()
        json.dumps(handle(message))
        return time.process_time() - start

    def answers(count: int) -> list[dict[str, str]]:
        return [{"key": keys.pop(), "label": label, "verdict": "yes"} for _ in range(count)]

    def browse(**query: str) -> float:
        return call("/browse", query=query | {"listing": uuid.uuid4().hex}, start=0, count=96)

    calls = {
        "the figures, which every other call waits for": lambda: call("/state"),
        "one answer": lambda: call("/answer", answers=answers(1)),
        "1,000 answers at once": lambda: call("/answer", answers=answers(1000)),
        "undo": lambda: call("/answer", undo_last=True),
        "the next questions": lambda: call("/queue", held=[]),
        "a grid": lambda: call("/grid", label=label, held=[]),
        "all images, worst first": browse,
        "a class": lambda: browse(label=label),
        "copies": lambda: browse(finding="copies"),
        "a file name": lambda: browse(search="123"),
        "the most similar": lambda: browse(like=keys[0]),
        "an enlarged image's details": lambda: call("/details", row=0),
        "classes": lambda: call("/classes", start=0, count=24),
        "history": lambda: call("/history", start=0, count=30),
        "finish": lambda: call("/plan", choices={}),
    }
    call("/answer", answers=answers(LONG_LOG))
    for what, work in calls.items():
        times = []
        for _ in range(3):
            call("/answer", answers=answers(1))
            if "figures" not in what:
                call("/state")
            times.append(work())
        print(f"{what}: {1000 * np.median(times):.0f} ms", flush=True)


def time_page(folder: Path, tab: Page) -> None:
    """Time the first question, then each next image and each view while refits run behind."""

    def first_question() -> None:
        tab.goto(re.search(r"http\S+", server.stdout.readline())[0])
        tab.wait_for_function("() => document.getElementById('image')?.naturalWidth")

    with subprocess.Popen(
        [*COMMAND, "review", folder], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            timed("review, to the first question", first_question)
            waits = []
            for _ in range(ANSWERS):
                time.sleep(SECONDS_AN_ANSWER)
                waits.append(tab.evaluate(NEXT_IMAGE))
            for view, part in VIEWS.items():
                print(f"opening {view}: {tab.evaluate(OPEN_VIEW, [view, part]):.0f} ms")
        finally:
            server.kill()
    median, tail, worst = np.percentile(waits, [50, 95, 100])
    print(f"key to next image: median {median:.0f} ms, 95% {tail:.0f} ms, worst {worst:.0f} ms")


def main() -> None:
    """Print the timings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--classes", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, sync_playwright() as playwright:
        run, folder = made_up_run(Path(root), options.rows, options.classes), Path(root, "run")
        claim(folder)
        write_evidence(run, folder)
        write_findings(run, folder)
        scores, report = score_table(run), folder / "report.html"
        summary = summarize(run, scores)
        write = partial(write_report, report, run, scores, summary, None, folder)
        timed("writing the report", write)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        tab = browser.new_page()
        timed("opening the report", lambda: tab.goto(report.as_uri()))
        time_sheets(folder)
        time_calls(shutil.copytree(folder, Path(root, "copy")))
        time_page(folder, tab)


if __name__ == "__main__":
    main()
