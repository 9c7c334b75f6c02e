"""RAVDESS's audio-only speech (Livingstone and Russo, 2018). Song and video files are left out."""

from pathlib import Path

from ssl_ser.corpora.audio_files import match_names
from ssl_ser.corpora.utterance import Utterance

_EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgusted", "surprised")
# The test actors of EmoBox's six folds (Ma et al., 2024).
_FOLDS = ("01 11 20 21", "04 10 12 14", "08 09 19 23", "03 05 07 24", "02 15 16 18", "06 13 17 22")
_FOLD_OF = {actor: str(fold) for fold, actors in enumerate(_FOLDS) for actor in actors.split()}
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
                "fold": _FOLD_OF.get(name["actor"], "0"),
            },
        )
        for path, name in match_names(folder, _NAME, "03-01-05-02-01-02-07.wav")
    ]
