"""What a manifest's headings and its stock values mean."""

import re
from collections.abc import Mapping, Sequence

from ssl_ser.corpora.labels import fold
from ssl_ser.corpora.table import Row, column_name
from ssl_ser.corpora.utterance import parse_number
from ssl_ser.errors import InputError, require, some

ALIASES = {
    "path": ("path", "file", "wav", "audio", "file_name", "filename", "file_path", "filepath", "audio_path"),
    "label": ("label", "emotion", "emo"),
    "speaker": ("speaker", "speaker_id", "spk", "actor"),
    "corpus": ("corpus",),
    "split": ("split",),
    "start": ("start", "start_time"),
    "end": ("end", "end_time"),
    "sex": ("sex", "gender"),
}
# These have other uses too, so they count only where no usual name is present.
FALLBACKS = {
    "path": ("audio_file", "audio_filepath", "wav_file", "wav_path", "recording", "clip"),
    "label": ("labels", "class", "emotion_label", "emoclass"),
    "speaker": ("speakerid", "speaker_name", "spk_id", "spkrid", "actor_id", "participant", "participant_id"),
    "split": ("split_set", "partition", "subset", "set"),
    "start": ("begin", "begin_time", "onset", "starttime", "tmin", "seg_start", "segment_start"),
    "end": ("stop", "stop_time", "endtime", "tmax", "seg_end", "segment_end"),
}
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "devel", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "ss.msec"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 0.001),
    **dict.fromkeys(("min", "minutes"), 60.0),
}
CHANNELS = {"left": 0, "l": 0, "a": 0, "right": 1, "r": 1, "b": 1, "mix": None, "": None}
CHANNELS |= {str(i): i for i in range(32)}
_UNIT = "|".join(map(re.escape, SECONDS_IN))
_WITH_UNIT = re.compile(rf"(\w+?)(?:_in)?[_(\[]+({_UNIT})[)\]]?")
_THOUSANDS = re.compile(r"(?P<whole>\d{1,3}([,. '])\d{3}(?:\2\d{3})*)(?P<fraction>(?!\2)[.,]\d+)")
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")


def standard_column(text: str) -> str:
    """The name that a manifest's column of this heading goes by."""
    name = column_name(text)
    return next((standard for standard, aliases in ALIASES.items() if name in aliases), name)


def name_columns(origin: str, rows: Sequence[Row], given: Mapping[str, str]) -> dict[str, str]:
    """Each heading's standard name. `given` maps standard names to headings, and overrules the aliases."""
    header = list(rows[0].cells)
    absent = [heading for heading in given.values() if heading not in header]
    require(not absent, f"{origin} has no column named {some(absent)}. Its columns are {some(header, 30)}.")
    bare = {heading: _split_unit(heading)[0] for heading in header}
    chosen = dict(given)
    for name in (*ALIASES, "duration"):
        free = [heading for heading in header if heading not in chosen.values()]
        aliases = ALIASES.get(name, (name,))
        usual = [own for own in free if own in aliases] or [own for own in free if bare[own] in aliases]
        found = usual or [heading for heading in free if bare[heading] in FALLBACKS.get(name, ())]
        if name == "split" and not usual:
            found = [own for own in found if all(split_of(row.cells[own] or "train") for row in rows)]
        if name in chosen or not found or (name == "duration" and len(found) > 1):
            continue
        require(
            len(found) == 1,
            f"{origin}: columns {' and '.join(found)} could each be the {name}. Rename all but one, or choose in a "
            f"description: columns: {{{name}: {found[0]}}}",
        )
        chosen[name] = found[0]
    # An offset is where a segment stops if it has an onset, and where it starts if it has a duration.
    if offset := next((own for own in header if bare[own] == "offset" and own not in chosen.values()), None):
        if bare.get(chosen.get("start", "")) == "onset":
            chosen.setdefault("end", offset)
        elif "duration" in chosen:
            chosen.setdefault("start", offset)
    names = {heading: name for name, heading in chosen.items()}
    return {own: names.get(own, f"unused_{own}" if own in chosen else own) for own in header}


def unit_of(heading: str) -> float | None:
    """Seconds in the unit that a heading such as `start_ms` or `End (s)` names."""
    return _split_unit(heading)[1]


def _split_unit(heading: str) -> tuple[str, float | None]:
    match = _WITH_UNIT.fullmatch(heading)
    return (match[1], SECONDS_IN[match[2]]) if match else (heading, None)


def split_of(text: str) -> tuple[str, str] | None:
    """The split; and for a numbered test set such as Test2, which is scored on its own, its name."""
    match = re.fullmatch(r"([a-z]+?)(?:[ _-]?(?:set|data))?[ _-]?(\d*)", fold(text))
    if not match or match[1] not in SPLIT_NAMES:
        return None
    split = SPLIT_NAMES[match[1]]
    return split, f"test{match[2]}" if split == "test" and match[2] else ""


def parse_time(column: str, text: str, unit: float) -> float:
    """Seconds, from a number of `unit`s, a number with its unit, [h:]m:ss, or a timedelta as pandas prints it."""
    text = fold(text)
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return round(((days * 24 + hours) * 60 + minutes) * 60 + seconds, 9)
    if suffixed := re.fullmatch(rf"(.*\d) ?({_UNIT})", text):
        text, unit = suffixed[1], SECONDS_IN[suffixed[2]]
    if grouped := _THOUSANDS.fullmatch(text):
        text = re.sub(r"\D", "", grouped["whole"]) + grouped["fraction"]
    require(
        unit >= 1 or not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text),
        f"{column} is {text!r} milliseconds, which may or may not be thousands. Write it without a separator.",
    )
    number = parse_number(text)
    if number is None or number < 0:
        raise InputError(f"{column} is {text!r}. Write a plain number, 0 or more, or a time such as 1:02.5.")
    return round(number * unit, 9)
