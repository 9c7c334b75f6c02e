"""Cross-entropy on the emotion classes."""

from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F

from ssl_ser.data.clips import Clip
from ssl_ser.data.splits import Splits
from ssl_ser.errors import require
from ssl_ser.models.heads import ClassHead, Head
from ssl_ser.objectives.base import Loss, Objective, Step
from ssl_ser.objectives.mixup import mixup


class Emotion(Objective):
    """Learn the emotion classes.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        class_weights: Weigh each class by the inverse of its frequency, as UAR does.
        label_smoothing: Share of each target that is spread over all classes.
        soft_labels: Learn the shares of the raters' votes, for the clips that have votes.
        mixup: Above 0, learn from blends of two labelled clips' vectors and labels, in shares drawn from
            Beta(mixup, mixup) (Zhang et al., 2018).
    """

    scored_column = "label"

    def __init__(
        self,
        weight: float = 1.0,
        class_weights: bool = True,
        label_smoothing: float = 0.0,
        soft_labels: bool = False,
        mixup: float = 0.0,
    ) -> None:
        super().__init__(weight)
        require(0 <= label_smoothing < 1, "label_smoothing must be at least 0 and below 1.")
        require(mixup >= 0, "mixup must be 0 or more.")
        self.mixup = mixup
        self.class_weights, self.label_smoothing, self.soft_labels = class_weights, label_smoothing, soft_labels

    def inspect(self, splits: Splits) -> list[Head]:
        self.classes = splits.classes
        require(
            not self.soft_labels or any(name in clip.votes for clip in splits.train for name in self.classes),
            "soft_labels is on, but the training data has no raters' votes. Add columns named votes_<class>.",
        )
        totals = self._shares(splits.train).sum(0)
        self.weights = balanced_weights(totals) if self.class_weights else np.ones(len(totals))
        return [ClassHead("label", self.classes)]

    def forward(self, step: Step) -> Loss:
        shares = self._shares(step.clips)
        clip_weights = shares @ self.weights  # 0 for an unlabelled clip
        targets = (1 - self.label_smoothing) * shares * self.weights
        targets += self.label_smoothing * clip_weights[:, None] / len(self.classes)
        logits, wanted = mixup(step, np.flatnonzero(clip_weights), step.tensor(targets[clip_weights > 0]), self.mixup)
        return Loss(F.cross_entropy(logits, wanted, reduction="sum"), float(clip_weights.sum()))

    def _shares(self, clips: Sequence[Clip]) -> np.ndarray:
        """[clips, classes]; a row sums to 1, or to 0 without a label."""
        rows = []
        for clip in clips:
            votes = [clip.votes.get(name, 0) for name in self.classes] if self.soft_labels else []
            rows.append(votes if any(votes) else [float(clip.label == name) for name in self.classes])
        counts = np.array(rows, float)
        return counts / counts.sum(1, keepdims=True).clip(min=1e-12)


def balanced_weights(totals: np.ndarray) -> np.ndarray:
    """Weights that give each class that occurs the same total, and the average clip a weight of 1."""
    return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(len(totals)), where=totals > 0)
