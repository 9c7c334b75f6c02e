"""From a standardised vector for each state to one embedding."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class LayerPooling(nn.Module, ABC):
    @abstractmethod
    def build(self, states: int, width: int) -> int:
        """Make any parameters, and return the embedding's width."""

    def settings(self) -> dict[str, float]:
        """The constructor's arguments, for the model folder."""
        return {}


class WeightedLayers(LayerPooling):
    """A learned weighted sum of the states, then a projection.

    Args:
        embedding_size: Width of the embedding that the heads share.
        dropout: Dropout before and after the projection.
    """

    def __init__(self, embedding_size: int = 256, dropout: float = 0.2) -> None:
        super().__init__()
        self.embedding_size, self.dropout = embedding_size, nn.Dropout(dropout)

    def build(self, states: int, width: int) -> int:
        self.logits = nn.Parameter(torch.zeros(states))
        self.projection = nn.Linear(width, self.embedding_size)
        return self.embedding_size

    def settings(self) -> dict[str, float]:
        return {"embedding_size": self.embedding_size, "dropout": self.dropout.p}

    def weights(self) -> Tensor:
        return self.logits.softmax(0)

    def forward(self, vectors: Tensor) -> Tensor:
        mixed = torch.einsum("s,csw->cw", self.weights(), vectors)
        return self.dropout(self.projection(self.dropout(mixed)).relu())


class JoinedLayers(LayerPooling):
    """All states side by side, with nothing to learn."""

    def build(self, states: int, width: int) -> int:
        return states * width

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors.flatten(1)
