"""Decoding every clip once, for what only its audio can tell."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from ssl_ser.data.audio import (
    MIN_SAMPLES,
    SAMPLE_RATE,
    SILENT_POWER,
    AudioInfo,
    audio_info,
    is_narrowband,
    loudest_power,
)
from ssl_ser.data.clips import MAX_SECONDS, Clip, measure
from ssl_ser.data.spans import read_span
from ssl_ser.errors import InputError
from ssl_ser.progress import progress_bar

_SHORTFALL = 0.25  # seconds by which a codec's padding may differ from the stated length
_CHUNK = 512
_FETCH_AGAIN = "Copy or export the file again, or take it out of the corpus."
# The first whose words are in the reader's message applies.
_CAUSES = (
    ("truncated", "truncated", _FETCH_AGAIN),
    ("reaches", "bad segment", "Correct the times. If they are milliseconds, name the columns start_ms and end_ms."),
    ("no channel", "bad channel", "Correct the row's channel."),
    ("no header", "unreadable", "Add a column named raw to the manifest."),
    ("", "unreadable", _FETCH_AGAIN),
)


@dataclass(slots=True)
class Heard:
    clip: Clip
    info: AudioInfo | None = None  # if it could be read
    narrowband: bool = False
    faults: dict[str, str] = field(default_factory=dict)  # by kind, the cause and the remedy


def listen(clips: Sequence[Clip]) -> list[Heard]:
    """`clips` are in the order of their paths, so that the segments of a file share one look at its header."""
    header = lru_cache(_CHUNK)(audio_info)

    def hear(clip: Clip) -> Heard:
        try:
            return _hear(clip, header(clip.path, clip.raw))
        except InputError as error:
            cause = str(error).removeprefix(f"{clip.path}: ")
            kind, remedy = next((kind, remedy) for words, kind, remedy in _CAUSES if words in cause)
            return Heard(clip, faults={kind: f"{cause}. {remedy}"})

    heard: list[Heard] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool, progress_bar("Reading audio", len(clips), "clip") as bar:
        for first in range(0, len(clips), _CHUNK):
            heard += pool.map(hear, clips[first : first + _CHUNK])
            bar.update(len(heard) - first)
    return heard


def _hear(clip: Clip, info: AudioInfo) -> Heard:
    loudest, narrowband = 0.0, False

    def blocks() -> Iterator[np.ndarray]:
        nonlocal loudest, narrowband
        for block in read_span(clip, clip.start, clip.end):
            if (power := loudest_power(block)) > loudest:
                loudest, narrowband = power, info.rate <= 8000 or is_narrowband(block)
            yield block

    content, samples = measure(blocks())
    seconds, faults = samples / SAMPLE_RATE, {}
    if clip.end is None and (clip.start or 0) + seconds < info.seconds - _SHORTFALL:
        faults["truncated"] = f"truncated: it ends after {seconds:.2f} s of {info.seconds:.2f} s. {_FETCH_AGAIN}"
    if samples < MIN_SAMPLES:
        faults["too short"] = (
            f"it lasts {1000 * seconds:.0f} ms, and runs skip clips under 25 ms. Remove or lengthen it."
        )
    elif loudest < SILENT_POWER:
        faults["silent"] = "it is silent. Replace it, or take it out of the corpus."
    if seconds > MAX_SECONDS:
        faults["too long"] = (
            f"it lasts {seconds:.0f} s, and runs use only its middle {MAX_SECONDS} s. "
            "Give it several rows with a start and an end, or take it out of the corpus."
        )
    return Heard(replace(clip, content=content.hex(), samples=samples), info, narrowband, faults)
