"""From a standardised vector for each state to one embedding."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from ssl_ser.errors import require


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
        return self.project(self.mix(vectors))

    def mix(self, vectors: Tensor) -> Tensor:
        return torch.einsum("s,csw->cw", self.weights(), vectors)

    def project(self, mixed: Tensor) -> Tensor:
        return self.dropout(self.projection(self.dropout(mixed)).relu())


class JoinedLayers(LayerPooling):
    """The states side by side, with nothing to learn.

    Args:
        skip_lowest: Share of the states to leave out, from the bottom. They say more of the voice and the room.
        dropout: Dropout on the joined vector.
    """

    def __init__(self, skip_lowest: float = 0.0, dropout: float = 0.0) -> None:
        super().__init__()
        require(0 <= skip_lowest < 1, "--model.layer_pooling.skip_lowest is a share: at least 0 and below 1.")
        require(0 <= dropout < 1, "--model.layer_pooling.dropout must be at least 0 and below 1.")
        self.skip_lowest, self.dropout = skip_lowest, nn.Dropout(dropout)

    def build(self, states: int, width: int) -> int:
        self._first = int(self.skip_lowest * states)
        return (states - self._first) * width

    def settings(self) -> dict[str, float]:
        return {"skip_lowest": self.skip_lowest, "dropout": self.dropout.p}

    def forward(self, vectors: Tensor) -> Tensor:
        return self.dropout(vectors[:, self._first :].flatten(1))


LAYER_POOLINGS = (WeightedLayers, JoinedLayers)  # that a model folder may name
