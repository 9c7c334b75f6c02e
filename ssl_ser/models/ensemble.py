"""The parts of an `EmotionModel` that is several models side by side. Each part holds the members' parts of its kind.

A clip's one frame is all the members' pooled vectors, end to end. The ordinary standardiser therefore holds
their statistics, and choosing a domain or adapting needs nothing of its own.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ssl_ser.data.packing import PackedBatch
from ssl_ser.data.store import digest
from ssl_ser.data.trimming import between_silences
from ssl_ser.encoders.base import Encoder, Frames
from ssl_ser.models.heads import ClassHead, Head, ValueHead
from ssl_ser.models.layer_pooling import LayerPooling
from ssl_ser.models.time_pooling import TimePooling


class Tap(NamedTuple):
    """Where a member takes its frames from."""

    encoder: int
    trim: bool  # the audio, before that encoder
    states: int  # the lowest ones


class ModelEnsemble(Encoder):
    """Members may share an encoder. It then runs once, or twice if only some of them trim."""

    state_count = frozen_states = 1

    def __init__(self, encoders: Sequence[Encoder], poolings: Sequence[TimePooling], taps: Sequence[Any]) -> None:
        super().__init__()
        self.encoders: Any = nn.ModuleList(encoders)
        self.poolings, self.taps = nn.ModuleList(poolings), [Tap(*own) for own in taps]
        members = zip(poolings, self.taps, strict=True)
        self.width = sum(tap.states * pooling.build(encoders[tap.encoder].width) for pooling, tap in members)

    def settings(self) -> dict[str, Any]:
        return {"encoders": self.encoders, "poolings": self.poolings, "taps": self.taps}

    def stem(self, audio: PackedBatch) -> tuple[Tensor, list[int]]:
        inputs = {trim: _trimmed(audio) if trim else audio for trim in {tap.trim for tap in self.taps}}
        vectors: dict[int, Tensor] = {}
        for encoder, trim in sorted({tap[:2] for tap in self.taps}):
            members = {i: tap.states for i, tap in enumerate(self.taps) if tap[:2] == (encoder, trim)}
            states, lengths = self.encoders[encoder](inputs[trim], max(members.values()))
            vectors |= {i: self.poolings[i](Frames(states[:count], lengths)) for i, count in members.items()}
        return torch.cat([vectors[i].flatten(1) for i in range(len(self.taps))], 1), [1] * len(audio.lengths)

    def states(self, x: Tensor, lengths: list[int], first: int, stop: int) -> Frames:
        return Frames([x][first:stop], lengths)

    def fingerprints(self, state_count: int) -> list[str]:
        encoders = [own.fingerprints(own.state_count)[-1] for own in self.encoders]
        weights = [own.tolist() for own in self.poolings.state_dict().values()]
        kinds = [type(own).__name__ for own in self.poolings]
        return [digest(encoders, kinds, weights, self.taps, place) for place in range(1 + state_count)]


class MemberLayers(LayerPooling):
    """The members' embeddings, side by side. `shapes` holds the states and the width of each one's vectors."""

    def __init__(self, poolings: Sequence[LayerPooling], shapes: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.poolings: Any = nn.ModuleList(poolings)
        self.shapes = [list(own) for own in shapes]

    def settings(self) -> dict[str, Any]:
        return {"poolings": self.poolings, "shapes": self.shapes}

    def build(self, states: int, width: int) -> int:
        return sum(pooling.build(*shape) for pooling, shape in zip(self.poolings, self.shapes, strict=True))

    def forward(self, vectors: Tensor) -> Tensor:
        parts = zip(self.poolings, self.shapes, vectors[:, 0].split(list(map(math.prod, self.shapes)), 1), strict=True)
        return torch.cat([pooling(own.unflatten(1, shape)) for pooling, shape, own in parts], 1)


class _Averaged(Head):
    """`widths` are those of the members' embeddings."""

    def hold(self, heads: Sequence[Head], widths: Sequence[int]) -> None:
        self.heads: Any = nn.ModuleList(heads)
        self.widths = list(widths)

    def build(self, width: int) -> None:
        for head, own in zip(self.heads, self.widths, strict=True):
            head.build(own)

    def each(self, embedding: Tensor) -> list[tuple[Any, Tensor]]:
        return [(head, head(own)) for head, own in zip(self.heads, embedding.split(self.widths, 1), strict=True)]


class AveragedClasses(_Averaged, ClassHead):
    """Its logits are the logarithm of the mean of the members' calibrated probabilities."""

    def __init__(self, column: str, classes: Sequence[str], heads: Sequence[Head], widths: Sequence[int]) -> None:
        super().__init__(column, classes)
        self.hold(heads, widths)

    def settings(self) -> dict[str, Any]:
        return ClassHead.settings(self) | {"heads": self.heads, "widths": self.widths}

    def forward(self, embedding: Tensor) -> Tensor:
        each = [
            torch.stack([logits[:, head.classes.index(name)] for name in self.classes], 1) / head.temperature
            for head, logits in self.each(embedding)
        ]
        return torch.stack(each).log_softmax(2).logsumexp(0) - math.log(len(each))


class AveragedRating(_Averaged, ValueHead):
    def __init__(self, column: str, low: float, high: float, heads: Sequence[Head], widths: Sequence[int]) -> None:
        super().__init__(column, low, high)
        self.hold(heads, widths)

    def settings(self) -> dict[str, Any]:
        return ValueHead.settings(self) | {"heads": self.heads, "widths": self.widths}

    def forward(self, embedding: Tensor) -> Tensor:
        mean: Any = torch.stack([head.scores(output) for head, output in self.each(embedding)], 1).mean(1, keepdim=True)
        return torch.as_tensor(self.encode(mean))


ENSEMBLE_PARTS = (ModelEnsemble, MemberLayers, AveragedClasses, AveragedRating)  # that a model folder may name


def _trimmed(audio: PackedBatch) -> PackedBatch:
    on_host = audio.samples.detach().cpu().split(audio.lengths)
    waves = zip(audio.waveforms(), on_host, strict=True)
    return PackedBatch.of([wave[between_silences(copy.numpy())] for wave, copy in waves])
