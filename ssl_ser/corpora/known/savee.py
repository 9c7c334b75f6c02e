"""SAVEE (Jackson and Haq): four British men. Each one's folder holds the same file names."""

from pathlib import Path

from ssl_ser.corpora.audio_files import match_names
from ssl_ser.corpora.utterance import Utterance

_EMOTIONS = {
    "a": "angry",
    "d": "disgusted",
    "f": "fearful",
    "h": "happy",
    "n": "neutral",
    "sa": "sad",
    "su": "surprised",
}
_NAME = rf"(?P<speaker>DC|JE|JK|KL)[/_](?P<emotion>{'|'.join(_EMOTIONS)})\d\d"


def read_savee(folder: Path) -> list[Utterance]:
    return [
        Utterance(
            path=str(path),
            corpus="savee",
            speaker=name["speaker"],
            label=_EMOTIONS[name["emotion"]],
            targets={"sex": "male", "language": "en", "fold": name["speaker"]},
        )
        for path, name in match_names(folder, _NAME, "DC/sa01.wav or DC_sa01.wav")
    ]
