"""CSV and its relatives: read as people save them, and written safely for a spreadsheet."""

import codecs
import csv
import io
import itertools
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from labelsieve.datasets.image_files import has_image_suffix
from labelsieve.datasets.table import name_key
from labelsieve.errors import InputError

RowTest = Callable[[list[str]], bool]

_LINES_TO_SEARCH = 50
_ROWS_A_WRITE = 50_000
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first. Apostrophes
# already there get one more, so that taking one away always gives the text back.
_FORMULA = r"'*[ \t\r\n]*[-=+@]"
_NUMBER = r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_WORDS = r"[-+@][\pL\pN_ ./\\-]*"
_ESCAPED = re.compile("'" + _FORMULA)
_QUOTING = re.compile(r"""(?<![^,;|\s])"(?:[^"]|"")*+"|["'~\\]""")
_SPACED_PAIR = re.compile(r"([^\s,;|]+) [^\s,;|]+")


class Grid(NamedTuple):
    """The cells of a delimited file, from its header down, without the blank rows."""

    rows: list[list[str]]
    lines: list[int]
    """The line on which each row starts."""
    separator: str
    has_header: bool


def parse(text: str, origin: str, known: Collection[str], is_data: RowTest | None = None) -> Grid:
    """Split text into cells, leaving out titles above the header.

    The header is above the first row that names an image file or, if none does, that `is_data`.
    """
    separator = _separator(text)
    lines_in = io.StringIO(text, newline="")
    reader = csv.reader(lines_in, delimiter=separator, skipinitialspace=True, strict=True)
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            # A table that a language model wrote is often pasted with its Markdown fence.
            if "".join(row).strip() and not row[0].startswith("```"):
                rows.append(row)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{origin}, line {line}: a quoted cell does not end as it should ({error}). "
            'Put the whole cell in quotation marks, and write one inside it as ""'
        ) from None
    if not rows:
        raise InputError(f"{origin} is empty")
    if _ESCAPED.search(text):
        rows = [[cell[1:] if _ESCAPED.match(cell) else cell for cell in row] for row in rows]
    top = rows[:_LINES_TO_SEARCH]
    is_data = names_an_image if not is_data or any(map(names_an_image, top)) else is_data
    data = next((at for at, row in enumerate(top) if is_data(row)), len(top))
    start = _header(top, lines, data, {name_key(name) for name in known})
    return Grid(rows[start:], lines[start:], separator, has_header=start < data)


def _separator(text: str) -> str:
    import clevercsv

    # The quoting is known, so the sniffer is shown none to guess at.
    bare = _QUOTING.sub("a", text[:100_000])
    lines = (line for line in io.StringIO(bare, newline=None) if line.strip())
    sample = "".join(itertools.islice(lines, _LINES_TO_SEARCH))
    pair = _SPACED_PAIR.fullmatch(sample.partition("\n")[0].strip())
    if pair and has_image_suffix(pair[1]) and not has_image_suffix(pair[0]):
        return " "  # The lists that come with research data sets: "n01/a.jpg 7".
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t|")) if sample else None
    return (dialect and dialect.delimiter) or ","


def _header(rows: list[list[str]], lines: list[int], data: int, known: set[str]) -> int:
    """Where the header is, above the row `data`; or `data` itself if there is none."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    matches = [len(known.intersection(map(name_key, row))) for row in rows[:data]]
    if any(matches):
        return max(range(data), key=lambda at: (matches[at], min(filled[at], 2)))
    # No name is familiar. A title has fewer cells than the table, or a blank line below it.
    usual = min(2, sorted(filled)[len(filled) // 2])
    full = [at for at in range(data) if filled[at] >= usual]
    if data == len(rows):
        return full[0]
    starts = [at for at in full if at - 1 not in full or lines[at] > lines[at - 1] + 1]
    return starts[-1] if starts else data


def names_an_image(row: list[str]) -> bool:
    """Whether a row holds the name of an image file, which a header never does."""
    return any(map(has_image_suffix, row))


def write_csv(
    path: str | os.PathLike[str],
    table: pa.Table,
    *,
    separator: str = ",",
    header: bool = True,
    keep_words: bool = False,
) -> int:
    """Write a table so that a spreadsheet runs none of it, and `read_table` gives its text back.

    A null or a NaN is an empty cell. The file is UTF-8, with the byte-order mark that Excel needs
    if any of it is not ASCII. With `keep_words`, for files that programs read, cells such as
    `-a.jpg` and `+ve`, which can do no harm, get no apostrophe. Returns how many cells got one.
    """
    harmless = f"^({_NUMBER}|{_WORDS})$" if keep_words else f"^{_NUMBER}$"
    names = pa.table([[name] for name in table.column_names], table.column_names)
    blocks, marked = [], 0
    for batch in (names.to_batches() if header else []) + table.to_batches(_ROWS_A_WRITE):
        cells, counts = zip(*(_cells(c, separator, harmless) for c in batch.columns), strict=True)
        lines = pc.binary_join_element_wise(*cells, separator).to_pylist()
        blocks.append("\n".join([*lines, ""]).encode())
        marked += sum(counts)
    with Path(path).open("wb") as file:
        if not all(block.isascii() for block in blocks):
            file.write(codecs.BOM_UTF8)
        file.writelines(blocks)
    return marked


def formula_notes(marked: int) -> list[str]:
    """What to tell the user of the cells that `write_csv` gave an apostrophe."""
    note = (
        f"{marked:,} cells that a spreadsheet would run as formulas start with an apostrophe. "
        "An export to Parquet has them exactly."
    )
    return [note] if marked else []


def _cells(column: pa.Array, separator: str, harmless: str) -> tuple[pa.Array, int]:
    """A column as it is written, and how many of its cells would have been run as formulas."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    text = column.cast(pa.string()).fill_null("")
    if pa.types.is_primitive(column.type) and not pa.types.is_temporal(column.type):
        return text, 0
    runs = pc.match_substring_regex(text, "^" + _FORMULA)
    if runs.true_count:
        runs = pc.and_not(runs, pc.match_substring_regex(text, harmless))
        text = pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
    # Every usual separator is quoted, as a spreadsheet splits at the one of its own locale.
    special = pc.match_substring_regex(text, f'^ |[",;|\t\r\n{separator}]')
    if special.true_count:
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(special, quoted, text)
    return text, runs.true_count
