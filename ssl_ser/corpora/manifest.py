"""A user's own corpus: a table with a row for each clip."""

import logging
import os
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from ssl_ser.corpora.labels import commonest_spellings, fold
from ssl_ser.corpora.table import Row, column_name, read_table
from ssl_ser.corpora.utterance import Utterance, parse_number
from ssl_ser.errors import InputError, require, some

log = logging.getLogger(__name__)

_ALIASES = {
    "path": ("path", "file", "wav", "audio", "file_name", "filename", "file_path", "filepath", "audio_path"),
    "label": ("label", "emotion", "emo"),
    "speaker": ("speaker", "speaker_id", "spk", "actor"),
    "corpus": ("corpus",),
    "split": ("split",),
    "start": ("start", "start_time"),
    "end": ("end", "end_time"),
    "sex": ("sex", "gender"),
}
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "devel", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_VOTES = "votes_"
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "-"}


def standard_column(text: str) -> str:
    """The name that a manifest's column of this heading goes by."""
    name = column_name(text)
    return next((standard for standard, aliases in _ALIASES.items() if name in aliases), name)


def read_manifest(path: Path) -> list[Utterance]:
    rows = read_table(path, _ALIASES["path"])
    require(rows, f"{path} has a header but no rows. Add a row for each clip.")
    names = _standard_names(path, list(rows[0].cells))
    rows = [Row(row.line, {names[column]: cell for column, cell in row.cells.items()}) for row in rows]
    for column in rows[0].cells.keys() - {"path", "label"}:
        spellings = commonest_spellings(row.cells[column] for row in rows)
        for row in rows:
            row.cells[column] = spellings[row.cells[column]]

    clips: dict[tuple[str, float | None, float | None], tuple[int, Utterance]] = {}
    for row in rows:
        try:
            utterance = _utterance(path, row.cells)
            line, first = clips.setdefault((utterance.path, utterance.start, utterance.end), (row.line, utterance))
            require(
                first == utterance,
                f"{utterance} is also on line {line}, with other values. Keep one row for each clip; "
                "raters' votes go in columns named votes_<class>.",
            )
        except InputError as error:
            raise InputError(f"{path}, line {row.line}: {error}") from None
    if len(clips) < len(rows):
        log.warning(f"{path}: left out {len(rows) - len(clips)} rows that repeat an earlier one.")
    missing = [f"line {line}: {clip.path}" for line, clip in clips.values() if not os.path.isfile(clip.path)]
    require(
        not missing,
        f"{path} names {len(missing)} files that do not exist ({some(missing, 5, '; ')}). "
        "Correct or remove these rows; relative paths start from the manifest's folder.",
    )
    return [utterance for _, utterance in clips.values()]


def _standard_names(path: Path, header: list[str]) -> dict[str, str]:
    names = {column: column for column in header}
    for name, aliases in _ALIASES.items():
        found = [column for column in header if column in aliases]
        require(len(found) < 2, f"{path}: columns {' and '.join(found)} could each be the {name}. Rename all but one.")
        names.update(dict.fromkeys(found, name))
    return names


def _utterance(manifest: Path, cells: Mapping[str, str]) -> Utterance:
    require(cells["path"], "the path is empty. Fill it in or remove the row.")
    split = fold(cells.get("split", ""))
    require(not split or split in SPLIT_NAMES, f"the split is {split!r}. Write train, validation or test.")
    further = {
        column: cell
        for column, cell in cells.items()
        if (column == "sex" or column not in _ALIASES) and cell.lower() not in _NO_VALUE
    }
    start, end = (_amount(column, cells[column]) if cells.get(column) else None for column in ("start", "end"))
    require(end is None or end > (start or 0), f"the end, {end}, is not after the start. Give both in seconds.")
    return Utterance(
        path=_locate(manifest.parent, cells["path"]),
        corpus=cells.get("corpus", ""),
        speaker=cells.get("speaker") or None,
        label=cells.get("label") or None,
        votes={c.removeprefix(_VOTES): _amount(c, cell) for c, cell in further.items() if c.startswith(_VOTES)},
        targets={column: cell for column, cell in further.items() if not column.startswith(_VOTES)},
        split=SPLIT_NAMES.get(split),
        start=start,
        end=end,
    )


def _amount(column: str, text: str) -> float:
    number = parse_number(text)
    if number is None or number < 0:
        raise InputError(f"{column} is {text!r}. Write a plain number, 0 or more.")
    return number


def _locate(folder: Path, written: str) -> str:
    """Windows writes backslashes, and macOS stores accents as separate characters."""
    slashed = written.replace("\\", "/")
    forms = (slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed), written)
    paths = [os.path.normpath(os.path.join(folder, os.path.expanduser(form))) for form in dict.fromkeys(forms)]
    return next((path for path in paths[1:] if not os.path.exists(paths[0]) and os.path.exists(path)), paths[0])
