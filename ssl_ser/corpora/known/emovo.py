"""EMOVO (Costantini, Iaderola, Paoloni and Todisco, 2014): six Italian actors."""

from pathlib import Path

from ssl_ser.corpora.audio_files import match_names
from ssl_ser.corpora.utterance import Utterance

_EMOTIONS = {
    "dis": "disgusted",
    "gio": "happy",
    "neu": "neutral",
    "pau": "fearful",
    "rab": "angry",
    "sor": "surprised",
    "tri": "sad",
}
_NAME = rf"(?P<emotion>{'|'.join(_EMOTIONS)})-(?P<speaker>[fm]\d)-[a-z]\d"


def read_emovo(folder: Path) -> list[Utterance]:
    return [
        Utterance(
            path=str(path),
            corpus="emovo",
            speaker=name["speaker"],
            label=_EMOTIONS[name["emotion"]],
            targets={"sex": "female" if "f" in name["speaker"] else "male", "language": "it", "fold": name["speaker"]},
        )
        for path, name in match_names(folder, _NAME, "rab-f1-b1.wav")
    ]
