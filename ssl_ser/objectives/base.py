"""What an objective is given, and what it gives back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ssl_ser.data.clips import Clip
from ssl_ser.data.packing import on_device
from ssl_ser.data.splits import Splits
from ssl_ser.errors import InputError, require
from ssl_ser.models.heads import Head
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.views import Views

Embed = Callable[[Sequence[Clip]], Tensor]


class NothingToLearn(InputError):
    """The data lacks what an objective needs. An optional objective is then left out."""


@dataclass
class Step:
    """One batch. Each of its views is encoded once for all objectives."""

    views: Views
    unlabelled: list[bool]  # which clips are target or extra audio
    progress: float  # from 0 at the first step of training to 1 at the last

    def __post_init__(self) -> None:
        self.model, self.clips, self.random = self.views.model, self.views.batch.clips, self.views.random
        self.device = self.model.standardiser.mean.device

    @cached_property
    def embedding(self) -> Tensor:
        """[clips, embedding size], of the augmented view; without augmentation, that is the plain one."""
        return self.model.layer_pooling(self.views.augmented())

    @cached_property
    def emotion_logits(self) -> Tensor:
        return self.model.head_of["label"](self.embedding)

    def ramp(self, speed: float) -> float:
        """Ganin's schedule, 2 / (1 + exp(-speed * progress)) - 1. A speed of 0 means 1 from the start."""
        return math.tanh(speed * self.progress / 2) if speed else 1.0

    def tensor(self, values: Sequence[object] | np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return on_device(torch.as_tensor(values, dtype=dtype), self.device)


@dataclass
class Loss:
    """A sum and what to divide it by: batches differ in size, so the mean is taken over all ranks together.

    `total` must depend on the objective's parameters even when `count` is 0, or DDP would wait for their gradients.
    """

    total: Tensor
    count: float
    sums: dict[str, Tensor] = field(default_factory=dict)  # further figures to log, divided by the same count


class Verdict(NamedTuple):
    concern: str = ""  # what to warn of
    collapsed: bool = False  # such weights are never shipped


class Objective(nn.Module):
    """A training method.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        optional: Leave it out, rather than stop, when the data lacks what it needs.
    """

    has_gradient = True
    uses_unlabelled = False
    adapts = True  # if it uses unlabelled audio, that is for the sake of a target
    uses_embedding = True
    needs_emotion_head = needs_audio = needs_augmentation = False
    validates = False  # `forward` also runs on validation clips, in evaluation mode, and `review` gets the outcome
    held_out_seconds = math.inf  # on about this much of them, at most
    scored_column: str | None = None  # a column that can rank checkpoints and be tested on
    domain_column: str | None = None  # a column to keep on unlabelled clips

    def __init__(self, weight: float = 1.0, optional: bool = False) -> None:
        super().__init__()
        require(weight >= 0, f"The weight of a {type(self).__name__} objective is {weight}. Give 0 or more.")
        self.weight, self.optional = weight, optional

    def inspect(self, splits: Splits) -> list[Head]:
        """Take what is needed from the training data, or raise; return the heads that the model should ship with."""
        return []

    def build(self, model: EmotionModel) -> None:
        """Make the parameters that only training uses."""

    def prepare(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        """Fit whatever needs no gradient, once, before the first step."""

    def finish(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        """Change the model a last time, after selection and calibration have used the validation speakers."""

    def forward(self, step: Step) -> Loss:
        raise NotImplementedError

    def after_step(self, model: EmotionModel, step: int) -> None:
        """Follow a change of the weights."""

    def figures(self, means: dict[str, Tensor]) -> dict[str, Tensor]:
        """The numbers to log, given a `Loss`'s sums divided by its count."""
        return {name: mean for name, mean in means.items() if not mean.ndim}

    def review(self, means: dict[str, Tensor]) -> tuple[dict[str, float], Verdict]:
        """As `figures`, for all validation clips."""
        raise NotImplementedError

    def save(self, folder: Path, name: str) -> None:
        """Write what users should keep into the run's folder. `name` is the objective's name in the recipe."""


def column_values(clips: Sequence[Clip], column: str) -> list[str]:
    """The training data's values of a column, which must exist."""
    values = [value for clip in clips if (value := class_of(clip, column)) is not None]
    if not values:
        columns = sorted({name for clip in clips for name in clip.targets} | {"corpus", "speaker"})
        raise NothingToLearn(f"the training data has no '{column}' values. Its columns are: {', '.join(columns)}.")
    return values


def class_of(clip: Clip, column: str) -> str | None:
    return clip.person if column == "speaker" else clip.column(column)
