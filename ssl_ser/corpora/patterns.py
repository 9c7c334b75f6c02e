"""Corpora whose folders and file names hold the labels: `clips/{speaker}/{label}/*.wav`."""

import logging
import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from ssl_ser.corpora.audio_files import best_formats, find_audio
from ssl_ser.corpora.columns import split_of, standard_column
from ssl_ser.corpora.labels import is_emotion
from ssl_ser.corpora.problems import Problem, leave_out
from ssl_ser.corpora.table import Row
from ssl_ser.errors import require, some

log = logging.getLogger(__name__)

_FIELD = r"\{(\w+)(?::([1-9]\d?))?\}"
_WILD = re.compile(rf"{_FIELD}|\*\*/|[*?]")
_SPEAKER_FOLDER = re.compile(r"(speaker|spk|actor|subject|participant)[\W_]*\w+", re.IGNORECASE)
_PREVIEW = 3


def is_pattern(spec: str) -> bool:
    return bool(_WILD.search(spec)) and not os.path.exists(spec)


def pattern_root(pattern: str) -> Path:
    """The folder above the first field or wildcard."""
    return next(folder for folder in Path(pattern).parents if not is_pattern(str(folder)))


def match_pattern(pattern: str) -> list[Row]:
    """A manifest's row for each file that fits the absolute `pattern`."""
    root = pattern_root(pattern)
    require(root.is_dir(), f"There is no folder {root}. Correct the start of the pattern {pattern}.")
    relative = unicodedata.normalize("NFC", Path(pattern).relative_to(root).as_posix())
    expressions = [_compile(relative, greedy) for greedy in (False, True)]
    readings, unmatched = {}, []
    for file in find_audio(root, also=Path(pattern).suffix or None):
        name = unicodedata.normalize("NFC", file.relative_to(root).as_posix())
        matches = [own.fullmatch(os.path.splitext(name)[0]) or own.fullmatch(name) for own in expressions]
        if found := [match.groupdict() for match in matches if match]:
            readings[file] = found
        else:
            unmatched.append(file)
    require(
        readings,
        f"No audio in {root} fits {relative}. "
        + (f"Write the pattern like {unmatched[0].relative_to(root)}." if unmatched else "Give a folder of audio."),
    )
    message = f"it does not fit {relative}. Rename it, or change the pattern."
    leave_out([Problem("unmatched", pattern, None, str(file), message) for file in unmatched])
    # mary_ann_happy can be cut in two places, and only one of them leaves a label.
    certain = {own[0].get("label") for own in readings.values() if own[0] == own[-1]}
    rows = []
    for file in best_formats(readings):
        likely = (own for own in readings[file] if own.get("label") in certain or is_emotion(own.get("label", "")))
        rows.append(Row(0, {**next(likely, readings[file][0]), "path": str(file)}))
    if expressions[0].groups:
        log.info(f"{len(rows)} files fit {pattern}, such as:\n  {_preview(rows, root)}")
    return rows


def _compile(pattern: str, greedy: bool) -> re.Pattern[str]:
    parts, position, names = [], 0, set()
    for wild in _WILD.finditer(pattern):
        parts.append(re.escape(pattern[position : wild.start()]))
        position = wild.end()
        if not wild[1]:
            parts.append({"**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]"}[wild[0]])
            continue
        name = "label" if wild[1].lower() == "class" else standard_column(wild[1])
        require(name.isidentifier() and name != "path", f"A pattern cannot have the field {wild[0]}. Write * for it.")
        length = f"{{{wild[2]}}}" if wild[2] else "+" if greedy else "+?"
        parts.append(f"(?P={name})" if name in names else f"(?P<{name}>[^/]{length})")
        names.add(name)
    return re.compile("".join(parts) + re.escape(pattern[position:]), re.IGNORECASE)


def _preview(rows: Sequence[Row], root: Path) -> str:
    shown = dict.fromkeys(round(i * (len(rows) - 1) / (_PREVIEW - 1)) for i in range(_PREVIEW))
    return "\n  ".join(
        f"{Path(rows[i].cells['path']).relative_to(root)}: "
        + ", ".join(f"{name} {value}" for name, value in rows[i].cells.items() if name != "path")
        for i in shown
    )


def guess_pattern(folder: Path) -> str | None:
    """The pattern that a folder's subfolders plainly follow. A wrong speaker would leak, so one is only proposed."""
    trails = [file.relative_to(folder).parts[:-1] for file in find_audio(folder)]
    depths = [len(trail) for trail in trails]
    depth = max(set(depths), key=depths.count, default=0)
    levels = [{trail[i] for trail in trails if len(trail) == depth} for i in range(depth)]
    fields = [_field(names) for names in levels]
    unknown = [i for i, names in enumerate(levels) if fields[i] == "*" and len(names) > 1]
    if len(unknown) == 1 and not any("{label}" in own for own in fields):
        fields[unknown.pop()] = "{label}"
    named = [own for own in fields if own != "*"]
    if not named or len(set(named)) < len(named):
        return None
    pattern = "/".join([str(folder), *fields, "*"])
    if "{speaker}" not in pattern and "{label}" in pattern:
        proposed = [
            own.replace("*", "{speaker}") if i in unknown or "_" in own else own for i, own in enumerate(fields)
        ]
        if proposed != fields and "/".join(proposed).count("{speaker}") == 1:
            log.info(f"If the other part of the folder names is the speaker, give '{folder}/{'/'.join(proposed)}/*'")
    if len(set(depths)) > 1:
        log.info(f"Files lie at several depths ({some(sorted(set(depths)))}); the commonest is read.")
    return pattern


def _field(names: Collection[str]) -> str:
    if all(map(split_of, names)):
        return "{split}"
    if all(map(_SPEAKER_FOLDER.fullmatch, names)) and not any(is_emotion(n.rpartition("_")[2]) for n in names):
        return "{speaker}"
    if 2 * sum(map(is_emotion, names)) >= len(names):
        return "{label}"
    endings = [name.partition("_")[2] for name in names]
    return "*_{label}" if all(endings) and 2 * sum(map(is_emotion, endings)) > len(names) else "*"
