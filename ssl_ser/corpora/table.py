"""Tables, as people, spreadsheets and scripts save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from ssl_ser.corpora.labels import fold
from ssl_ser.corpora.problems import Problem, refuse
from ssl_ser.corpora.records import Record, json_records, parquet_records, refuse_large, workbook_sheets
from ssl_ser.errors import InputError, require, some

_HEADER_WITHIN = 100
_MAX_COLUMNS = 16384
_SEPARATORS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_INVISIBLE = dict.fromkeys((0x200B, 0x2060, 0xFEFF))
_QUOTED_DIGITS = re.compile(r'="\d+"')  # how exports keep Excel from dropping leading zeros
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # around text that was pasted from Markdown
_GUARDED = re.compile(r"'(?=\s*[=+\-@])")  # how this package, and spreadsheets, keep text from running as a formula

Line = tuple[int, Sequence[str]]


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    return re.sub(r"[\s\-]+", "_", fold(_clean(text)).strip("#*: "))


def read_text(path: Path) -> str:
    # A byte-order mark decides, then the first of these that fits. Guessing by statistics misreads short UTF-8 files.
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    return _FENCE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def read_table(path: Path, key_columns: Collection[str], sheet: str | None = None) -> list[Row]:
    """The non-empty rows under the header, which is known by holding one of `key_columns`. All cells stay text."""
    refuse_large(path, size=path.stat().st_size)
    with path.open("rb") as stream:
        magic = stream.read(4)
    if magic == b"PAR1":
        return _from_records(path, parquet_records(path), key_columns)
    if magic in _WORKBOOKS:
        return _rows(path, _sheet_lines(path, key_columns, sheet))
    text = read_text(path)
    refuse_large(path, rows=text.count("\n") - 1)
    if re.match(r'\s*(\[\s*)?\{\s*"', text) or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return _from_records(path, json_records(path, text), key_columns)
    return _rows(path, _delimited_lines(path, text, key_columns))


def _clean(cell: str) -> str:
    cell = (cell if cell.isascii() else cell.translate(_INVISIBLE)).strip()
    if _QUOTED_DIGITS.fullmatch(cell):
        return cell[2:-1]
    return cell[1:].strip() if _GUARDED.match(cell) else cell


def _rows(path: Path, lines: Iterator[Line]) -> list[Row]:
    """The first line is the header."""
    header = [column_name(cell) or f"column_{i}" for i, cell in enumerate(next(lines)[1], 1)]
    repeated = sorted(name for name, count in Counter(header).items() if count > 1)
    require(not repeated, f"{path} has more than one column named {some(repeated)}. Rename or remove the extras.")
    rows = []
    for line, raw in lines:
        cells = list(map(_clean, raw))
        if any(cells) and not all(column_name(cell) == name for cell, name in zip(cells[:2], header, strict=False)):
            rows.append(Row(line, dict(zip(header, cells + [""] * len(header), strict=False))))
    return rows


def _from_records(path: Path, records: Iterable[Record], key_columns: Collection[str]) -> list[Row]:
    rows = [Row(line, {column_name(key): _clean(cell) for key, cell in own.items()}) for line, own in records]
    blank = {name: "" for row in rows for name in row.cells}
    require(len(blank) <= _MAX_COLUMNS, f"{path} has over {_MAX_COLUMNS} keys. Give each clip the same ones.")
    require(not rows or blank.keys() & set(key_columns), _no_header(path, key_columns))
    return [Row(row.line, blank | row.cells) for row in rows if any(row.cells.values())]


def _sheet_lines(path: Path, key_columns: Collection[str], sheet: str | None) -> Iterator[Line]:
    sheets = workbook_sheets(path)
    names = [name for name in sheets if sheet is None or fold(name) == fold(sheet)]
    require(names, f"{path} has no visible sheet named {sheet}. Choose from: {some(sheets)}.")
    headers = {name: max(_headers(enumerate(sheets[name]), key_columns), default=None) for name in names}
    found = {name: -header[1] for name, header in headers.items() if header}
    require(found, _no_header(path, key_columns))
    name, index = next(iter(found.items()))
    require(
        len(found) == 1,
        f"{path} lists clips in the sheets {some(found)}. Keep one, or choose in a description: sheet: {name}",
    )
    return islice(enumerate(sheets[name], 1), index, None)


def _delimited_lines(path: Path, text: str, key_columns: Collection[str]) -> Iterator[Line]:
    lines = list(io.StringIO(text))
    candidates = []
    for separator in _SEPARATORS:
        split = (next(csv.reader([own[:65536]], delimiter=separator, skipinitialspace=True)) for own in lines)
        candidates += [(*header, separator) for header in _headers(enumerate(split), key_columns)]
    require(candidates, _no_header(path, key_columns))
    _, minus_index, separator = max(candidates, key=lambda candidate: candidate[:2])
    reader = csv.reader(lines[-minus_index:], delimiter=separator, skipinitialspace=True)
    line, width, problems = 1 - minus_index, 0, []
    try:
        for cells in reader:
            width = width or len(cells)
            if any(cell.strip() for cell in cells[width:]):
                message = (
                    f"it has {len(cells)} cells but the header has {width}. "
                    f"Put double quotes around a value that holds {separator!r}."
                )
                problems.append(Problem("bad row", str(path), line, "", message))
            elif any("\n" in cell and cell.count(separator) >= width - 1 for cell in cells):
                raise InputError(f"{path}, line {line} opens a quote that swallows the next rows. Close or remove it.")
            else:
                yield line, cells
            line = reader.line_num + 1 - minus_index
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num - minus_index}: {error}. Look for an open quote.") from error
    refuse(problems)


def _headers(lines: Iterable[Line], key_columns: Collection[str]) -> Iterator[tuple[int, int]]:
    """The first lines that name a key column, as (words, -index). The best is the greatest: a title may be 'Audio'."""
    for index, cells in islice((line for line in lines if any(line[1])), _HEADER_WITHIN):
        if any(column_name(cell) in key_columns for cell in cells):
            yield sum(any(map(str.isalpha, cell)) for cell in cells), -index


def _no_header(path: Path, key_columns: Collection[str]) -> str:
    return (
        f"{path} has no header row with a column named {' or '.join(islice(key_columns, 5))}. Add one to a CSV, TSV, "
        "Excel, JSON Lines or Parquet file, or name the column in a description: columns: {path: its heading}"
    )
