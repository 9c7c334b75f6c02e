"""From a path as it was typed to the file that it means."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES, best_formats, find_audio
from ssl_ser.corpora.labels import fold

log = logging.getLogger(__name__)


def locate_files(root: Path, written: Collection[str]) -> dict[str, str]:
    """The absolute path for each written one. Where no single file fits, it is a path that does not exist."""
    listing = cache(_names_in)

    def respelt(path: str) -> str | None:
        """Windows ignores case, macOS stores accents as separate characters, and people leave the suffix out."""
        if os.path.lexists(path):
            return path
        parent, name = os.path.split(path)
        folder = respelt(parent) if name else None
        found = listing(folder).get(fold(name), []) if folder else []
        return str(found[0]) if len(found := best_formats(found)) == 1 else None

    paths = {}
    for text in written:
        plain = _plain(text)
        slashed, literal = (os.path.abspath(os.path.join(root, os.path.expanduser(own))) for own in (plain, text))
        paths[text] = next(filter(os.path.isfile, (slashed, literal)), None) or respelt(slashed) or slashed
    return paths if any(map(os.path.isfile, paths.values())) else paths | _search(root, written)


def _plain(text: str) -> str:
    text = text.strip('"').replace("\\", "/")  # the quotes of Explorer's "Copy as path"
    return unquote(text.removeprefix("file://")) if text.startswith("file://") else text


def _names_in(folder: str) -> dict[str, list[Path]]:
    names = defaultdict(list)
    with suppress(OSError):
        for path in Path(folder).iterdir():
            for name in {path.name, path.stem if path.suffix.lower() in AUDIO_SUFFIXES else path.name}:
                names[fold(name)].append(path)
    return names


def _search(root: Path, written: Iterable[str]) -> dict[str, str]:
    """For a manifest of bare names, or of another computer's paths: the one file below `root` that ends alike."""
    endings: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    whole = {}
    with suppress(OSError):
        for file in find_audio(root):
            parts = whole[file] = tuple(map(fold, file.relative_to(root).parts))
            for first in range(len(parts)):
                endings[parts[first:]].append(file)
                endings[(*parts[first:-1], fold(file.stem))].append(file)
    found = {}
    for text in written:
        parts = tuple(fold(part) for part in _plain(text).split("/") if part not in ("", "."))
        files = best_formats(endings.get(parts, []))
        if re.match("([A-Za-z]:)?/", _plain(text)):
            tails = [parts[first:] for first in range(len(parts))]
            files = [file for tail in tails for file in endings.get(tail, []) if whole[file] == tail][:1]
        if len(files) == 1:
            found[text] = str(files[0])
    if len(set(found.values())) < len(found):  # two names for one file: the folders that told them apart are gone
        return {}
    if found:
        log.info(f"Found the files by name below {root}, such as {' as '.join(next(iter(found.items())))}")
    return found
