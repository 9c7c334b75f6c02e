"""TED-LIUM releases 1 to 3 (Rousseau, Deléglise and Estève, 2012 and 2014; Hernandez and others, 2018)."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path

from ssl_ser.corpora.audio_files import walk
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.errors import InputError, require, some

log = logging.getLogger(__name__)

NOT_SPEECH = "ignore_time_segment_in_scoring"


def read_tedlium(folder: Path) -> Iterator[Utterance]:
    """The speech segments of a release or of one subset. Release 3 lists a talk up to three times; it comes once."""
    talks: set[str] = set()
    silent = set()
    for parent, names in walk(folder):
        for transcript in (Path(parent, name) for name in names if name.endswith(".stm")):
            if transcript.stem in talks:
                continue
            if audio := _audio_of(transcript):
                talks.add(transcript.stem)
                yield from _segments(transcript, str(audio))
            else:
                silent.add(transcript.stem)
    require(talks, f"{folder} has no stm folder with a sph folder beside it. Give the TED-LIUM folder, or one subset.")
    if silent := silent - talks:
        log.warning(f"Left out {len(silent)} talks in {folder} that have no audio: {some(sorted(silent), 5)}")


def _audio_of(transcript: Path) -> Path | None:
    """Many copies were converted from SPHERE, in place or into a folder beside it."""
    kinds = ("sph", "wav", "flac")
    paths = (transcript.parent.parent / own / f"{transcript.stem}.{kind}" for own in kinds for kind in kinds)
    return next((path for path in paths if path.is_file()), None)


def _segments(transcript: Path, audio: str) -> Iterator[Utterance]:
    for number, line in enumerate(transcript.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if not line.strip() or line.startswith(";;") or NOT_SPEECH in line.lower():
            continue
        try:
            _, _, speaker, first, last, *rest = line.split(maxsplit=6)
            start, end = float(first), float(last)
        except ValueError:
            start = end = math.nan
        if not 0 <= start <= end < math.inf:
            raise InputError(
                f"{transcript}, line {number} does not give talk, channel, speaker, start and end. "
                "Correct the line, or unpack the release again."
            )
        tag = rest[0].lower() if rest else ""
        sex = "female" if tag.endswith((",female>", "_f>")) else "male" if tag.endswith((",male>", "_m>")) else None
        targets = {"language": "en", "sex": sex} if sex else {"language": "en"}
        yield Utterance(path=audio, corpus="tedlium", speaker=speaker, start=start, end=end, targets=targets)
