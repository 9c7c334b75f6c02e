"""IEMOCAP (Busso and others, 2008): five sessions, each of one woman and one man."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ssl_ser.corpora.audio_files import find_files, with_audio
from ssl_ser.corpora.table import read_text
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.errors import require

# The standard task has four classes and 5,531 clips.
MERGES = {"excited": "happy"}
RARE_CLASSES = ("disgusted", "fearful", "frustrated", "surprised")

_EMOTIONS = {
    "neu": "neutral",
    "hap": "happy",
    "exc": "excited",
    "sad": "sad",
    "ang": "angry",
    "fru": "frustrated",
    "fea": "fearful",
    "sur": "surprised",
    "dis": "disgusted",
    "oth": "other",
    "xxx": "no_agreement",
}
_SCALES = dict.fromkeys(("valence", "arousal", "dominance"), (1, 5))  # in the order of a summary line
# The letter after the session says who wore the markers; the speaker's is in the last field.
_SUMMARY = re.compile(
    r"\[[^]]*\]\s+(?P<name>Ses0(?P<session>\d)[FM]_(?P<style>impro|script)\w+_(?P<sex>[FM])\d+)\s+"
    rf"(?P<emotion>{'|'.join(_EMOTIONS)})\s+\[(?P<ratings>[^]]*)\]"
)
_RATER = re.compile(r"C-E\d+:([^(]*)")  # C-F and C-M are the actors, rating themselves


def read_iemocap(folder: Path) -> list[Utterance]:
    # Each rater's own files lie in subfolders of EmoEvaluation.
    summaries = {file.name: file for file in find_files(folder, {".txt"}) if file.parent.name == "EmoEvaluation"}
    require(summaries, f"{folder} has no Session1/dialog/EmoEvaluation. Give the folder IEMOCAP_full_release.")
    return with_audio(folder, (utterance for file in summaries.values() for utterance in _turns(file)))


def _turns(file: Path) -> Iterator[Utterance]:
    for block in re.split(r"\n(?=\[)", read_text(file)):
        if turn := _SUMMARY.match(block):
            votes: dict[str, float] = defaultdict(float)
            for answer in _RATER.findall(block):
                chosen = [
                    _EMOTIONS[code] for word in answer.split(";") if (code := word.strip()[:3].lower()) in _EMOTIONS
                ]
                for label in chosen:
                    votes[label] += 1 / len(chosen)
            ratings = zip(_SCALES, map(str.strip, turn["ratings"].split(",")), strict=False)
            yield Utterance(
                path=turn["name"],
                corpus="iemocap",
                speaker=f"Ses0{turn['session']}{turn['sex']}",
                label=_EMOTIONS[turn["emotion"]],
                votes=dict(votes),
                targets={
                    **{name: value for name, value in ratings if value.lower() not in ("", "nan")},
                    "sex": "female" if turn["sex"] == "F" else "male",
                    "style": "improvised" if turn["style"] == "impro" else "scripted",
                    "language": "en",
                    "session": turn["session"],
                    "fold": turn["session"],
                },
                scales=_SCALES,
            )
