"""LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015): read English, without emotion labels."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES, walk
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.errors import require

_NAME = re.compile(r"(?P<clip>(?P<speaker>\d+)-\d+-\d+)(?P<suffix>\.\w+)")


def read_librispeech(folder: Path) -> Iterator[Utterance]:
    """The clips of a release or of one subset."""
    sexes = _sexes(folder)
    for path, speaker in librispeech_clips(folder):
        targets = {"language": "en", "sex": sexes[speaker]} if speaker in sexes else {"language": "en"}
        yield Utterance(path=path, corpus="librispeech", speaker=speaker, targets=targets)


def librispeech_clips(folder: Path) -> Iterator[tuple[str, str]]:
    """Each clip's path and speaker. A clip that was converted in place comes once."""
    found = False
    for parent, names in walk(folder):
        previous = ""
        for match in filter(None, map(_NAME.fullmatch, names)):
            if match["suffix"].lower() in AUDIO_SUFFIXES and match["clip"] != previous:
                found, previous = True, match["clip"]
                yield f"{parent}{os.sep}{match[0]}", match["speaker"]
    require(found, f"{folder} has no audio named like 19-198-0001.flac. Give the LibriSpeech folder, or one subset.")


def _sexes(folder: Path) -> dict[str, str]:
    tables = [path for path in (folder / "SPEAKERS.TXT", folder.parent / "SPEAKERS.TXT") if path.is_file()]
    text = tables[0].read_text(encoding="utf-8", errors="replace") if tables else ""
    rows = re.findall(r"^\s*(\d+)\s*\|\s*([FM])\s*\|", text, re.MULTILINE)
    return {speaker: "female" if sex == "F" else "male" for speaker, sex in rows}
