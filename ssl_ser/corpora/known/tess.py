"""The Toronto emotional speech set (Pichora-Fuller and Dupuis): an older and a younger woman."""

from pathlib import Path

from ssl_ser.corpora.audio_files import match_names
from ssl_ser.corpora.labels import label_key
from ssl_ser.corpora.utterance import Utterance

# Some copies have a file that starts OA_ for OAF_.
_NAME = r"(?P<speaker>[OY])AF?_[A-Za-z]+_(?P<emotion>angry|disgust|fear|happy|neutral|ps|sad)"


def read_tess(folder: Path) -> list[Utterance]:
    return [
        Utterance(
            path=str(path),
            corpus="tess",
            speaker=f"{name['speaker']}AF",
            label=label_key(name["emotion"]),
            targets={"sex": "female", "language": "en"},
        )
        for path, name in match_names(folder, _NAME, "OAF_back_ps.wav")
    ]
