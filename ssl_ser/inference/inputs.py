"""What a job is to score, and what became of it."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES, expand_folders, find_files
from ssl_ser.data.decoding import RAW_SUFFIXES
from ssl_ser.errors import InputError, require, some
from ssl_ser.inference.options import Options
from ssl_ser.inference.recordings import Segment, Window
from ssl_ser.progress import progress_bar

if TYPE_CHECKING:
    from ssl_ser.inference.recognizer import Recognizer

log = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
PathLike = str | os.PathLike[str]


class Inputs:
    """Scores all that can be read, and remembers what could not."""

    def __init__(self, audio: PathLike | Iterable[PathLike], segments: PathLike | None, options: Options) -> None:
        files = find_recordings(audio)
        require(files or segments, "There is nothing to score. Give audio files, folders, or --segments.")
        if len(files) == 1 and files[0].suffix.lower() in _TABLES:
            raise InputError(f"{files[0]} is a table. To score the clips in it, give it as --segments.")
        self.segments = _read_segments(Path(segments).expanduser(), files) if segments else [*map(Segment, files)]
        if isinstance(options.channel, int):
            self.segments = [own for own in self.segments if own.channel in (None, options.channel)]
            require(self.segments, f"{segments} has no segment on channel {options.channel}. Choose another --channel.")
        self.options, self._failures = options, dict[str, None]()

    @property
    def failures(self) -> list[str]:
        return list(self._failures)

    def adapt(self, recognizer: "Recognizer", files: Sequence[Path]) -> None:
        if files:
            recognizer.adapt(files, on_error=self._note, **asdict(self.options))

    def windows(self, recognizer: "Recognizer", chosen: Sequence[Segment], **asked: Any) -> Iterator[Window]:
        return _with_progress(recognizer.stream(chosen, on_error=self._note, **asked, **asdict(self.options)), chosen)

    def _note(self, error: InputError) -> None:
        self._failures[str(error)] = None


def find_recordings(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """Each file once. A folder's headerless files count, so that they are scored or listed, and never overlooked."""
    found: dict[str, Path] = {}
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        inside = find_files(path, AUDIO_SUFFIXES | RAW_SUFFIXES) if path.is_dir() else []
        for file in inside or expand_folders([str(path)]):
            found.setdefault(os.path.abspath(file), file)
    return list(found.values())


def _with_progress(windows: Iterator[Window], segments: Sequence[Segment]) -> Iterator[Window]:
    with progress_bar("Scoring", len(segments), "recording", miniters=0) as bar:
        for window in windows:
            bar.set_postfix_str(f"at {window.start / 60:.0f} min" if window.start >= 60 else "", refresh=False)
            bar.update(window.recording - bar.n)
            yield window
        bar.update(len(segments) - bar.n)


def _read_segments(manifest: Path, files: Sequence[Path]) -> list[Segment]:
    """With `files`, only their segments."""
    from ssl_ser.corpora.manifest import read_manifest

    require(manifest.is_file(), f"--segments is {manifest}, which is no file. Give a table with path, start and end.")
    rows = read_manifest(manifest)
    if all(row.start is None and row.end is None for row in rows):
        log.warning(f"{manifest} has no times, so its files are scored whole. Times go in columns named start and end.")
    segments = [Segment(row.path, row.start, row.end, row.channel, row.raw, row.speaker) for row in rows]
    if not files:
        return segments
    given, places = {os.path.realpath(file): file for file in files}, [os.path.realpath(row.path) for row in rows]
    absent = sorted(given[place] for place in given.keys() - set(places))
    require(not absent, f"{manifest} has no segment of {some(absent, 5)}. Add rows, or leave these files out.")
    return [own._replace(audio=given[place]) for own, place in zip(segments, places, strict=True) if place in given]
