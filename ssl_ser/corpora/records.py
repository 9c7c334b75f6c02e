"""Tables whose cells have types (JSON, Parquet and workbooks), turned into text as a CSV would hold it."""

import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ssl_ser.errors import InputError, require

MAX_BYTES = 2**30
MAX_ROWS = 5_000_000
Record = tuple[int, dict[str, str]]  # with its line


def refuse_large(path: Path, size: int = 0, rows: int = 0) -> None:
    require(size <= MAX_BYTES, f"{path} holds more than 1 GiB. Split it, and list the parts.")
    require(rows <= MAX_ROWS, f"{path} has more than {MAX_ROWS:,} rows. Split it, and list the parts.")


def json_records(path: Path, text: str) -> Iterator[Record]:
    """JSON Lines; or one document, which is a list of objects or an object of them by id."""
    decoder, position, line = json.JSONDecoder(), 0, 1
    while position < len(text):
        if text[position].isspace() or text[position] == "\N{ZERO WIDTH NO-BREAK SPACE}":
            line += text[position] == "\n"
            position += 1
            continue
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno} is not valid JSON ({error.msg}). Correct it.") from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line} is too deep or long to read. Write one object a clip.") from None
        if isinstance(value, dict) and len(value) > 1 and all(isinstance(own, dict) for own in value.values()):
            value = _by_row(value) if all(key.isdecimal() for key in next(iter(value.values()))) else [*value.values()]
        for number, entry in enumerate(value, 1) if isinstance(value, list) else [(line, value)]:
            require(isinstance(entry, dict), f'{path}, line {line} holds no object. Write {{"path": ...}} a clip.')
            yield number, dict(_flattened(entry))
        line, position = line + text.count("\n", position, end), end


def parquet_records(path: Path) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            refuse_large(path, rows=file.metadata.num_rows)
            classes = _class_names(file.schema_arrow.metadata or {})
            entries = (entry for batch in file.iter_batches() for entry in batch.to_pylist())
            for number, entry in enumerate(entries, 1):
                entry |= {column: names.get(entry[column]) for column, names in classes.items() if column in entry}
                yield number, dict(_flattened(entry))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Export it again.") from None


def workbook_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The cells of each visible sheet of an Excel or OpenDocument file. Excel's merged cells fill their rows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets, excel = {}, True
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                refuse_large(path, size=sum(member.file_size for member in archive.infolist()))
                excel = "content.xml" not in archive.namelist()
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            for name in [own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible]:
                sheet = book.get_sheet_by_name(name, load_merged_cells=excel)
                cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                grid = sheets[name] = [list(map(_text, row)) for row in cells]
                for (top, left), (bottom, _) in (sheet.merged_cell_ranges or ()) if excel else ():
                    for row in grid[top + 1 : bottom + 1]:
                        row[left : left + 1] = grid[top][left : left + 1]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it as .xlsx with no password.") from None
    return sheets


def _by_row(columns: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    """pandas writes an object for each column, keyed by row number."""
    return [{name: cells.get(row) for name, cells in columns.items()} for row in next(iter(columns.values()))]


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, dict[int, str]]:
    """The `datasets` library stores a class as its index, and the names beside the table."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {name: dict(enumerate(own["names"])) for name, own in features.items() if "names" in own}


def _flattened(entry: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """{"votes": {"sad": 2}} has the column votes_sad."""
    for key, value in entry.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}_")
        elif not isinstance(value, bytes):
            yield f"{prefix}{key}", _text(value)


def _text(value: object) -> str:
    """Spreadsheets and data frames hold the speaker 3 as 3.0, and a gap as NaN."""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, list):
        return ";".join(map(_text, value))
    return "" if value is None else str(getattr(value, "value", value))  # a workbook's error has its text there
