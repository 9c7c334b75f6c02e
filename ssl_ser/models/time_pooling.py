"""From a clip's frames to one vector for each state."""

from abc import ABC, abstractmethod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.data.packing import on_device
from ssl_ser.encoders.base import Frames


class TimePooling(nn.Module, ABC):
    def build(self, width: int) -> int:
        """Make any parameters for frames of this width, and return the width of a pooled vector."""
        return width

    def settings(self) -> dict[str, float]:
        """The constructor's arguments, for the model folder."""
        return {}

    def forward(self, frames: Frames) -> Tensor:
        """-> [clips, states, pooled width]"""
        device = frames.states[0].device
        owner = on_device(np.repeat(np.arange(len(frames.lengths)), frames.lengths), device)
        member = owner == torch.arange(len(frames.lengths), device=device)[:, None]
        with torch.autocast(device.type, enabled=False):
            uniform = member / member.sum(1, keepdim=True)
            return torch.stack([self.pool(state, uniform, owner) for state in frames.states], 1)

    def one_clip(self, states: list[Tensor]) -> Tensor:
        """As `forward`, for export: the length may be a symbol."""
        ones = torch.ones_like(states[0][:, 0])
        return torch.stack([self.pool(state, ones[None] / ones.sum(), 0 * ones.long()) for state in states], 1)

    @abstractmethod
    def pool(self, x: Tensor, uniform: Tensor, owner: Tensor) -> Tensor:
        """`uniform` [clips, frames] averages each clip's frames, and `owner` [frames] gives each frame's clip."""


class Mean(TimePooling):
    """The mean over time."""

    def pool(self, x: Tensor, uniform: Tensor, owner: Tensor) -> Tensor:
        return uniform @ x


class MeanAndDeviation(TimePooling):
    """The mean and the standard deviation over time."""

    def build(self, width: int) -> int:
        return 2 * width

    def pool(self, x: Tensor, uniform: Tensor, owner: Tensor) -> Tensor:
        mean = uniform @ x
        variance = uniform @ (x - mean.index_select(0, owner)).square()
        return torch.cat([mean, (variance + 1e-6).sqrt()], 1)


class Attentive(TimePooling):
    """A mean with learned frame weights. It needs the frames in every step, so nothing is cached.

    Args:
        hidden_size: Width of the network that scores frames.
    """

    def __init__(self, hidden_size: int = 64) -> None:
        super().__init__()
        self.hidden_size = hidden_size

    def build(self, width: int) -> int:
        self.hidden = nn.Linear(width, self.hidden_size)
        self.query = nn.Parameter(torch.zeros(self.hidden_size))  # starts as the plain mean
        return width

    def settings(self) -> dict[str, float]:
        return {"hidden_size": self.hidden_size}

    def pool(self, x: Tensor, uniform: Tensor, owner: Tensor) -> Tensor:
        scores = self.hidden(F.layer_norm(x, x.shape[1:])).tanh() @ self.query
        return torch.where(uniform > 0, scores, -torch.inf).softmax(1) @ x


TIME_POOLINGS = (Mean, MeanAndDeviation, Attentive)  # that a model folder may name
