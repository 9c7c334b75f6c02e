"""Scores and summaries as rows, in CSV or JSON Lines."""

import csv
import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

from ssl_ser.errors import require, some
from ssl_ser.inference.recordings import Window
from ssl_ser.inference.summary import Summary
from ssl_ser.models.prediction import Prediction
from ssl_ser.storage import refuse_other_file, write_rows

FORMAT = 1
_FORMS = {".jsonl": "jsonl", ".ndjson": "jsonl"}
_OTHER_FORMS = (".json", ".xlsx", ".xls", ".parquet", ".tsv")
_SCORES = ("file", "channel", "start", "end", "status", "prediction")
_SUMMARY = ("file", "channel", "seconds", "speech_seconds", "status", "prediction")


@dataclass(frozen=True)
class Table:
    """The two tables' columns for one model. A row is a list of cells in that order."""

    labels: Sequence[str]
    targets: Sequence[str]
    speakers: bool

    @property
    def score_columns(self) -> list[str]:
        return [*_SCORES, *self._value_columns]

    @property
    def summary_columns(self) -> list[str]:
        shares = (f"share_{name}" for name in self.labels)
        return [*_SUMMARY, *self._value_columns, *shares, "windows", "uncertain_seconds", "narrowband"]

    def score_row(self, file: str, speaker: str | None, window: Window) -> list[object]:
        times = [None if math.isnan(time) else round(time, 3) for time in (window.start, window.end)]
        return [file, _channel(window.channel), *times, *self._values(window.prediction, speaker)]

    def summary_row(self, file: str, speaker: str | None, summary: Summary) -> list[object]:
        return [
            *(file, _channel(summary.channel), round(summary.seconds, 3), round(summary.speech_seconds, 3)),
            *self._values(summary.prediction, speaker),
            *map(summary.shares.get, self.labels),
            *(summary.windows, round(summary.uncertain_seconds, 3), summary.prediction.narrowband),
        ]

    @property
    def _value_columns(self) -> list[str]:
        return [*(f"p_{name}" for name in self.labels), *map(self._heading, self.targets), *["speaker"] * self.speakers]

    def _heading(self, target: str) -> str:
        """A head may predict a column that has the name of one of ours."""
        taken = (*_SCORES, *_SUMMARY, "windows", "narrowband", *["speaker"] * self.speakers)
        return f"{target}_prediction" if target in taken else target

    def _values(self, prediction: Prediction, speaker: str | None) -> list[object]:
        return [
            *(prediction.status, prediction.label),
            *map(prediction.probabilities.get, self.labels),
            *map(prediction.targets.get, self.targets),
            *[speaker] * self.speakers,
        ]


def form_of(path: Path | None, form: str | None = None) -> str:
    """`csv` or `jsonl`: the one asked for, or else the one that the file's name suggests."""
    require(form in (None, "csv", "jsonl"), f"The format is {form!r}. Give csv or jsonl.")
    suffix = path.suffix.lower() if path else ""
    require(form or suffix not in _OTHER_FORMS, f"{path} would hold CSV or JSON Lines. End its name in .csv or .jsonl.")
    return form or _FORMS.get(suffix, "csv")


def refuse_other_table(path: Path, form: str, option: str) -> None:
    start = ",".join(_SUMMARY if option == "--summary" else _SCORES)
    refuse_other_file(path, (start if form == "csv" else _json_line({"file": ""})[:-3]).encode(), option=option)


def refuse_added_columns(path: Path, form: str, columns: Sequence[str]) -> None:
    """An earlier output may have become someone's worksheet. Another model's classes are no sign of that."""
    if path.exists():
        with path.open(encoding="utf-8", errors="replace", newline="") as stream:
            line = stream.readline()
        found = next(csv.reader([line]), []) if form == "csv" else re.findall(r'"((?:[^"\\]|\\.)*)":', line)
        ours = {*columns, *(f"'{name}" for name in columns), "format_version", "speaker"}
        added = [name for name in found if name not in ours and not name.startswith(("p_", "share_"))]
        require(not added, f"{path} has the columns {some(added)}, which would be lost. Move it, or write elsewhere.")


def write_table(stream: TextIO, form: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if form == "csv":
        write_rows(stream, chain([columns], rows))
    else:
        stream.writelines(_json_line(dict(zip(columns, row, strict=True))) for row in rows)


def _json_line(cells: dict[str, object]) -> str:
    return json.dumps({"format_version": FORMAT} | cells, ensure_ascii=False, allow_nan=False) + "\n"


def _channel(channel: int | None) -> int | str:
    return "mix" if channel is None else channel
