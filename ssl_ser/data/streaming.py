"""The streamed part of a run's audio, and how it joins the listed part."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import DataLoader

from ssl_ser.corpora.catalog import read_corpora
from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.batches import Batch
from ssl_ser.data.clips import MAX_SECONDS, Clip
from ssl_ser.data.streams import SpeechStream, always_streamed
from ssl_ser.data.streams.sources import Source
from ssl_ser.errors import require

_SAMPLE, _HELD_OUT = 256, 128  # clips
MAX_EPOCH_STEPS = 1000  # of a run that has only streams


@dataclass
class Streams:
    everything: bool | None  # whether all unlabelled corpora are streamed; None: those that are too large to list
    weights: Sequence[float] | None
    crop_seconds: float
    specs: list[str] = field(default_factory=list)
    running: SpeechStream | None = None
    opened: dict[str, Source] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(0.5 <= self.crop_seconds <= MAX_SECONDS, f"--data.crop_seconds must be 0.5 to {MAX_SECONDS}.")

    def among(self, unlabelled: Sequence[str]) -> list[str]:
        return [spec for spec in unlabelled if (always_streamed(spec) if self.everything is None else self.everything)]

    def open(self, **options: Any) -> SpeechStream:
        return SpeechStream(
            self.specs, self.weights, crop=self.crop_seconds * SAMPLE_RATE, opened=self.opened, **options
        )

    def samples(self, with_held_out: bool) -> tuple[list[Clip], list[Clip]]:
        """Ordinary clips that stand in for the streams: some that are trained on, and some that never are."""
        require(
            self.specs or not self.weights,
            "--data.stream_weights is given, but no corpus is streamed. Add --data.stream true.",
        )
        if not self.specs:
            return [], []
        stream = self.open(budget=math.inf, seed=0)
        held_out = stream.sample(_HELD_OUT, held_out=True) if with_held_out else []
        return list(map(Clip.unread, stream.sample(_SAMPLE, held_out=False))), list(map(Clip.unread, held_out))

    def listing(self) -> list[Clip]:
        """All clips, unread, of the streamed corpora that could also be tested on."""
        listings = read_corpora([spec for spec in self.specs if not always_streamed(spec)])
        return [Clip.unread(utterance) for listing in listings for utterance in listing]

    def report(self) -> dict[str, Any]:
        return {"corpora": self.specs, "skipped": self.running.skipped if self.running else {}} if self.specs else {}


@dataclass
class JoinedBatches:
    """An epoch of the listed batches, each with the stream's next one."""

    listed: DataLoader[Batch]
    stream: SpeechStream
    trim: bool

    def __len__(self) -> int:
        return len(self.listed)

    def __iter__(self) -> Iterator[Batch]:
        return (own.with_streamed(added, self.trim) for own, added in zip(self.listed, self.stream, strict=False))
