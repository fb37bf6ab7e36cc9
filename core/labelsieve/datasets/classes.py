"""From labels as typed, and the user's own list of classes, to one list of classes."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelsieve import errors
from labelsieve.datasets.dataset import Dataset
from labelsieve.datasets.storage import PathLike, Storage, printable
from labelsieve.datasets.tables import read_table
from labelsieve.domain.annotations import NO_LABEL
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.errors import InputError
from labelsieve.limits import check_limit

Classes = PathLike | Sequence[str] | Mapping[str, str] | ClassList
UNKNOWN_LABEL = -2

_LABEL_COLUMNS = ("label", "labels", "class", "id", "category")
_NAME_COLUMNS = ("name", "class name", "label name")
_DESCRIPTION_COLUMNS = ("description", "descriptions")
_WORD = re.compile(r"[a-zà-ÿ]{2}", re.IGNORECASE)
_CODE = re.compile(r"(?:class|label|category|cls|type|id)\W*\d+", re.IGNORECASE)


class ResolvedClasses(NamedTuple):
    """The classes of a data set, the class of each row or `NO_LABEL`, and what to tell the user."""

    classes: ClassList
    indices: NDArray[np.int32]
    notes: list[str]


def spelling_key(label: str) -> str:
    """What the spellings of a label share: all but case, spacing and the `.0` of `7.0`."""
    key = " ".join(unicodedata.normalize("NFC", label).lower().split())
    return key[:-2] if key.endswith(".0") and key[:-2].isdigit() else key


def read_classes(path: PathLike, *, storage: Storage | None = None) -> ClassList:
    """Read a table of `label`, and optionally `name` and `description`, or a list of labels."""
    table = read_table(
        path, known=[*_LABEL_COLUMNS, *_NAME_COLUMNS, *_DESCRIPTION_COLUMNS], storage=storage
    )
    if len(table.names) == 1 and not table.find(*_LABEL_COLUMNS, "name", "classes"):
        table = table.without_header()
    label = table.names[0] if len(table.names) == 1 else table.require(*_LABEL_COLUMNS, "name")
    texts = [
        [cell.strip() for cell in table.text(column)] if column else [""] * len(table)
        for column in (label, table.find(*_NAME_COLUMNS), table.find(*_DESCRIPTION_COLUMNS))
    ]
    names: dict[str, str] = {}
    descriptions: dict[str, dict[str, None]] = {}
    for row, (key, name, description) in enumerate(zip(*texts, strict=True)):
        if not key:
            raise InputError(f"{table.where(row)}: the label is empty. Repeat it on each row")
        name = "" if table.find(*_NAME_COLUMNS) == label else name
        if name and names.setdefault(key, name) != name:
            raise InputError(
                f"{table.where(row)}: {key!r} is named both {names[key]!r} and {name!r}: keep one"
            )
        descriptions.setdefault(key, {}).update({description: None} if description else {})
    if not descriptions:
        raise InputError(f"{table.name} lists no classes")
    classes = ClassList(
        classes=tuple(
            ClassSpec(label=key, name=names.get(key, ""), descriptions=tuple(described))
            for key, described in descriptions.items()
        )
    )
    classes.check(at_least=1)
    return classes


def as_classes(classes: Classes | None) -> ClassList | None:
    """A table's path, a list of labels, or a mapping from each label to its name."""
    if classes is None or isinstance(classes, ClassList):
        return classes
    if isinstance(classes, str | os.PathLike):
        return read_classes(classes)
    names = classes if isinstance(classes, Mapping) else dict.fromkeys(classes, "")
    specs = (
        ClassSpec(label=printable(str(label)), name=printable(str(name or "")))
        for label, name in names.items()
    )
    return ClassList(classes=tuple(specs))


def listed_classes(
    dataset: Dataset, listed: ClassList | None = None, *, template: str = ""
) -> ClassList:
    """The classes that the format lists, named and described as the user's list has them."""
    listed = ClassList() if listed is None else listed
    own = dataset.classes.classes if dataset.classes else ()
    specs = {spec.label: spec for spec in (*own, *listed.classes)}
    return ClassList(classes=tuple(specs.values()), template=template or listed.template)


def is_opaque(name: str) -> bool:
    """Whether a class's name is a code, or in a script that the models cannot read."""
    return not _WORD.search(name) or bool(_CODE.fullmatch(name))


