"""Finding the audio in a folder."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ssl_ser.errors import require, some

log = logging.getLogger(__name__)

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph", ".aif", ".aiff", ".au", ".caf"}
    | {".m4a", ".mp4", ".aac", ".webm", ".mkv", ".mov", ".avi", ".amr", ".wma"}
)


def find_audio(folder: Path) -> list[Path]:
    """Every audio file below `folder`, sorted, without hidden files and archive clutter."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_raise):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        files = (Path(parent, name) for name in names if not name.startswith("."))
        found += (file for file in files if file.suffix.lower() in AUDIO_SUFFIXES)
    return sorted(found)


def expand_folders(paths: Iterable[str]) -> list[Path]:
    """The given files, and the audio in the given folders, each once."""
    files = []
    for path in (Path(own).expanduser() for own in paths):
        require(path.exists(), f"{path} does not exist. Give audio files, or folders that hold them.")
        found = find_audio(path) if path.is_dir() else [path]
        require(found, f"{path} holds no audio files. Give a folder that does.")
        files += found
    return list(dict.fromkeys(files))


def match_names(folder: Path, pattern: str, example: str) -> Iterator[tuple[Path, re.Match[str]]]:
    """The audio files whose names follow a corpus's pattern. Of several copies of a name, the best format is kept."""
    files = find_audio(folder)
    matches: dict[str, tuple[Path, re.Match[str]]] = {}
    unmatched = []
    for path in sorted(files, key=lambda file: (file.suffix.lower() not in (".wav", ".flac"), len(file.parts))):
        if match := re.fullmatch(pattern, path.stem):
            matches.setdefault(path.stem, (path, match))
        else:
            unmatched.append(path.name)
    require(matches, f"{folder} has no audio named like {example}. Give the folder that the corpus was unpacked into.")
    if unmatched:
        log.warning(f"Left out {len(unmatched)} files in {folder} not named like {example}: {some(unmatched, 5)}")
    return (matches[name] for name in sorted(matches))


def _raise(error: OSError) -> None:
    raise error
