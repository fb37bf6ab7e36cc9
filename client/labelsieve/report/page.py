"""Renders the report."""

import base64
from pathlib import Path

import pyarrow as pa

from labelsieve.artifacts.run import Run
from labelsieve.artifacts.summary import Summary
from labelsieve.datasets.dataset import Dataset
from labelsieve.errors import InputError
from labelsieve.pages import counted, data_name, templates
from labelsieve.pipeline.run_images import RunImages
from labelsieve.report.content import CLASSES, choose

THUMBNAIL_SIDE = 192
_TEMPLATES = templates("labelsieve.report")


def write_report(
    path: Path, run: Run, scores: pa.Table, summary: Summary, dataset: Dataset | None
) -> None:
    """Write the report. Images that cannot be read any more are left out, and it says why."""
    content = choose(scores, summary)
    pictures, missing = _pictures(RunImages(run, dataset), content.pictured())
    _TEMPLATES.get_template("report.html").stream(
        title=data_name(run),
        summary=summary,
        content=content,
        classes=[entry for entry in summary.classes if entry.rows][:CLASSES],
        pictures=pictures,
        notes=[*summary.notes, *missing],
    ).dump(str(path), encoding="utf-8")


def _pictures(images: RunImages, rows: list[int]) -> tuple[dict[int, str], list[str]]:
    """Base64 JPEGs by input row, and a note if some are missing."""
    try:
        found = dict(zip(rows, images.thumbnails(rows, THUMBNAIL_SIDE), strict=True))
    except InputError:  # Its message names the user's folders, and the report may be passed on.
        why = "cannot be read any more" if images.run.origin else "was data in memory"
        return {}, [f"No images are shown, because the data set that was scanned {why}."]
    pictures = {r: base64.b64encode(v).decode() for r, v in found.items() if isinstance(v, bytes)}
    failures = [value for value in found.values() if isinstance(value, InputError)]
    if failures:
        return pictures, [f"{counted(len(failures), 'image')} cannot be shown: {failures[0]}."]
    return pictures, []
