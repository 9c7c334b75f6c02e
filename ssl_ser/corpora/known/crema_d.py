"""CREMA-D (Cao, Cooper, Keutmann, Gur, Nenkova and Verma, 2014). The label is the acted emotion."""

from pathlib import Path

from ssl_ser.corpora.audio_files import match_names
from ssl_ser.corpora.table import read_table
from ssl_ser.corpora.utterance import Utterance

_EMOTIONS = {"ANG": "angry", "DIS": "disgusted", "FEA": "fearful", "HAP": "happy", "NEU": "neutral", "SAD": "sad"}
_LEVELS = {"LO": "low", "MD": "medium", "HI": "high"}
_NAME = rf"(?P<actor>\d{{4}})_[A-Z]{{3}}_(?P<emotion>{'|'.join(_EMOTIONS)})_(?P<level>LO|MD|HI|XX?)"


def read_crema_d(folder: Path) -> list[Utterance]:
    sexes = {row["actorid"]: row["sex"].lower() for row in _rows(folder / "VideoDemographics.csv", "actorid")}
    # Each clip was rated three ways; the row number starts with 1 where raters had only the voice.
    votes = _rows(folder / "processedResults" / "tabulatedVotes.csv", "filename")
    ratings = {row["filename"]: row for row in votes if row["column_1"].startswith("1")}
    utterances = []
    for path, name in match_names(folder, _NAME, "1001_DFA_ANG_XX.wav"):
        rating = ratings.get(path.stem, {})
        targets = {
            "sex": sexes.get(name["actor"]),
            "intensity": _LEVELS.get(name["level"]),
            "rated_intensity": rating.get("meanemoresp"),
            "language": "en",
            "fold": str(int(name["actor"]) % 5),
        }
        utterances.append(
            Utterance(
                path=str(path),
                corpus="crema-d",
                speaker=name["actor"],
                label=_EMOTIONS[name["emotion"]],
                votes={label: float(rating[code[0].lower()]) for code, label in _EMOTIONS.items() if rating},
                targets={column: value for column, value in targets.items() if value},
            )
        )
    return utterances


def _rows(path: Path, key: str) -> list[dict[str, str]]:
    """Many copies of the corpus hold only the audio."""
    return [row.cells for row in read_table(path, [key])] if path.is_file() else []
