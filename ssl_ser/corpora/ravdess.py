"""RAVDESS's audio-only speech (Livingstone and Russo, 2018). Song and video files are left out."""

from pathlib import Path

from ssl_ser.corpora.audio_files import match_names
from ssl_ser.corpora.utterance import Utterance

_EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgusted", "surprised")
_NAME = r"03-01-0(?P<emotion>[1-8])-0(?P<intensity>[12])-\d\d-\d\d-(?P<actor>\d\d)"


def read_ravdess(folder: Path) -> list[Utterance]:
    return [
        Utterance(
            path=str(path),
            corpus="ravdess",
            speaker=name["actor"],
            label=_EMOTIONS[int(name["emotion"]) - 1],
            targets={
                "sex": "male" if int(name["actor"]) % 2 else "female",
                "intensity": "normal" if name["intensity"] == "1" else "strong",
                "language": "en",
            },
        )
        for path, name in match_names(folder, _NAME, "03-01-05-02-01-02-07.wav")
    ]
