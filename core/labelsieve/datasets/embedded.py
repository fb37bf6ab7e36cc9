"""Images that are stored inside a Parquet file, read a few at a time."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from labelsieve.datasets.storage import Storage

ROWS_A_BATCH = 64


def open_parquet(file: IO[bytes]) -> pq.ParquetFile:
    """A Parquet file that is read page by page: one row group may hold every image."""
    return pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)


def read_cells(
    storage: Storage, location: str, column: str, rows: Sequence[int]
) -> Generator[bytes | None, None, None]:
    """The bytes in a column at ascending `rows`. Row groups without one of them are skipped."""
    wanted = np.asarray(rows)
    with storage.open(location) as file:
        parquet, start = open_parquet(file), 0
        for group in range(parquet.num_row_groups):
            end = start + parquet.metadata.row_group(group).num_rows
            inside = _between(wanted, start, end) - start
            if len(inside):
                with closing(_read_group(parquet, group, column, inside)) as cells:
                    yield from cells
            start = end


def _between(ascending: np.ndarray, start: int, end: int) -> np.ndarray:
    return ascending[slice(*np.searchsorted(ascending, [start, end]))]


def _read_group(
    parquet: pq.ParquetFile, group: int, column: str, rows: np.ndarray
) -> Generator[bytes | None, None, None]:
    start = 0
    batches: Iterator[pa.RecordBatch] = parquet.iter_batches(
        ROWS_A_BATCH, [group], [column], use_threads=False
    )
    for batch in batches:
        cells = batch.column(0).take(_between(rows, start, start + len(batch)) - start)
        if pa.types.is_struct(cells.type):
            cells = cells.flatten()[cells.type.get_field_index("bytes")]
        yield from cells.to_pylist()
        start += len(batch)
        if start > rows[-1]:
            return
