"""Signs that the rows of a label file are not one image with one label, each with its fix."""

from collections import Counter
from collections.abc import Iterator

from labelsieve.datasets import columns, label_cells
from labelsieve.datasets.box_signs import ONLY_THESE
from labelsieve.datasets.dataset import LabelFile
from labelsieve.datasets.probe import Probe

_ENOUGH_IMAGES = 10


def doubts(probe: Probe, file: LabelFile, labels: list[str]) -> Iterator[str]:
    """Each cause and its fix, the surest first."""
    if not file.label_column:
        return
    paths = file.image_paths
    repeats = not probe.origin.annotator_column and len(set(paths)) < 0.9 * len(paths)
    if repeats and not file.is_embedded:
        yield from _rows_of_one_image(file, labels)
    yield from _denials(file)
    yield from _cells(file, labels)


def _rows_of_one_image(file: LabelFile, labels: list[str]) -> Iterator[str]:
    """Annotators often agree, so their votes repeat a label where tags never do."""
    table, paths = file.table, file.image_paths
    others = [name for name in table.names if name not in (file.image_column, file.label_column)]
    numbers = [name for name in others if columns.is_numeric(table, name)]
    if sum(not columns.determined(paths, table.text(name)) for name in numbers) >= 3:
        yield (
            f"{table.name} has several rows an image, each with its coordinates, as a "
            f"detection set does, and {ONLY_THESE}: convert it, or give one label for each image"
        )
    rows = [(path, label) for path, label in zip(paths, labels, strict=True) if path and label]
    counts = Counter(path for path, _ in set(rows))
    several = [path for path in dict(rows) if counts[path] > 1]
    if len(several) >= _ENOUGH_IMAGES and (len(rows) - counts.total()) * 10 < len(several):
        yield (
            f"{table.name} gives {len(several):,} images, such as {several[0]!r}, several labels "
            "in a row each, where an image needs at most one: keep one row for each, or scan with "
            "--annotator-column to name who gave them"
        )


def _denials(file: LabelFile) -> Iterator[str]:
    """Open Images also lists the classes that people found an image not to be of."""
    table = file.table
    if (name := table.find("confidence")) and name != file.label_column:
        cells = [cell.strip().removesuffix(".0") for cell in table.text(name)]
        if set(cells) == {"0", "1"}:
            yield (
                f"{table.where(cells.index('0'))}: {name} 0 says that the image is not of that "
                f"class ({cells.count('0'):,} rows do): keep the rows that have 1"
            )


def _cells(file: LabelFile, labels: list[str]) -> Iterator[str]:
    distinct = set(labels) - {""}
    boxed = {label for label in distinct if file.has_boxes and ";" in label}
    for cause, cells in {
        "holds several labels, where each image needs at most one: keep one in each such row": (
            boxed or label_cells.several_labels(distinct)
        ),
        "has numbers after its label: put those in a column of their own": (
            label_cells.with_trailing_numbers(distinct, len(labels))
        ),
    }.items():
        if rows := [row for row, label in enumerate(labels) if label in cells]:
            where = file.table.where(rows[0])
            yield f"{where}: {labels[rows[0]][:80]!r} {cause} ({len(rows):,} in all)"
