"""What a model predicts: one head for each column."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Head(nn.Module, ABC):
    def __init__(self, column: str, outputs: int) -> None:
        super().__init__()
        self.column, self.outputs = column, outputs

    def build(self, width: int) -> None:
        self.linear = nn.Linear(width, self.outputs)

    def forward(self, embedding: Tensor) -> Tensor:
        return self.linear(embedding)

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, for the model folder."""

    @abstractmethod
    def decode(self, output: Tensor) -> list[str] | list[float]:
        """Each clip's prediction, in the column's own terms."""

    @abstractmethod
    def scores(self, output: Tensor) -> Tensor:
        """[clips, classes] calibrated probabilities, or [clips] ratings."""


class ClassHead(Head):
    temperature: Tensor  # calibrates probabilities; training does not see it

    def __init__(self, column: str, classes: Sequence[str]) -> None:
        super().__init__(column, len(classes))
        self.classes = list(classes)
        self.register_buffer("temperature", torch.ones(()))

    def settings(self) -> dict[str, Any]:
        return {"column": self.column, "classes": self.classes}

    def decode(self, output: Tensor) -> list[str]:
        return [self.classes[index] for index in output.argmax(1).tolist()]

    def scores(self, output: Tensor) -> Tensor:
        return (output / self.temperature).softmax(1)


class ValueHead(Head):
    """Its output is -1 at `low` and 1 at `high`. Predictions are clipped to that range."""

    def __init__(self, column: str, low: float, high: float) -> None:
        super().__init__(column, 1)
        self.low, self.high = low, high

    def settings(self) -> dict[str, Any]:
        return {"column": self.column, "low": self.low, "high": self.high}

    def encode(self, value: float) -> float:
        return 2 * (value - self.low) / (self.high - self.low) - 1

    def decode(self, output: Tensor) -> list[float]:
        return self.scores(output.cpu().double()).tolist()

    def scores(self, output: Tensor) -> Tensor:
        return self.low + (output[:, 0].clamp(-1, 1) + 1) / 2 * (self.high - self.low)
