"""Delimited text, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from ssl_ser.corpora.labels import fold
from ssl_ser.errors import InputError, require, some

MAX_BYTES = 2**30
_HEADER_WITHIN = 100
_SEPARATORS = ",;\t|"


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


def column_name(text: str) -> str:
    return re.sub(r"[\s\-]+", "_", fold(text).lstrip("# "))


def read_table(path: Path, key_columns: Collection[str]) -> list[Row]:
    """The non-empty rows under the header, which is known by holding one of `key_columns`. All cells stay text."""
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than 1 GiB. Split it, and list the parts.")
    # A byte-order mark decides, then the first of these that fits. Guessing by statistics misreads short UTF-8 files.
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    lines = list(io.StringIO(text, newline=None))
    header_index, separator = _find_header(path, lines, key_columns)
    reader = csv.reader(lines[header_index:], delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        header = [column_name(cell) or f"column_{i}" for i, cell in enumerate(next(reader), 1)]
        repeated = sorted({name for name in header if header.count(name) > 1})
        require(not repeated, f"{path} has more than one column named {some(repeated)}. Rename or remove the extras.")
        line = header_index + reader.line_num + 1
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line} has {len(cells)} cells but the header has {len(header)}. "
                    f"Put double quotes around a value that holds {separator!r}."
                )
            if any(cell.count(separator) >= len(header) - 1 and "\n" in cell for cell in raw):
                raise InputError(f"{path}, line {line} opens a quote that swallows the next rows. Close or remove it.")
            if any(cells) and [column_name(cell) for cell in cells[:2]] != header[:2]:
                rows.append(Row(line, dict(zip(header, cells + [""] * len(header), strict=False))))
            line = header_index + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {header_index + reader.line_num}: {error}. Look for an open quote.") from error
    return rows


def _find_header(path: Path, lines: list[str], key_columns: Collection[str]) -> tuple[int, str]:
    """The widest of the first lines that names a key column: a title may well be the word 'Audio'."""
    candidates = []
    for index, line in islice(((i, line) for i, line in enumerate(lines) if line.strip()), _HEADER_WITHIN):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:65536]], delimiter=separator, skipinitialspace=True))
            if any(column_name(cell) in key_columns for cell in cells):
                candidates.append((sum(bool(cell.strip()) for cell in cells), index, separator))
    require(
        candidates,
        f"{path} has no header row with a column named {' or '.join(key_columns)}. "
        "Add one, and save the file as CSV or TSV.",
    )
    return max(candidates, key=lambda candidate: candidate[0])[1:]
