"""Cross-speaker histogram equalisation (Chiou and Chen, 2014): a value keeps only its rank among its speaker's."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = (np.arange(32) + 0.5) / 32
_NARROWEST = 1e-3  # in deviations. Tied values then get their middle rank, and rounding cannot make them jump


class Equaliser(nn.Module):
    """Maps standardised vectors of one speaker onto the distribution of all training speakers together."""

    reference: Tensor  # [levels, states, width], as are all quantiles here
    adapted: Tensor | None  # of the speaker that scoring was adapted to

    def __init__(self, states: int, width: int) -> None:
        super().__init__()
        self.register_buffer("reference", torch.zeros(len(_LEVELS), states, width))
        self.register_buffer("adapted", None)
        self.of_clip: dict[str, Tensor] = {}  # in a run, the quantiles of each measured clip's speaker, by its content

    def fit(self, vectors: Tensor) -> None:
        self.reference.copy_(_quantiles(vectors))

    def adapt(self, vectors: Tensor) -> None:
        self.adapted = _quantiles(vectors).to(self.reference.device)

    def measure(self, vectors: Tensor, contents: Sequence[str]) -> None:
        """Given all clips of one speaker."""
        self.of_clip |= dict.fromkeys(contents, _quantiles(vectors).to(self.reference.device))
        self.adapted = None

    def measured(self, vectors: Tensor, contents: Sequence[str]) -> Tensor:
        """Equalise the clips that were measured, and leave the others."""
        known = [row for row, content in enumerate(contents) if content in self.of_clip]
        if known:
            quantiles = torch.stack([self.of_clip[contents[row]] for row in known], 1).to(vectors.device)
            vectors = vectors.clone()
            vectors[known] = self._map(vectors[known], quantiles)
        return vectors

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors if self.adapted is None else self._map(vectors, self.adapted)

    def _map(self, x: Tensor, quantiles: Tensor) -> Tensor:
        """Linear between the quantiles, and flat beyond them."""
        mapped = self.reference[0].expand_as(x)
        for (low, high), (start, end) in zip(pairwise(quantiles), pairwise(self.reference), strict=True):
            passed = (x - (low + high) / 2) / (high - low).clamp(min=_NARROWEST) + 0.5
            mapped = mapped + (end - start) * passed.clamp(0, 1)
        return mapped


def _quantiles(vectors: Tensor) -> Tensor:
    return torch.from_numpy(np.quantile(vectors.numpy(force=True), _LEVELS, axis=0, method="hazen")).float()
