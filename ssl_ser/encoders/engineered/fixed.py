"""What the engineered encoders share."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.base import Encoder, Frames


class FixedEncoder(Encoder):
    """It works clip by clip and in fp32, since rounding could tip a decision such as a frame's pitch period."""

    state_count = frozen_states = 1
    # Statistics of fewer frames lie far from any in training, where a linear head is sure and arbitrary.
    least_samples = SAMPLE_RATE // 4

    @abstractmethod
    def describe(self, wave: Tensor) -> Tensor:
        """One clip's stem: [frames, channels]."""

    def features(self, frames: Tensor) -> list[Tensor]:
        """One clip's states, from its stem."""
        return [frames]

    def settings(self) -> dict[str, Any]:
        return {}

    def stem(self, audio: PackedBatch) -> tuple[Tensor, list[int]]:
        with torch.autocast(audio.samples.device.type, enabled=False):
            each = [self.describe(wave) for wave in audio.waveforms()]
        return torch.cat(each), [len(own) for own in each]

    def states(self, x: Tensor, lengths: list[int], first: int, stop: int) -> Frames:
        with torch.autocast(x.device.type, enabled=False):
            each = [self.features(frames) for frames in x.split(lengths)]
        states = [torch.cat([own[place] for own in each]) for place in range(first, stop)]
        return Frames(states, [len(own[0]) for own in each])
