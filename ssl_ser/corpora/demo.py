"""Two synthetic corpora, generated from a seed, that let every recipe run with no data at hand."""

from collections.abc import Iterator
from dataclasses import astuple
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from filelock import FileLock

from ssl_ser.corpora.manifest import read_manifest
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.storage import atomically, cache_folder, write_csv

SOURCE, TARGET = "synthetic-source", "synthetic-target"
_REVISION = 1  # raise it whenever the audio changes, so that stored copies are made again
_SPEAKERS, _TAKES = 10, 4


def read_demo(name: str) -> list[Utterance]:
    folder = cache_folder().absolute() / f"demo-{_REVISION}" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with atomically(folder) as scratch:
                write_demo(name, scratch)
    return read_manifest(folder / "labels.csv")


def write_demo(name: str, folder: Path) -> None:
    """Write a demo corpus as WAV files and a manifest, `labels.csv`."""
    folder.mkdir(parents=True)
    header = ("path", "label", "speaker", "sex", "intensity", "arousal", "valence", "language")
    write_csv(folder / "labels.csv", [header, *_generate(name, folder)])


def _generate(name: str, folder: Path) -> Iterator[tuple[object, ...]]:
    from ssl_ser.corpora.synthesis import RATE, Channel, Style, Voice, record, speak  # SciPy is slow to import

    emotions = {  # style, arousal, valence
        "angry": (Style(pitch=3, melody=0.4, pace=0.35, effort=1.3, roughness=1), 0.8, -0.7),
        "happy": (Style(pitch=6, melody=1.5, pace=0.15, effort=0.4, smile=1), 0.6, 0.8),
        "neutral": (Style(), 0.0, 0.0),
        "sad": (Style(pitch=-2, melody=-1.2, pace=-0.45, effort=-1, smile=-0.4), -0.7, -0.6),
    }
    studio, telephone = Channel((60, 7600), 0.05, 40), Channel((300, 3400), 0.25, 20)
    channel, seed = (studio, 1) if name == SOURCE else (telephone, 2)
    random = np.random.default_rng(seed)
    for number in range(_SPEAKERS):
        speaker, (sex, pitch, scale) = f"{name[10]}{number}", [("female", 205, 1.15), ("male", 115, 1.0)][number % 2]
        voice = Voice(pitch * random.uniform(0.85, 1.15), scale * random.uniform(0.95, 1.05), random.uniform(0.05, 0.2))
        for (label, (style, arousal, valence)), take in product(emotions.items(), range(_TAKES)):
            intensity, strength = [("normal", 0.8), ("strong", 1.2)][take % 2]
            acted = Style(*(strength * value for value in astuple(style)))
            file = f"synthetic_{speaker}_{label}_{take}.wav"
            soundfile.write(folder / file, record(speak(voice, acted, random), channel, random), RATE)
            ratings = (round(strength * value + random.normal(0, 0.05), 2) for value in (arousal, valence))
            yield file, label, speaker, sex, intensity, *ratings, f"synthetic-{seed}"
