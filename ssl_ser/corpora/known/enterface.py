"""eNTERFACE'05 (Martin, Kotsia, Macq and Pitas, 2006), which is released as video."""

from pathlib import Path

from ssl_ser.corpora.audio_files import match_names
from ssl_ser.corpora.labels import label_key
from ssl_ser.corpora.utterance import Utterance

# File names have typing errors, and subject 11's say 12, so only the folders are believed.
_NAME = (
    r"subject[ _]?(?P<speaker>\d+)/(?P<emotion>anger|disgust|fear|happiness|sadness|surprise)/sentence[ _]?\d+/s[^/]+"
)


def read_enterface(folder: Path) -> list[Utterance]:
    return [
        Utterance(
            path=str(path),
            corpus="enterface",
            speaker=name["speaker"],
            label=label_key(name["emotion"]),
            targets={"language": "en"},
        )
        for path, name in match_names(folder, _NAME, "subject 1/anger/sentence 1/s1_an_1.avi", also="")
    ]
