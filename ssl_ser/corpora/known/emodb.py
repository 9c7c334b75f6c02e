"""The Berlin database of emotional speech (Burkhardt, Paeschke, Rolfes, Sendlmeier and Weiss, 2005)."""

from pathlib import Path

from ssl_ser.corpora.audio_files import match_names
from ssl_ser.corpora.utterance import Utterance

# Initials of the German words: A is Angst, not anger.
_EMOTIONS = {"W": "angry", "L": "bored", "E": "disgusted", "A": "fearful", "F": "happy", "T": "sad", "N": "neutral"}
_MEN = {"03", "10", "11", "12", "15"}


def read_emodb(folder: Path) -> list[Utterance]:
    return [
        Utterance(
            path=str(path),
            corpus="emodb",
            speaker=name["speaker"],
            label=_EMOTIONS[name["emotion"]],
            targets={"sex": "male" if name["speaker"] in _MEN else "female", "language": "de", "fold": name["speaker"]},
        )
        for path, name in match_names(folder, r"(?P<speaker>\d\d)[ab]\d\d(?P<emotion>[WLEAFTN])[a-z]", "03a01Fa.wav")
    ]
