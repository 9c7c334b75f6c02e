"""LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015): read English, without emotion labels."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.errors import require

_NAME = re.compile(r"(?P<speaker>\d+)-\d+-\d+(?P<suffix>\.\w+)")


def read_librispeech(folder: Path) -> Iterator[Utterance]:
    """The clips of a release or of one subset. A clip that was converted in place comes once."""
    sexes = _sexes(folder)
    found = False
    for parent, names in walk(folder):
        previous = ""
        for name in names:
            match = _NAME.fullmatch(name)
            if not match or match["suffix"].lower() not in AUDIO_SUFFIXES or name[: match.start("suffix")] == previous:
                continue
            found, previous, speaker = True, name[: match.start("suffix")], match["speaker"]
            targets = {"language": "en", "sex": sexes[speaker]} if speaker in sexes else {"language": "en"}
            yield Utterance(path=f"{parent}{os.sep}{name}", corpus="librispeech", speaker=speaker, targets=targets)
    require(found, f"{folder} has no audio named like 19-198-0001.flac. Give the LibriSpeech folder, or one subset.")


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


def _sexes(folder: Path) -> dict[str, str]:
    tables = [path for path in (folder / "SPEAKERS.TXT", folder.parent / "SPEAKERS.TXT") if path.is_file()]
    text = tables[0].read_text(encoding="utf-8", errors="replace") if tables else ""
    rows = re.findall(r"^\s*(\d+)\s*\|\s*([FM])\s*\|", text, re.MULTILINE)
    return {speaker: "female" if sex == "F" else "male" for speaker, sex in rows}
