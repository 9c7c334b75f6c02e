"""Loading a batch: cached features where there are any, audio for the rest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ssl_ser.data.clips import Clip
from ssl_ser.data.feature_cache import FeatureCache, Features
from ssl_ser.data.packing import PackedBatch


@dataclass
class Batch:
    indices: list[int]  # -1 for a streamed clip
    clips: list[Clip]
    cached: list[bool]
    audio: PackedBatch | None  # of the clips that are not cached
    vectors: Tensor | None  # [cached clips, frozen states, width]
    frames: Tensor | None  # [sum(frame_counts), width]
    frame_counts: list[int]
    every_wave: PackedBatch | None = None  # only where some clips are cached, and yet their audio is needed

    @property
    def all_audio(self) -> PackedBatch | None:
        return self.every_wave if any(self.cached) else self.audio

    def with_streamed(self, streamed: "Batch", trim: bool) -> Self:
        """This batch, and then the clips of one that holds only audio."""
        assert streamed.audio is not None
        added = PackedBatch.of(streamed.audio.waveforms(), trim) if trim else streamed.audio

        def extended(audio: PackedBatch | None) -> PackedBatch:
            return (
                PackedBatch(torch.cat([audio.samples, added.samples]), audio.lengths + added.lengths)
                if audio
                else added
            )

        return replace(
            self,
            indices=self.indices + streamed.indices,
            clips=self.clips + streamed.clips,
            cached=self.cached + streamed.cached,
            audio=extended(self.audio),
            every_wave=self.every_wave and extended(self.every_wave),
        )

    def features(self) -> list[Features | None]:
        vectors = iter(() if self.vectors is None else self.vectors)
        frames = iter(() if self.frames is None else self.frames.split(self.frame_counts))
        return [Features(next(vectors), next(frames, None)) if hit else None for hit in self.cached]

    def to(self, device: torch.device, non_blocking: bool = True) -> Self:
        return self._with(lambda tensor: tensor.to(device, non_blocking=non_blocking and device.type == "cuda"))

    def pin_memory(self) -> Self:
        return self._with(Tensor.pin_memory)

    def _with(self, move: Callable[[Tensor], Tensor]) -> Self:
        return replace(
            self,
            audio=self.audio and PackedBatch(move(self.audio.samples), self.audio.lengths),
            every_wave=self.every_wave and PackedBatch(move(self.every_wave.samples), self.every_wave.lengths),
            vectors=None if self.vectors is None else move(self.vectors),
            frames=None if self.frames is None else move(self.frames),
        )


class BatchReader(Dataset[Batch]):
    def __init__(
        self, clips: Sequence[Clip], cache: FeatureCache | None, trim: bool = False, with_audio: bool = False
    ) -> None:
        self.clips, self.cache, self.trim, self.with_audio = clips, cache, trim, with_audio

    def __getitem__(self, index: list[int]) -> Batch:
        clips = [self.clips[i] for i in index]
        found = [self.cache.read(clip) if self.cache else None for clip in clips]
        waves = {i: clip.read() for i, clip in enumerate(clips) if found[i] is None or self.with_audio}
        waveforms = [wave for i, wave in waves.items() if found[i] is None]
        hits = [features for features in found if features is not None]
        frames = [features.frames for features in hits if features.frames is not None]
        return Batch(
            index,
            clips,
            cached=[features is not None for features in found],
            audio=PackedBatch.of(waveforms, self.trim) if waveforms else None,
            vectors=torch.stack([features.vectors for features in hits]) if hits else None,
            frames=torch.cat(frames) if frames else None,
            frame_counts=[len(own) for own in frames],
            every_wave=PackedBatch.of(list(waves.values()), self.trim) if hits and self.with_audio else None,
        )


def batch_loader(reader: BatchReader, batches: Iterable[list[int]], workers: int, pinned: bool) -> DataLoader[Batch]:
    return DataLoader(
        reader,
        batch_size=None,
        sampler=batches,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=pinned,
    )
