"""The forms in which objectives see a batch. Each is encoded when it is first asked for, and only once."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ssl_ser.data.augmentation import Augmentation
from ssl_ser.data.augmentation.masks import span_mask
from ssl_ser.data.augmentation.overlap import overlap
from ssl_ser.data.batches import Batch
from ssl_ser.data.feature_cache import FeatureCache
from ssl_ser.data.packing import PackedBatch, on_device
from ssl_ser.models.model import EmotionModel


class Masking(NamedTuple):
    share: float
    span: int
    overlap: float = 0.0  # share of the clips that get interference
    noise_share: float = 0.0  # of those, the share that gets noise rather than speech


class Masked(NamedTuple):
    """What the encoder makes of the frames that were hidden from its transformer."""

    rows: Tensor  # [hidden frames], their places among all frames
    counts: list[int]  # hidden frames of each clip
    features: Tensor  # [hidden frames, channels], from the convolutions
    top: Tensor  # [hidden frames, width], from the top layer


@dataclass
class Views:
    model: EmotionModel
    batch: Batch
    random: np.random.Generator
    standardise: Callable[[Tensor], Tensor]
    augmentation: Augmentation = field(default_factory=Augmentation)
    cache: FeatureCache | None = None
    precision: Callable[[], AbstractContextManager[object]] = nullcontext  # only the encoder runs in it
    observe: Callable[[Tensor], None] = lambda vectors: None  # sees the first view's vectors before standardising
    _augmented: dict[int, Tensor] = field(default_factory=dict)
    _masked: dict[Masking, Masked] = field(default_factory=dict)

    @property
    def audio(self) -> PackedBatch:
        """Of every clip, if an objective or the augmentation has said that it `needs_audio`."""
        assert self.batch.all_audio is not None
        return self.batch.all_audio

    def plain(self) -> Tensor:
        """Standardised vectors of the unchanged audio, from whatever weights the model has now, such as a teacher's."""
        return self.standardise(self._pool() if self.model.tunes_vectors else self._pooled)

    def augmented(self, draw: int = 0) -> Tensor:
        """Standardised vectors, [clips, states, width]. Each `draw` is augmented afresh."""
        if draw not in self._augmented:
            vectors = self._pool_augmented() if self.augmentation.needs_audio else self._pooled
            if not self._augmented:
                self.observe(vectors)
            self._augmented[draw] = self.augmentation.on_vectors(self.standardise(vectors), self.random)
        return self._augmented[draw]

    def masked(self, masking: Masking) -> Masked:
        if masking not in self._masked:
            audio, encoder = self.audio, self.model.transformer("A masked view")
            if masking.overlap:
                audio = overlap(audio, masking.overlap, masking.noise_share, self.random)
            with self.precision():
                features, lengths = encoder.stem(audio)
                hidden = span_mask(lengths, masking.share, masking.span, self.random)
                x = encoder.feature_projection(features)
                x = encoder.mask_embedding().where(on_device(hidden, x.device)[:, None], x)
                top = encoder.continue_from(x, lengths, 0).states[-1]
            rows = on_device(np.flatnonzero(hidden), x.device)
            counts = [int(own.sum()) for own in np.split(hidden, np.cumsum(lengths)[:-1])]
            self._masked[masking] = Masked(rows, counts, features[rows].float(), top[rows].float())
        return self._masked[masking]

    @cached_property
    def _pooled(self) -> Tensor:
        return self._pool()

    def _pool(self) -> Tensor:
        with self.precision():
            return self.model.pool_batch(self.batch, self.cache)

    def _pool_augmented(self) -> Tensor:
        audio, hide = (
            self.augmentation.on_audio(self.audio, self.random),
            partial(self.augmentation.on_frames, random=self.random),
        )
        with self.precision():
            return self.model.time_pooling(self.model.encoder.masked(audio, hide))
