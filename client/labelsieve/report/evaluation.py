"""Writes the page on a tuned model's evaluation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from labelsieve import atomic
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.storage import attempt
from labelsieve.domain.evaluation import Evaluation, Mistake
from labelsieve.errors import AlreadyExistsError, InputError
from labelsieve.images.decode import thumbnail
from labelsieve.pages import counted
from labelsieve.report.content import CLASSES
from labelsieve.report.pictures import embedded
from labelsieve.report.rendering import render

_MARK = b'<meta name="generator" content="labelsieve evaluation">'
_LEFT_OUT = {
    "leaks": ("leak from the training data", "leaks from the training data"),
    "no_class": (
        "image that a person says is of no class",
        "images that a person says are of no class",
    ),
    "unlabelled": ("row with no label or a rejected one", "rows with no label or a rejected one"),
    "unreadable": ("unreadable row", "unreadable rows"),
}


def check_place(path: Path) -> None:
    """Refuse a place for the page before work is spent on it. Only another such is replaced."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"the page's name must end in .html, and {path} does not. For JSON, add --json"
        )
    if path.exists() and not (path.is_file() and _is_evaluation(path)):
        raise AlreadyExistsError(f"{path} exists and is no evaluation: choose another --out")
    atomic.check_writable(path.resolve().parent)


def left_out(found: Evaluation) -> str:
    """A sentence on the rows that are in no figure. Leaks are counted even if there is none."""
    counts = {kind: n for kind, n in found.left_out.model_dump().items() if n or kind == "leaks"}
    return f"Left out: {', '.join(counted(n, *_LEFT_OUT[kind]) for kind, n in counts.items())}."


def write_evaluation(path: Path, title: str, found: Evaluation, dataset: Dataset | None) -> None:
    """Write the page. `dataset` is the one that was evaluated, if it can be read from here."""
    named = [(each.row, each.id) for each in found.mistakes] * 2  # Each is under its class too.
    named += [(each.row, each.id) for each in found.leaks]
    if dataset and all(dataset.ids[row : row + 1] == [name] for row, name in named):
        pictures, missing = embedded(partial(_thumbnails, dataset), [row for row, _ in named])
    else:
        pictures, missing = {}, ["No images are shown, because the data cannot be read from here."]
    by_class: defaultdict[str, list[Mistake]] = defaultdict(list)
    for mistake in found.mistakes:
        by_class[mistake.label].append(mistake)
    with atomic.replacing(path) as staging:
        render(
            "evaluation.html",
            staging,
            title=title,
            found=found,
            classes=found.classes[:CLASSES],
            by_class=by_class,
            left_out=left_out(found),
            pictures=pictures,
            notes=[*found.notes, *missing],
        )


def _is_evaluation(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(500)


def _thumbnails(dataset: Dataset, rows: Sequence[int], side: int) -> Iterator[bytes | InputError]:
    return (attempt(partial(thumbnail, side=side), image) for image in dataset.read(rows))
