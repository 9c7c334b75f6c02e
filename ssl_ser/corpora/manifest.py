"""A user's own corpus: a table with a row for each clip, or a path pattern that stands for one."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ssl_ser.corpora.columns import (
    ALIASES,
    CHANNELS,
    FALLBACKS,
    SECONDS_IN,
    SPLIT_NAMES,
    name_columns,
    parse_time,
    split_of,
    standard_column,
    unit_of,
)
from ssl_ser.corpora.description import Description, is_description, read_description
from ssl_ser.corpora.labels import commonest_spellings, fold
from ssl_ser.corpora.locating import locate_files
from ssl_ser.corpora.patterns import match_pattern
from ssl_ser.corpora.problems import Problem, refuse
from ssl_ser.corpora.raters import merge_rows
from ssl_ser.corpora.table import Row, read_table
from ssl_ser.corpora.utterance import Utterance, parse_number
from ssl_ser.errors import InputError, require, some

__all__ = ["SPLIT_NAMES", "read_described", "read_manifest", "standard_column"]

_VOTES = "votes_"
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "-"}
_NO_SPEAKER = {"", "unknown", "n/a", "#n/a", "?", "-"}
_TOTALS = {"total", "totals", "grand total", "sum"}
_MISSING = (
    "there is no such file. Correct or remove the row. Relative paths start from the manifest's folder, "
    "or from `root:` in a description."
)


def read_manifest(path: Path) -> list[Utterance]:
    """Read a table of clips, or the YAML description of one."""
    return read_described(read_description(path) if is_description(path) else Description(manifest=str(path)))


def read_described(description: Description) -> list[Utterance]:
    origin = description.source
    rows, units = _manifest_rows(description) if description.manifest else (match_pattern(description.pattern), {})
    for column in rows[0].cells.keys() - {"path", "label", "start", "end"}:
        spellings = commonest_spellings(row.cells[column] for row in rows)
        for row in rows:
            row.cells[column] = spellings[row.cells[column]]
    absent = [column for column in description.scales if column not in rows[0].cells]
    require(not absent, f"A scale is declared for {some(absent)}, but {origin} has no such column. Correct the name.")
    # A `channel` of phone and studio, or a `raw` of yes and no, is a column like any other.
    technical = {
        "channel": all(fold(row.cells.get("channel", "")) in CHANNELS for row in rows),
        "raw": all(re.fullmatch(r"([a-zA-Z]\w*:[\d:]+)?", row.cells.get("raw", "")) for row in rows),
    }
    utterances, problems = [], []
    for line, cells in rows:
        channel, raw = (cells.pop(name, "") if used else "" for name, used in technical.items())
        try:
            utterance = _utterance(cells, units)
        except InputError as error:
            problems.append(Problem("bad row", origin, line or None, "" if line else cells["path"], str(error)))
            continue
        if not os.path.isfile(utterance.path):
            problems.append(Problem("missing", origin, line or None, utterance.path, _MISSING))
            continue
        utterances.append(
            replace(
                utterance,
                channel=CHANNELS[fold(channel or description.channel)],
                raw=raw or description.raw or None,
                scales=description.scales,
                line=line or None,
            )
        )
    refuse(problems)
    vote = bool(description.raters) or len(description.columns.get("label", ())) > 1
    return merge_rows(origin, utterances, vote)


def _manifest_rows(description: Description) -> tuple[list[Row], dict[str, float]]:
    """The rows under standard names and with absolute paths; and the seconds in each column's unit of time."""
    path, given = Path(description.manifest), description.columns
    rows = read_table(path, given.get("path") or (*ALIASES["path"], *FALLBACKS["path"]), description.sheet or None)
    require(rows, f"{path} has a header but no rows. Add a row for each clip.")
    other_raters = given.get("label", [])[1:]
    chosen = {name: headings[0] for name, headings in given.items()} | {own: own for own in other_raters}
    names = name_columns(str(path), rows, chosen)
    require("path" in names.values(), f"{path} has no column left for the path. Name it under `columns:`.")
    column = next(heading for heading, name in names.items() if name == "path")
    units = {name: unit_of(heading) or SECONDS_IN[description.time_unit] for heading, name in names.items()}
    if len(rows) > 1 and not rows[0].cells[column] and (stated := _units_row(rows[0], names)):
        rows, units = rows[1:], units | stated
    if len(rows) > 1 and fold(rows[-1].cells[column]).rstrip(":") in _TOTALS:
        rows = rows[:-1]
    written_paths = dict.fromkeys(row.cells[column] for row in rows if row.cells[column])
    files = locate_files(Path(description.root or path.absolute().parent), written_paths)
    derived = (
        {row.cells["path"]: row.cells for row in match_pattern(description.pattern)} if description.pattern else {}
    )
    blank = dict.fromkeys(next(iter(derived.values()), ()), "")
    named = []
    for line, written in rows:
        cells = {names[heading]: cell for heading, cell in written.items() if heading not in other_raters}
        cells["path"] = files.get(cells["path"], "")
        cells = blank | cells | {key: own for key, own in derived.get(cells["path"], {}).items() if not cells.get(key)}
        named.append(Row(line, cells))
        named += (Row(line, cells | {"label": written[heading]}) for heading in other_raters)
    return named, units


def _units_row(row: Row, names: Mapping[str, str]) -> dict[str, float]:
    """Some sheets give the units in a row of their own, under the header."""
    written = {names[heading]: fold(cell).strip("()[]") for heading, cell in row.cells.items()}
    return {name: SECONDS_IN[unit] for name, unit in written.items() if unit in SECONDS_IN}


def _utterance(cells: Mapping[str, str], units: Mapping[str, float]) -> Utterance:
    require(cells["path"], "the path is empty. Fill it in or remove the row.")
    further = {
        column: cell
        for column, cell in cells.items()
        if (column == "sex" or column not in ALIASES) and cell.lower() not in _NO_VALUE
    }
    split, test_set = None, ""
    if written := cells.get("split"):
        understood = split_of(written)
        if not understood:
            raise InputError(f"the split is {written!r}. Write train, validation, test, or test1, test2 and so on.")
        split, test_set = understood
    start, end = _span(cells, units)
    speaker = cells.get("speaker", "")
    return Utterance(
        path=cells["path"],
        corpus=cells.get("corpus", ""),
        speaker=None if speaker.lower() in _NO_SPEAKER else speaker,
        label=cells.get("label") or None,
        votes={c.removeprefix(_VOTES): _count(c, cell) for c, cell in further.items() if c.startswith(_VOTES)},
        targets={column: cell for column, cell in further.items() if not column.startswith(_VOTES)}
        | ({"test_set": test_set} if test_set else {}),
        split=split,
        start=start,
        end=end,
    )


def _span(cells: Mapping[str, str], units: Mapping[str, float]) -> tuple[float | None, float | None]:
    def seconds(column: str) -> float | None:
        text = cells.get(column, "")
        return None if text.lower() in _NO_VALUE else parse_time(column, text, units.get(column, 1))

    start, end = seconds("start"), seconds("end")
    if start is not None and "end" not in cells and (duration := seconds("duration")) is not None:
        end = round(start + duration, 9)
    require(
        start is not None or end is None or "start" not in cells,
        "it has an end but no start. Fill the start in; the beginning of the file is 0.",
    )
    require(end is None or end > (start or 0), f"the end, {end} s, is not after the start. Correct the times.")
    return start, end


def _count(column: str, text: str) -> float:
    number = parse_number(text)
    if number is None or number < 0:
        raise InputError(f"{column} is {text!r}. Write a plain number, 0 or more.")
    return number
