"""From what a user types (`emodb`, `emodb:/folder`, a manifest, a folder) to utterances."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ssl_ser.corpora import demo
from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES, find_audio
from ssl_ser.corpora.crema_d import read_crema_d
from ssl_ser.corpora.emodb import read_emodb
from ssl_ser.corpora.manifest import read_manifest
from ssl_ser.corpora.ravdess import read_ravdess
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.errors import require
from ssl_ser.storage import corpora_folder

_READERS = {"emodb": read_emodb, "ravdess": read_ravdess, "crema-d": read_crema_d}
SYNTHETIC = (demo.SOURCE, demo.TARGET)
KNOWN = (*_READERS, *SYNTHETIC)


def locate_corpus(spec: str) -> str:
    """The form of `spec` that means the same from any working directory."""
    name, folder = _known_name(spec)
    if name in SYNTHETIC:
        return name
    if name:
        path = _absolute(folder or corpora_folder() / name)
        require(
            path.is_dir(),
            f"Corpus {name} was not found: there is no folder {path}. Unpack it there, set SSL_SER_DATA to the "
            f"folder that holds '{name}', or write {name}:/its/folder.",
        )
        return f"{name}:{path}"
    path = _absolute(spec)
    require(
        path.exists(),
        f"Corpus '{spec}' was not found: there is no such file or folder. "
        f"Give a manifest, a folder of audio, or one of {', '.join(KNOWN)}.",
    )
    return str(path)


def with_folder_labels(spec: str) -> str:
    return spec


def rare_classes(origin: str) -> Sequence[str]:
    return ()


def own_label_map(origin: str) -> dict[str, str]:
    return {}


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
    if path.is_dir() or path.suffix.lower() in AUDIO_SUFFIXES:
        files = find_audio(path) if path.is_dir() else [path]
        require(files, f"{path} holds no audio files. Give the folder that does, or a manifest.")
        return [Utterance(path=str(file), corpus=name, origin=spec) for file in files]
    return [replace(utterance, corpus=utterance.corpus or name, origin=spec) for utterance in read_manifest(path)]


def _distinct_names(located: Sequence[str]) -> list[str]:
    """`labels` for one manifest; `a/labels` and `b/labels` where two would clash; at worst the whole path."""
    choices = [
        (_known_name(spec)[0] or Path(spec).stem, f"{Path(spec).parent.name}/{Path(spec).stem}", spec)
        for spec in located
    ]
    taken = [name for options in choices for name in set(options)]
    return [next(name for name in options if taken.count(name) == 1) for options in choices]


def _known_name(spec: str) -> tuple[str, str]:
    name, _, folder = spec.partition(":")
    name = name.lower().replace("_", "-")
    return (name, folder) if name in KNOWN else ("", "")


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
