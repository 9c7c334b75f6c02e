"""Class-balanced cross-entropy on a column, for the objectives that predict one."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.clips import Clip
from ssl_ser.objectives.base import Loss, Step, class_of, column_values


class ColumnClasses:
    def __init__(self, clips: Sequence[Clip], column: str) -> None:
        self.column, self.names = column, sorted(set(column_values(clips, column)))
        self._index = {name: i for i, name in enumerate(self.names)}

    def indices(self, clips: Sequence[Clip]) -> np.ndarray:
        """Each clip's class, or -1."""
        return np.array([self._index.get(class_of(clip, self.column) or "", -1) for clip in clips])

    def loss(self, step: Step, logits: Tensor, hidden: Sequence[bool] | None = None) -> Loss:
        """Each class in the batch counts the same. Clips without a value, or `hidden` ones, do not count."""
        index = self.indices(step.clips)
        known = index >= 0 if hidden is None else (index >= 0) & ~np.array(hidden)
        weights = np.zeros(len(index))
        weights[known] = 1 / np.bincount(index[known])[index[known]]
        targets, shares = step.tensor(index.clip(min=0), torch.long), step.tensor(weights)
        total = F.cross_entropy(logits, targets, reduction="none") @ shares
        return Loss(total, float(weights.sum()), {"accuracy": (logits.argmax(1) == targets).float() @ shares})
