"""Finding the audio in a folder."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ssl_ser.corpora.problems import Problem, leave_out
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.errors import require

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph", ".aif", ".aiff", ".au", ".caf"}
    | {".m4a", ".mp4", ".aac", ".webm", ".mkv", ".mov", ".avi", ".amr", ".wma", ".3gp"}
)


def find_audio(folder: Path, also: str | None = None) -> list[Path]:
    """Every audio file below `folder`, and those with the suffix `also`."""
    return find_files(folder, AUDIO_SUFFIXES if also is None else AUDIO_SUFFIXES | {also.lower()})


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    files = (Path(parent, name) for parent, names in walk(folder) for name in names)
    return sorted(file for file in files if file.suffix.lower() in suffixes)


def walk(folder: str | Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder once, with its files' names, in a fixed order and without clutter. Nothing is listed before use."""
    waiting, visited = [os.fspath(folder)], set()
    while waiting:
        parent = waiting.pop()
        status = os.stat(parent)
        if (identity := (status.st_dev, status.st_ino)) in visited:
            continue
        visited.add(identity)
        folders: list[str] = []
        files: list[str] = []
        with os.scandir(parent) as entries:
            for entry in entries:
                if not entry.name.startswith(".") and entry.name != "__MACOSX":
                    (folders if entry.is_dir() else files).append(entry.name)
        waiting += (os.path.join(parent, name) for name in sorted(folders, reverse=True))
        yield parent, sorted(files)


def expand_folders(paths: Iterable[str]) -> list[Path]:
    """The given files, and the audio in the given folders, each once."""
    files = []
    for path in (Path(own).expanduser() for own in paths):
        require(path.exists(), f"{path} does not exist. Give audio files, or folders that hold them.")
        found = find_audio(path) if path.is_dir() else [path]
        require(found, f"{path} holds no audio files. Give a folder that does.")
        files += found
    return list(dict.fromkeys(files))


def best_formats(files: Iterable[Path]) -> list[Path]:
    """Of files that differ only in their suffix, the lossless one."""
    return sorted({file.with_suffix(""): file for file in sorted(files, key=_preference, reverse=True)}.values())


def match_names(
    folder: Path, pattern: str, example: str, also: str | None = None
) -> Iterator[tuple[Path, re.Match[str]]]:
    """The audio files whose paths end in a corpus's pattern. Of several copies of a name, the best format is kept."""
    matches: dict[str, tuple[Path, re.Match[str]]] = {}
    unmatched = []
    for path in sorted(find_audio(folder, also), key=_preference):
        if match := re.search(f"(?<![^/]){pattern}$", path.with_suffix("").as_posix()):
            matches.setdefault(match[0].replace("/", "_"), (path, match))
        elif path.suffix:
            unmatched.append(path)
    require(matches, f"{folder} has no audio named like {example}. Give the folder that the corpus was unpacked into.")
    message = f"it is not named like {example}. Rename it if it belongs to the corpus."
    leave_out([Problem("unmatched", str(folder), None, str(path), message) for path in unmatched])
    return (matches[name] for name in sorted(matches))


def with_audio(folder: Path, rated: Iterable[Utterance]) -> list[Utterance]:
    """Find the audio of utterances whose `path` is a bare name, from a corpus's table of ratings."""
    files = {file.stem: file for file in sorted(find_audio(folder), key=_preference, reverse=True)}
    by_name = {utterance.path: utterance for utterance in rated}
    require(files.keys() & by_name, f"{folder} has no audio of its {len(by_name)} rated clips. Unpack the audio there.")
    message = "it has ratings but no audio. Unpack the corpus again."
    leave_out([Problem("missing", str(folder), None, name, message) for name in by_name if name not in files])
    return [replace(by_name[name], path=str(files[name])) for name in sorted(by_name) if name in files]


def _preference(file: Path) -> tuple[bool, int, Path]:
    return file.suffix.lower() not in (".wav", ".flac"), len(file.parts), file
