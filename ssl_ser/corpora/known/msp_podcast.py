"""MSP-Podcast (Lotfian and Busso, 2019), in its official partition. Test3 has no labels, and is left out."""

from pathlib import Path

from ssl_ser.corpora.audio_files import find_files, with_audio
from ssl_ser.corpora.columns import split_of
from ssl_ser.corpora.table import Row, read_table
from ssl_ser.corpora.utterance import Utterance, parse_number
from ssl_ser.errors import InputError, require, some

_EMOTIONS = {
    "A": "angry",
    "S": "sad",
    "H": "happy",
    "U": "surprised",
    "F": "fearful",
    "D": "disgusted",
    "C": "contempt",
    "N": "neutral",
    "O": "other",
    "X": "no_agreement",
}
_DIMENSIONS = {"emoact": "arousal", "emoval": "valence", "emodom": "dominance"}
_SCALES = dict.fromkeys(_DIMENSIONS.values(), (1, 7))
_NAMES = ("labels_consensus", "labels_concensus")  # the second in older releases


def read_msp_podcast(folder: Path) -> list[Utterance]:
    tables = [file for file in find_files(folder, {".csv"}) if file.stem.lower() in _NAMES]
    require(tables, f"{folder} has no Labels/labels_consensus.csv. Give the folder that holds Audios and Labels.")
    require(len(tables) == 1, f"{folder} holds several releases ({some(tables)}). Give the folder of one.")
    rows = read_table(tables[0], ["filename"])
    return with_audio(folder, (_utterance(tables[0], row) for row in rows if row.cells.get("emoclass") != ""))


def _utterance(table: Path, row: Row) -> Utterance:
    cells = row.cells
    partition, label = split_of(cells.get("split_set", "")), _EMOTIONS.get(cells.get("emoclass", ""))
    if not partition or not label:
        raise InputError(f"{table}, line {row.line} has no known EmoClass and Split_Set. Restore the makers' file.")
    targets = {name: cells[key] for key, name in _DIMENSIONS.items() if parse_number(cells.get(key, "")) is not None}
    targets |= {"sex": cells.get("gender", "").lower(), "test_set": partition[1], "language": "en"}
    speaker = cells.get("spkrid", "")
    return Utterance(
        path=Path(cells["filename"]).stem,
        corpus="msp-podcast",
        speaker=speaker if speaker.lower() not in ("", "unknown") else None,
        label=label,
        targets={name: value for name, value in targets.items() if value not in ("", "unknown")},
        split=partition[0],
        scales=_SCALES,
    )
