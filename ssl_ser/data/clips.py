"""Utterances whose audio has been read once: its length and content are known, and it is known to decode."""

import hashlib
import math
import os
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from ssl_ser.corpora.audio_files import AUDIO_SUFFIXES
from ssl_ser.corpora.utterance import Utterance
from ssl_ser.data.audio import MIN_SAMPLES, SAMPLE_RATE, join_blocks
from ssl_ser.data.spans import file_version, read_span
from ssl_ser.data.store import TensorStore, digest
from ssl_ser.errors import InputError, some
from ssl_ser.progress import progress_bar

MAX_SECONDS = 30  # attention grows with the square of a clip's length
_CHUNK = 512
_UTTERANCE_FIELDS = [field.name for field in fields(Utterance)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Clip(Utterance):
    content: str  # digest of the decoded samples, so copies in other lossless formats are equal too
    samples: int
    person: str | None = None  # the speaker, under a name that is unique across corpora

    @classmethod
    def unread(cls, utterance: Utterance) -> Self:
        """A stand-in, good enough to try a split before any audio is decoded."""
        values = {name: getattr(utterance, name) for name in _UTTERANCE_FIELDS}
        return cls(**values, content=str(utterance), samples=MIN_SAMPLES)

    def record(self) -> dict[str, Any]:
        """The fields, as JSON can hold them."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def place(self) -> tuple[str, float, float, int]:
        return self.path, self.start or 0, self.end or math.inf, -1 if self.channel is None else self.channel

    def marks(self) -> list[Hashable]:
        """What copies of one recording share: their samples, their name but for the format, or a `source_id`."""
        marks: list[Hashable] = [self.content]
        stem, suffix = os.path.splitext(self.path)
        if suffix.lower() in AUDIO_SUFFIXES:
            marks.append((stem, self.start, self.end, self.channel))
        if source := self.targets.get("source_id"):
            marks += [("listing", self.origin, source), ("person", self.person, source)]
        return marks

    @property
    def used_samples(self) -> int:
        return min(self.samples, MAX_SECONDS * SAMPLE_RATE)

    def read(self) -> np.ndarray:
        """The waveform; of a longer clip, the middle `MAX_SECONDS`."""
        start, end = self.start, self.end
        if (excess := self.samples - MAX_SECONDS * SAMPLE_RATE) > 0:
            start = (start or 0) + excess // 2 / SAMPLE_RATE
            end = start + MAX_SECONDS
        return join_blocks(read_span(self, start, end))


def survey(clips: Sequence[Clip], store: TensorStore) -> list[Clip]:
    """Decode every clip, so that a bad file stops a run at its start. Unchanged files are not decoded again."""
    surveyed: list[Clip] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool, progress_bar("Reading audio", len(clips), "clip") as bar:
        for first in range(0, len(clips), _CHUNK):
            chunk = clips[first : first + _CHUNK]
            key = digest("survey", 1, [_source(clip) for clip in chunk])
            if not (known := store.get(key)):
                known = _measure_all(chunk, pool)
                store.put(key, known)
            for clip, content, samples in zip(chunk, known["contents"], known["samples"], strict=True):
                surveyed.append(replace(clip, content=content.tobytes().hex(), samples=int(samples)))
            bar.update(len(chunk))
    return surveyed


def measure(blocks: Iterable[np.ndarray]) -> tuple[bytes, int]:
    """A clip's digest and its length in samples."""
    content, samples = hashlib.sha256(), 0
    for block in blocks:
        content.update(block.data)
        samples += len(block)
    return content.digest()[:16], samples


def _source(clip: Clip) -> tuple[object, ...]:
    decoding = () if clip.channel is None and clip.raw is None else (clip.channel, clip.raw)
    return file_version(clip.path), clip.start, clip.end, *decoding


def _measure_all(clips: Sequence[Clip], pool: ThreadPoolExecutor) -> dict[str, np.ndarray]:
    jobs = [pool.submit(measure, read_span(clip, clip.start, clip.end)) for clip in clips]
    failures = [
        f"{error}{f' (line {clip.line})' if clip.line else ''}"
        for clip, job in zip(clips, jobs, strict=True)
        if isinstance(error := job.exception(), InputError)
    ]
    if failures:
        listing = some(failures, separator="\n  ")
        raise InputError(
            "Some audio cannot be read. Replace these files, or take them out of the corpus; `lightning check` lists "
            f"them all:\n  {listing}"
        )
    contents, samples = zip(*(job.result() for job in jobs), strict=True)
    return {"contents": np.stack([np.frombuffer(own, np.uint8) for own in contents]), "samples": np.array(samples)}
