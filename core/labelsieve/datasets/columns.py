"""Which columns of a table hold the images, the labels and the splits."""

import re
from collections import Counter
from functools import partial

from labelsieve.datasets.dataset import split_named
from labelsieve.datasets.finder import Finder, is_web_address, sample_rows
from labelsieve.datasets.image_files import has_image_suffix
from labelsieve.datasets.table import Table, name_key
from labelsieve.domain.classes import ClassList, ClassSpec, plain_words
from labelsieve.domain.items import Split
from labelsieve.errors import InputError, listed

# Likeliest first.
IMAGE_NAMES = (
    *("image", "img", "imagepath", "imgpath", "filepath", "path", "filename", "file", "fname"),
    *("imagename", "imagefile", "imageid", "imgid", "photo", "picture", "imageurl", "url", "id"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "classname", "classid", "labelname", "labelid", "category"),
    *("categoryid", "target", "choice", "tag", "groundtruth", "y"),
)
SPLIT_NAMES = ("split", "set", "subset", "partition", "stage", "usage")
KNOWN_NAMES = (*IMAGE_NAMES, *LABEL_NAMES, *SPLIT_NAMES)
_BOOKKEEPING = re.compile(r"|index|idx|row|unnamed\d+|indexlevel\d+|width|height|fold")
_ENOUGH_ROWS = 20


def image_column(table: Table, finder: Finder, base: str) -> str:
    """The column whose cells lead to files or, failing that, look or are named as if they did."""
    rows, exists = sample_rows(len(table)), partial(finder.exists, base)

    def evidence(name: str) -> tuple[bool, bool, bool, int]:
        cells = [finder.as_path(cell) for cell in table.text(name, rows) if cell.strip()]
        paths = [path for path in cells if not is_web_address(path)]
        key = name_key(name)
        rank = len(IMAGE_NAMES) - IMAGE_NAMES.index(key) if key in IMAGE_NAMES else 0
        if name in table.embedded:
            return True, True, True, rank
        has_suffixes = sum(map(has_image_suffix, paths)) * 2 > len(cells)
        # Small numbers in a label column can match files that are named 0.jpg, 1.jpg, ...
        plausible = rank or has_suffixes or len(set(paths)) * 2 > len(paths)
        found = bool(plausible) and key not in LABEL_NAMES and any(map(exists, paths))
        return has_suffixes, found, not (has_suffixes or found) and paths != cells, rank

    scores = {name: evidence(name) for name in table.names}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) == 1 and any(scores[best[0]]):
        return best[0]
    if len(table.names) in (1, 2) and not any(scores[best[0]]):
        return best[0]
    raise InputError(
        f"cannot tell which column of {table.name} holds the images: "
        f"choose one of {listed(best, 30)} with --image-column"
    )


def split_column(table: Table, taken: list[str | None]) -> str | None:
    """The column, other than those `taken`, that puts rows into splits."""
    for name in table.names:
        if name in taken or name_key(name) in LABEL_NAMES:
            continue
        is_named = name_key(name) in SPLIT_NAMES
        if is_named or all(map(split_named, table.text(name, sample_rows(len(table))))):
            splits = set(map(split_named, set(table.text(name)))) - {Split.NONE}
            if len(splits) >= (1 if is_named else 2):
                return name
    return None


def label_column(table: Table, image: str, group: str | None) -> tuple[str | None, list[str]]:
    """The one column that can hold the labels, if any, and notes. Several are an error."""
    taken = {image, group, split_column(table, [image]), *table.embedded}
    others = [name for name in table.names if name not in taken]
    if {"x", "y"} <= set(map(name_key, others)):  # Coordinates.
        others = [name for name in others if name_key(name) not in ("x", "y")]
    named = [name for name in others if name_key(name) in LABEL_NAMES]
    others = list(table.label_columns) or others
    choices = (
        table.label_columns
        or [name for name in others if re.fullmatch(r"label( \(\d+\))?", name, re.IGNORECASE)]
        or [name for name in others if table.class_names.get(name)]
        or named
        or [name for name in others if _may_hold_labels(table, name, alone=len(others) == 1)]
    )
    if len(choices) > 1:
        raise InputError(
            f"{table.name} has several columns that could hold the labels: "
            f"choose one of {listed(choices, 30)} with --label-column"
        )
    if not choices:
        hint = f"Found no labels among {listed(others)}; --label-column chooses a column."
        return None, [hint] if others else []
    sure = name_key(choices[0]) == "label" and len(named) == 1
    hint = f"Took the labels from the column {choices[0]!r}; --label-column chooses another."
    return choices[0], [] if sure or len(others) == 1 else [hint]


def _may_hold_labels(table: Table, name: str, *, alone: bool) -> bool:
    """Rules out row numbers, ids, measurements, other paths and empty columns."""
    key = name_key(name)
    cells = [cell for cell in table.text(name) if cell.strip()]
    if not cells or key in IMAGE_NAMES or _BOOKKEEPING.fullmatch(key) or has_image_suffix(cells[0]):
        return False
    is_long = len(cells) >= _ENOUGH_ROWS
    counts_up = cells == list(map(str, range(max(3, len(cells)))))
    if alone:
        return not (is_long and counts_up)
    return not counts_up and not (is_long and len(set(cells)) == len(cells))


def numbered_classes(table: Table, column: str | None) -> ClassList | None:
    """The classes that labels 0, 1, ... stand for. Two with one name stay apart by number."""
    names = table.class_names.get(column or "", [])
    counts = Counter(names)
    specs = tuple(
        ClassSpec(label=f"{name} ({number})", name=plain_words(name))
        if counts[name] > 1 or not name.strip()
        else ClassSpec(label=name)
        for number, name in enumerate(names)
    )
    return ClassList(classes=specs) if specs else None


def read_labels(table: Table, column: str | None, classes: ClassList | None) -> list[str]:
    """The labels in a column as text. With `classes`, cells are their numbers, -1 for none."""
    if column is None:
        return [""] * len(table)
    cells = table.text(column)
    distinct = set(cells)
    by_cell = {cell: cell if cell.strip() else "" for cell in distinct}
    if classes:
        numbered = {"-1": "", "": ""} | {str(at): label for at, label in enumerate(classes.labels)}
        if unknown := distinct - set(numbered) - set(classes.labels):
            row = min(map(cells.index, unknown))
            raise InputError(
                f"{table.where(row)}: the label {cells[row]} is not one of the "
                f"{len(classes):,} classes that the data set names"
            )
        by_cell |= numbered
    else:
        by_cell[table.no_label] = ""
    if table.has_types and (lists := [cell for cell in distinct if _is_nested(cell)]):
        row = min(map(cells.index, lists))
        raise InputError(
            f"{table.where(row)}: {cells[row][:80]} is not one label. Each image needs at most one"
        )
    return [by_cell[cell] for cell in cells]


def _is_nested(cell: str) -> bool:
    return re.match(r'\{"|\[(["\d{\[-]|true|false|null).*, ', cell) is not None
