"""Standardising pooled vectors with the statistics of the corpus that they come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ssl_ser.data.packing import on_device
from ssl_ser.errors import require

POOLED = "pooled"  # the statistics of all labelled training audio
MIN_CLIPS = 8  # with fewer, a corpus's own statistics would mostly erase the emotion
_MEMORY_CLIPS = 100  # about how far back the running statistics look


@dataclass
class Moments:
    """Sums over clips, for each domain. They add up across batches and ranks."""

    count: Tensor  # [domains, 1, 1]
    total: Tensor  # [domains, states, width]
    squares: Tensor

    @classmethod
    def of(cls, vectors: Tensor, member: np.ndarray) -> Self:
        """`member` [domains, clips] says which clips count for each domain."""
        precise = torch.float32 if vectors.is_mps else torch.float64
        vectors, weights = vectors.detach().to(precise), on_device(member, vectors.device).to(precise)
        sums = (torch.tensordot(weights, power, 1) for power in (vectors, vectors.square()))
        return cls(weights.sum(1)[:, None, None], *sums)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.total + other.total, self.squares + other.squares)

    def mean_and_variance(self) -> tuple[Tensor, Tensor]:
        mean = self.total / self.count.clamp(min=1)
        return mean.float(), (self.squares / self.count.clamp(min=1) - mean.square()).clamp(min=0).float()


class Standardiser(nn.Module):
    mean: Tensor  # [domains, states, width]
    variance: Tensor

    def __init__(self, domains: Sequence[str], default: str, states: int, width: int) -> None:
        super().__init__()
        self.domains, self.default = list(domains), default
        self.register_buffer("mean", torch.zeros(len(domains), states, width))
        self.register_buffer("variance", torch.ones(len(domains), states, width))

    def forward(self, vectors: Tensor, domains: Sequence[str]) -> Tensor:
        rows = [self.domains.index(name) for name in domains]
        index = rows[0] if len(set(rows)) == 1 else on_device(rows, vectors.device)  # one domain needs no copies
        return (vectors - self.mean[index]) * (self.variance + 1e-8).rsqrt()[index]

    def choose(self, domain: str | None) -> None:
        """Make `domain` the default."""
        require(
            domain is None or domain in self.domains,
            f"The model has no statistics named '{domain}'. Set --domain to one of: {', '.join(self.domains)}.",
        )
        self.default = domain or self.default

    def fit(self, moments: Moments) -> None:
        self.mean, self.variance = moments.mean_and_variance()

    def follow(self, moments: Moments, first_state: int) -> None:
        """Move the statistics of the states that training changes towards a batch's."""
        mean, variance = moments.mean_and_variance()
        share = (moments.count / (moments.count + _MEMORY_CLIPS)).float()
        changing = torch.arange(mean.shape[1], device=mean.device)[:, None] >= first_state
        update = changing & variance.isfinite().all()
        shift = mean - self.mean
        variance = self.variance.lerp(variance, share) + share * (1 - share) * shift.square()
        self.mean = torch.where(update, self.mean + share * shift, self.mean)
        self.variance = torch.where(update, variance, self.variance)

    def add_default(self, name: str, moments: Moments) -> None:
        """Add a domain with these statistics, ahead of any older one of its name."""
        mean, variance = moments.mean_and_variance()
        self.mean, self.variance = torch.cat([mean, self.mean]), torch.cat([variance, self.variance])
        self.domains.insert(0, name)
        self.default = name
