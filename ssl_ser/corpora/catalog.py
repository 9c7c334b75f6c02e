"""From what a user types (`emodb`, `emodb:/folder`, a manifest, a folder, a pattern) to utterances."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ssl_ser.corpora import demo, hub
from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES, find_audio
from ssl_ser.corpora.description import Description, is_description, read_description
from ssl_ser.corpora.downloads import DOWNLOADS
from ssl_ser.corpora.known import (
    crema_d,
    emodb,
    emovo,
    enterface,
    iemocap,
    msp_improv,
    msp_podcast,
    ravdess,
    savee,
    tess,
)
from ssl_ser.corpora.librispeech import read_librispeech
from ssl_ser.corpora.manifest import read_described, read_manifest
from ssl_ser.corpora.patterns import guess_pattern, is_pattern, pattern_root
from ssl_ser.corpora.tedlium import read_tedlium
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.errors import require
from ssl_ser.storage import corpora_folder

_READERS: dict[str, Callable[[Path], Iterable[Utterance]]] = {
    "emodb": emodb.read_emodb,
    "ravdess": ravdess.read_ravdess,
    "crema-d": crema_d.read_crema_d,
    "iemocap": iemocap.read_iemocap,
    "msp-improv": msp_improv.read_msp_improv,
    "msp-podcast": msp_podcast.read_msp_podcast,
    "savee": savee.read_savee,
    "enterface": enterface.read_enterface,
    "tess": tess.read_tess,
    "emovo": emovo.read_emovo,
    "librispeech": read_librispeech,
    "tedlium": read_tedlium,
}
SYNTHETIC = (demo.SOURCE, demo.TARGET)
KNOWN = (*_READERS, *SYNTHETIC)


def locate_corpus(spec: str) -> str:
    """The form of `spec` that means the same from any working directory."""
    name, folder = _known_name(spec)
    if name in SYNTHETIC:
        return name
    if name:
        path = _absolute(folder or usual_folder(name))
        path = _absolute(spec) if not path.is_dir() and os.path.isdir(spec) else path
        fetch = f"Run `lightning download {name}`, or unpack" if name in DOWNLOADS else "Unpack"
        require(
            path.is_dir(),
            f"Corpus {name} was not found: there is no folder {path}. {fetch} it there, set SSL_SER_DATA to the "
            f"folder that holds '{name}', or write {name}:/its/folder.",
        )
        return f"{name}:{path}"
    if spec.startswith("hf:") or ("://" in spec and hub.is_dataset(spec)):
        return spec
    path = _absolute(spec)
    require(
        path.exists() or is_pattern(str(path)) or hub.is_dataset(str(path)),
        f"Corpus '{spec}' was not found: there is no such file or folder. "
        f"Give a manifest, a folder of audio, a path pattern, hf:owner/name, or one of {', '.join(KNOWN)}.",
    )
    return str(path)


def usual_folder(name: str) -> Path:
    """Where a known corpus lies: under its name, or as its makers spell that, such as IEMOCAP_full_release."""
    home, bare = corpora_folder(), name.replace("-", "")
    spelling = re.compile(rf"{bare}((full)?release)?\d*")
    found = [own for own in home.glob("*/") if spelling.fullmatch("".join(filter(str.isalnum, own.name.lower())))]
    return found[0] if len(found) == 1 else home / name


def with_folder_labels(spec: str) -> str:
    """A folder of class folders as the pattern that reads their labels; any other corpus as it is."""
    located = locate_corpus(spec)
    return (os.path.isdir(located) and guess_pattern(Path(located))) or spec


def rare_classes(origin: str) -> Sequence[str]:
    """The classes outside a corpus's standard task."""
    return iemocap.RARE_CLASSES if origin == "iemocap" else ()


def own_label_map(origin: str) -> Mapping[str, str]:
    """The renamings that belong to a corpus: those of its standard task, or of its description."""
    return iemocap.MERGES if origin == "iemocap" else _description(origin).labels


def listing_of(origin: str) -> str:
    """The file that a clip's `line` is in."""
    return _description(origin).source or origin


def read_corpora(specs: Sequence[str]) -> list[list[Utterance]]:
    """Read each corpus, under names that tell them apart."""
    located = [locate_corpus(spec) for spec in specs]
    for spec in located:
        require(located.count(spec) == 1, f"Corpus {spec} is given twice. A corpus can have only one role in a run.")
    return [_read(spec, name) for spec, name in zip(located, _distinct_names(located), strict=True)]


def _read(spec: str, name: str) -> list[Utterance]:
    known, folder = _known_name(spec)
    path = Path(spec)
    if known:
        utterances = demo.read_demo(known) if known in SYNTHETIC else _READERS[known](Path(folder))
        return [replace(utterance, corpus=name, origin=known) for utterance in utterances]
    if hub.is_dataset(spec):
        utterances = read_manifest(hub.fetch_dataset(spec))
    elif is_pattern(spec):
        utterances = read_described(Description(pattern=spec))
    elif path.is_dir() or path.suffix.lower() in AUDIO_SUFFIXES:
        files = find_audio(path) if path.is_dir() else [path]
        require(files, f"{path} holds no audio files. Give the folder that does, or a manifest.")
        utterances = [Utterance(path=str(file), corpus=name) for file in files]
    else:
        utterances = read_manifest(path)
    return [replace(utterance, corpus=utterance.corpus or name, origin=spec) for utterance in utterances]


def _description(origin: str) -> Description:
    return read_description(Path(origin)) if is_description(origin) and os.path.isfile(origin) else Description()


def _distinct_names(located: Sequence[str]) -> list[str]:
    """`labels` for one manifest; `a/labels` and `b/labels` where two would clash; at worst the whole path."""
    paths = [pattern_root(spec) if is_pattern(spec) else Path(spec) for spec in located]
    choices = [
        (
            _known_name(spec)[0] or (hub.dataset_name(spec) if hub.is_dataset(spec) else path.stem),
            f"{path.parent.name}/{path.stem}",
            spec,
        )
        for spec, path in zip(located, paths, strict=True)
    ]
    taken = [name for options in choices for name in set(options)]
    return [next(name for name in options if taken.count(name) == 1) for options in choices]


def _known_name(spec: str) -> tuple[str, str]:
    name, _, folder = spec.partition(":")
    name = name.lower().replace("_", "-")
    return (name, folder) if name in KNOWN else ("", "")


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
