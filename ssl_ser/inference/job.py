"""Scoring files and folders into tables and pictures, in a job that can be killed and repeated."""

import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from ssl_ser import __version__
from ssl_ser.data.store import digest
from ssl_ser.errors import require
from ssl_ser.inference.inputs import Inputs, PathLike
from ssl_ser.inference.journal import SUFFIX, Journal, open_journal
from ssl_ser.inference.options import Options
from ssl_ser.inference.recognizer import Recognizer
from ssl_ser.inference.recordings import Window, name_of
from ssl_ser.inference.summary import summarise
from ssl_ser.inference.tables import Table, form_of, refuse_added_columns, refuse_other_table, write_table
from ssl_ser.inference.timeline import refuse_other_picture, write_timeline
from ssl_ser.storage import atomic_text, remove_leftovers

log = logging.getLogger(__name__)


class ScoringJob:
    """Everything that can be refused is refused on construction, before a model is needed.

    Args:
        audio: Files, and folders to search.
        output: The table of windows; by default, standard output.
        segments: A manifest of the spans to score. With `audio` as well, only those files' spans.
        summary: A table with a row for each file and channel.
        timeline: An `.svg` file for the picture of one recording, or a folder for one picture each.
        format: `csv` or `jsonl`; by default, as each table's name suggests.
    """

    def __init__(
        self,
        audio: PathLike | Iterable[PathLike] = (),
        output: PathLike | None = None,
        segments: PathLike | None = None,
        summary: PathLike | None = None,
        timeline: PathLike | None = None,
        format: str | None = None,
        **options: Any,
    ) -> None:
        self.inputs = Inputs(audio, segments, Options(**options))
        self._output, self._summary, pictures, _ = paths = [
            Path(own).expanduser() if own else None for own in (output, summary, timeline, segments)
        ]
        named = [path.resolve() for path in paths if path]
        require(
            len(set(named)) == len(named), "--output, --summary, --timeline and --segments each need their own name."
        )
        self._forms = form_of(self._output, format), form_of(self._summary, format)
        for path, form, option in zip(
            (self._output, self._summary), self._forms, ("--output", "--summary"), strict=True
        ):
            if path:
                refuse_other_table(path, form, option)
        self._files: dict[str, list[int]] = defaultdict(list)
        for index, segment in enumerate(self.inputs.segments):
            self._files[name_of(segment.audio)].append(index)
        self._pictures = _picture_paths(pictures, list(self._files)) if pictures else {}

    def run(self, recognizer: Recognizer) -> list[str]:
        """Returns the failures, each of which names its file."""
        recognizer.require_heads()
        recognizer.require_statistics()
        segments, anchor = self.inputs.segments, self._output or self._summary
        table = Table(recognizer.labels, recognizer.model.target_columns, any(own.speaker for own in segments))
        headers = (table.score_columns, table.summary_columns)
        for path, form, columns in zip((self._output, self._summary), self._forms, headers, strict=True):
            if path:
                refuse_added_columns(path, form, columns)
        record = anchor and anchor.with_name(anchor.name + SUFFIX)
        job = digest(__version__, recognizer.fingerprint() if record else None, self.inputs.options)
        keys = [digest(job, _file_version(own.audio), own[1:]) for own in segments]
        with open_journal(record) as journal:
            rows = self._score_rows(table, self._scored(recognizer, journal, keys))
            if self._output:
                _write(self._output, self._forms[0], table.score_columns, rows)
            else:
                write_table(sys.stdout, self._forms[0], table.score_columns, rows)
            if self._summary:
                _write(self._summary, self._forms[1], table.summary_columns, self._summary_rows(table, journal, keys))
            for file, picture in self._pictures.items():
                windows = [own for index in self._files[file] for own in journal.windows(keys[index], index)]
                write_timeline(picture, windows, file, recognizer.scales)
        # After a failure the record stays, so that a repeat tries only the files that failed.
        if record and not self.inputs.failures:
            record.unlink(missing_ok=True)
        return self.inputs.failures

    def _scored(self, recognizer: Recognizer, journal: Journal, keys: Sequence[str]) -> Iterator[list[Window]]:
        """Each segment's windows, in order: from the journal, or else into it."""
        segments, finished = self.inputs.segments, journal.finished()
        waiting = [segment for segment, key in zip(segments, keys, strict=True) if key not in finished]
        if finished:
            log.info(f"Continuing: {len(keys) - len(waiting)} of {len(keys)} recordings are already scored.")
        fresh = groupby(self.inputs.windows(recognizer, waiting), lambda window: window.recording)
        for index, key in enumerate(keys):
            if key not in finished:
                journal.add(key, list(next(fresh)[1]))
            yield journal.windows(key, index)

    def _score_rows(self, table: Table, recordings: Iterable[list[Window]]) -> Iterator[list[object]]:
        narrow = set()
        for segment, windows in zip(self.inputs.segments, recordings, strict=True):
            file = name_of(segment.audio)
            yield from (table.score_row(file, segment.speaker, window) for window in windows)
            if any(own.prediction.narrowband for own in summarise(windows)):
                narrow.add(file)
        if narrow:
            log.warning(
                f"{len(narrow)} of {len(self._files)} files are narrowband, as telephone audio is, and --summary marks "
                "them. A model trained on wideband speech is less accurate there: train on such audio, or --adapt."
            )

    def _summary_rows(self, table: Table, journal: Journal, keys: Sequence[str]) -> Iterator[list[object]]:
        for file, indices in self._files.items():
            by_speaker: dict[str | None, list[Window]] = defaultdict(list)
            for index in indices:
                by_speaker[self.inputs.segments[index].speaker] += journal.windows(keys[index], indices[0])
            for speaker, windows in by_speaker.items():
                for summary in summarise(windows, self.inputs.options.threshold):
                    yield table.summary_row(file, speaker, summary)


def _write(path: Path, form: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    remove_leftovers(path)
    with atomic_text(path) as stream:
        write_table(stream, form, columns, rows)


def _file_version(path: Any) -> tuple[object, ...]:
    try:
        status = os.stat(path)
    except OSError:  # reading it will say why
        return (name_of(path),)
    return os.path.abspath(path), status.st_size, status.st_mtime_ns


def _picture_paths(target: Path, files: Sequence[str]) -> dict[str, Path]:
    """In a folder, pictures lie as the recordings do below their common folder, so equal names stay apart."""
    if target.suffix.lower() == ".svg":
        require(len(files) == 1, f"There are {len(files)} recordings, each with a picture. Give --timeline a folder.")
        paths = {files[0]: target}
    else:
        require(
            target.is_dir() or not (target.exists() or target.suffix.lower() in (".png", ".pdf", ".jpg", ".html")),
            f"--timeline is {target}. Give a name that ends in .svg, or a folder.",
        )
        root = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files])
        paths = {file: target / f"{os.path.relpath(file, root)}.svg" for file in files}
    for path in paths.values():
        refuse_other_picture(path)
    return paths
