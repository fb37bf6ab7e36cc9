"""CPU seconds of each reader and of its export: `python -m benchmarks.inputs [--rows N]`.

The images are tiny, so this measures the work on each row and not the disk.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from labelsieve.client.exporting import export
from tests.export.runs import write_run
from tests.support import files

CLASSES = [f"class_{number}" for number in range(100)]


def make_layouts(folder: Path, rows: int) -> dict[str, Path]:
    """The same rows in every layout."""
    numbers = [row % len(CLASSES) for row in range(rows)]
    pairs = [(f"images/{CLASSES[n]}/{row}.png", CLASSES[n]) for row, n in enumerate(numbers)]
    image = files.picture("any")
    for path, _ in pairs:
        files.write(folder / path, image)
    texts = {
        "CSV": ("a.csv", ["image,label", *map(",".join, pairs)]),
        "CSV of bare ids": ("b.csv", ["id,breed", *(f"{p[:-4]},{c}" for p, c in pairs)]),
        "JSON Lines": ("a.jsonl", [json.dumps({"file_name": p, "label": c}) for p, c in pairs]),
        "Label Studio": ("a.json", [json.dumps([files.label_studio_task(*p) for p in pairs])]),
    }
    inside = [(image, path) for path, _ in pairs]
    return {
        "Class folders": folder / "images",
        **{key: files.write(folder / name, "\n".join(text)) for key, (name, text) in texts.items()},
        "Parquet with images": files.write_hugging_face_parquet(
            folder / "a.parquet", inside, numbers, CLASSES
        ),
    }


def measure(data: Path, scratch: Path) -> list[float]:
    """The four timings of one layout. The export changes a tenth of the labels."""
    seconds = []

    def timed(work: Callable[[], Any]) -> Any:
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
        return result

    dataset = timed(lambda: files.opened(data))
    timed(dataset.missing)
    timed(lambda: sum(map(len, dataset.read(range(len(dataset))))))
    run = write_run(scratch / "run", data, dict.fromkeys(dataset.ids[::10], CLASSES[1]))
    dataset = None
    timed(lambda: export(run, scratch / "fixed"))
    shutil.rmtree(scratch)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    with tempfile.TemporaryDirectory() as name:
        layouts = make_layouts(Path(name, "data"), parser.parse_args().rows)
        print("| Layout | List the rows | Find missing files | Read every image | Export |")
        print("| --- " * 5 + "|")
        for layout, data in layouts.items():
            cells = " | ".join(f"{value:.1f}" for value in measure(data, Path(name, "scratch")))
            print(f"| {layout} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