def match_labels(labels: Sequence[str], classes: ClassList) -> NDArray[np.int32]:
    """The index of each label in a fixed list: as typed, or else by its one other spelling.

    An empty label is `NO_LABEL`, and one that is not in the list is `UNKNOWN_LABEL`.
    """
    exact = {label: index for index, label in enumerate(classes.labels)}
    loose = {
        key: exact[spellings[0]]
        for key, spellings in _by_spelling(exact).items()
        if len(spellings) == 1
    }

    def index(label: str) -> int:
        if not label.strip():
            return NO_LABEL
        found = exact.get(label, exact.get(label.strip()))
        return loose.get(spelling_key(label), UNKNOWN_LABEL) if found is None else found

    return _lookup(labels, {label: index(label) for label in set(labels)})


def resolve_classes(
    labels: Sequence[str], *, listed: ClassList | None, merge_spellings: bool
) -> ResolvedClasses:
    """The listed classes in their order, then those of the other labels, sorted.

    The order of the rows makes no difference. With `merge_spellings`, labels that differ only in
    case and spacing are one class, unless they are listed apart. Raises `InputError` if there are
    fewer than two classes, or if the list has none of the labels.
    """
    listed = ClassList() if listed is None else listed
    listed.check(at_least=0)
    counts = Counter(labels)
    used = sorted(label for label in counts if label.strip())
    index = dict(zip(used, match_labels(used, listed).tolist(), strict=True))
    specs = list(listed.classes)
    if not merge_spellings:
        _keep_apart(index, specs)
    unlisted = [label for label in used if index[label] == UNKNOWN_LABEL]
    if specs and used and len(unlisted) == len(used):
        raise InputError(
            f"none of the labels ({errors.listed(used)}) is among the listed classes "
            f"({errors.listed(listed.labels)}): the `label` column must hold them as the data does"
        )
    groups = _by_spelling(unlisted) if merge_spellings else {one: [one] for one in unlisted}
    check_limit("classes", len(specs) + len(groups))
    usual = {
        _usual(spellings, counts) if merge_spellings else spellings[0]: spellings
        for spellings in groups.values()
    }
    for label in sorted(usual):
        index.update(dict.fromkeys(usual[label], len(specs)))
        specs.append(ClassSpec(label=label))
    classes = ClassList(classes=tuple(specs), template=listed.template)
    classes.check()
    notes = [*_merge_notes(classes, index), *_name_notes(classes)]
    if listed.classes and usual:
        notes.append(
            f"Added classes for labels that are not listed: {errors.listed(sorted(usual))}."
        )
    return ResolvedClasses(classes, _lookup(labels, index), notes)


def _lookup(labels: Sequence[str], index: dict[str, int]) -> NDArray[np.int32]:
    return np.fromiter((index.get(label, NO_LABEL) for label in labels), np.int32, len(labels))


def _by_spelling(labels: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for label in labels:
        groups.setdefault(spelling_key(label), []).append(label)
    return groups


def _usual(spellings: list[str], counts: Counter[str]) -> str:
    """The commonest spelling, without stray spaces."""
    totals = Counter[str]()
    for spelling in spellings:
        totals[spelling.strip()] += counts[spelling]
    return min(totals, key=lambda label: (-totals[label], label))


def _keep_apart(index: dict[str, int], specs: list[ClassSpec]) -> None:
    """Give each listed class to one folder at most, and the folder's own spelling to the class."""
    claims = Counter(index.values())
    for label, at in index.items():
        if at >= 0 and specs[at].label != label:
            if claims[at] == 1:
                specs[at] = specs[at].model_copy(update={"label": label})
            else:
                index[label] = UNKNOWN_LABEL


def _merge_notes(classes: ClassList, index: dict[str, int]) -> Iterator[str]:
    spellings: dict[int, list[str]] = {}
    for label, at in index.items():
        spellings.setdefault(at, []).append(label)
    merged = [
        f"{errors.listed(group, 5)} as {classes.classes[at].label!r}"
        for at, group in spellings.items()
        if len(group) > 1
    ]
    if merged:
        more = f"; and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        yield (
            f"Merged the spellings {'; '.join(merged[:5])}{more}. "
            "List them in --classes to keep them apart."
        )


def _name_notes(classes: ClassList) -> Iterator[str]:
    names = dict(zip(classes.labels, classes.names(), strict=True))
    opaque = [key for key, name in names.items() if is_opaque(name)]
    if opaque:
        yield (
            f"The model cannot read the names of {errors.listed(opaque)}, so those classes are "
            "scored from their images. Give them English names with --classes."
        )
    counts = Counter(map(spelling_key, names.values()))
    if shared := [key for key, name in names.items() if counts[spelling_key(name)] > 1]:
        yield (
            f"{errors.listed(shared, 4)} share a name with another class. They are kept apart, "
            "and told apart by their images. Give them different names with --classes."
        )
