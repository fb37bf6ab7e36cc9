"""The formats that any table may come in: a class list, a sheet or a folder's metadata."""

from collections.abc import Collection

from labelsieve.datasets.formats import csv_file, json_records, parquet
from labelsieve.datasets.probe import Probe
from labelsieve.datasets.table import Table


def parse_table(probe: Probe, known: Collection[str] = ()) -> Table:
    """Parquet, JSON or CSV. `known` column names help to find the header of a CSV file."""
    if parquet.detect(probe):
        return parquet.parse(probe)
    return json_records.parse(probe) if json_records.detect(probe) else csv_file.parse(probe, known)
