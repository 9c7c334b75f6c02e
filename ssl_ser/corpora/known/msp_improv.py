"""MSP-IMPROV (Busso and others, 2017): six sessions, each of one woman and one man. The label is the raters'."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from ssl_ser.corpora.audio_files import find_files, with_audio
from ssl_ser.corpora.table import read_text
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.errors import require

log = logging.getLogger(__name__)

_EMOTIONS = {"A": "angry", "H": "happy", "N": "neutral", "S": "sad", "O": "other", "X": "no_agreement"}
_DIMENSIONS = {"A": "arousal", "V": "valence", "D": "dominance", "N": "naturalness"}
_STYLES = {"P": "preparation", "R": "read", "S": "improvised", "T": "target"}
_SCALES = dict.fromkeys(_DIMENSIONS.values(), (1, 5))
_SUMMARY = re.compile(
    r"(?:UTD|MSP)-(?P<name>IMPROV-S\d\d[AHNS]-(?P<speaker>[FM]0(?P<session>\d))-(?P<style>[PRST])-\w+)\.\w+\s*;"
    r"\s*(?P<emotion>[AHNSOX])\s*;(?P<ratings>.*)"
)
_ENOUGH = 50  # clips of a class, for its mean to tell which way a scale runs


def read_msp_improv(folder: Path) -> list[Utterance]:
    tables = [file for file in find_files(folder, {".txt"}) if file.stem.lower() in ("evalution", "evaluation")]
    require(tables, f"{folder} has no Evalution.txt. Give the folder that holds it and the sessions.")
    return _with_rising_arousal(with_audio(folder, _turns(tables[0])))


def _turns(file: Path) -> Iterator[Utterance]:
    for block in re.split(r"\n(?=(?:UTD|MSP)-IMPROV-\S+\.(?:avi|wav)\s*;)", read_text(file)):
        if turn := _SUMMARY.match(block):
            raters = [line.split(";") for line in dict.fromkeys(map(str.strip, block.splitlines()[1:]))]
            answers = (cells[1].strip()[:1].upper() for cells in raters if len(cells) > 1)
            yield Utterance(
                path=f"MSP-{turn['name']}",
                corpus="msp-improv",
                speaker=turn["speaker"],
                label=_EMOTIONS[turn["emotion"]],
                votes=dict(Counter(_EMOTIONS.get(letter, "other") for letter in answers)),
                targets={
                    **{_DIMENSIONS[key]: value for key, value in re.findall(r"([AVDN]):\s*([\d.]+)", turn["ratings"])},
                    "sex": "female" if turn["speaker"][0] == "F" else "male",
                    "style": _STYLES[turn["style"]],
                    "language": "en",
                    "session": turn["session"],
                    "fold": turn["session"],
                },
                scales=_SCALES,
            )


def _with_rising_arousal(utterances: list[Utterance]) -> list[Utterance]:
    """Accounts differ on which end of the activation scale is calm, so anger and sadness settle it."""
    rated = [(own.label, value) for own in utterances if (value := own.number("arousal")) is not None]
    angry, sad = ([value for label, value in rated if label == name] for name in ("angry", "sad"))
    if min(len(angry), len(sad)) < _ENOUGH or fmean(angry) > fmean(sad):
        return utterances
    log.info("MSP-IMPROV rates sad clips as more active than angry ones, so arousal is 6 minus its activation.")
    return [
        own
        if (value := own.number("arousal")) is None
        else replace(own, targets={**own.targets, "arousal": f"{6 - value:.6g}"})
        for own in utterances
    ]
