"""Where the package keeps files, and how it writes them so that a kill never leaves half of one."""

import csv
import glob
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from platformdirs import user_cache_path

from ssl_ser.errors import InputError, require

PARTIAL = ".partial"
_FORMULA = re.compile(r"\s*[=+\-@](?!\d+(\.\d+)?$)")


def cache_folder() -> Path:
    return Path(os.environ.get("SSL_SER_CACHE") or user_cache_path("ssl-ser")).expanduser()


def corpora_folder() -> Path:
    return Path(os.environ.get("SSL_SER_DATA") or cache_folder() / "corpora").expanduser()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        remove(scratch)


@contextmanager
def atomic_text(path: Path) -> Iterator[TextIO]:
    with (
        atomically(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        yield stream


def remove_leftovers(path: Path) -> None:
    """Remove what killed writers of `path` left. Only for a caller that knows no other to be at work."""
    for scratch in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}{PARTIAL}"):
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def refuse_other_file(path: Path, start: bytes = b"", end: bytes = b"", option: str = "--output") -> None:
    """An output may replace only an earlier one, which is known by how it starts or ends."""
    if not path.exists():
        return
    require(path.is_file(), f"{path} is not a file. Give {option} a file's name.")
    with path.open("rb") as stream:
        head, size = stream.read(len(start)), stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - len(end)))
        ours = not size or (head == start and stream.read() == end)
    require(ours, f"{path} exists and is not an earlier output of this command. Choose another {option}.")


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Restore it from a good copy.") from error
    require(isinstance(content, dict), f"{path} does not hold a JSON object. Restore it from a good copy.")
    return content


def check_format(content: dict[str, Any], version: int, path: Path) -> None:
    found = content.get("format_version")
    require(found is not None, f"{path} was not written by ssl-ser: it has no format_version.")
    require(found == version, f"{path} has format {found}, and this release reads format {version}. Upgrade ssl-ser.")


def write_rows(stream: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV. An apostrophe goes before any text that a spreadsheet would run as a formula."""
    csv.writer(stream).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows
    )


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with atomic_text(path) as stream:
        write_rows(stream, rows)
