"""Tables that are no data set, such as class lists and answer sheets."""

import os
from collections.abc import Collection

from labelsieve.datasets.dataset import Origin
from labelsieve.datasets.finder import Finder
from labelsieve.datasets.formats.any_table import parse_table
from labelsieve.datasets.probe import Probe
from labelsieve.datasets.storage import Storage, locate
from labelsieve.datasets.table import Table


def read_table(
    path: str | os.PathLike[str], *, known: Collection[str] = (), storage: Storage | None = None
) -> Table:
    """`parse_table` of the file at a path or a URL."""
    probe = Probe(Origin(data=os.fspath(path)), locate(path), Finder(storage or Storage()))
    return parse_table(probe, known)
