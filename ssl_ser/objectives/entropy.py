"""Information maximisation on unlabelled audio (Krause, Perona and Gomes, 2010)."""

import math

import torch
from torch import Tensor

from ssl_ser.data.splits import Splits
from ssl_ser.errors import require
from ssl_ser.models.heads import Head
from ssl_ser.objectives.base import Loss, NothingToLearn, Objective, Step


class TargetEntropy(Objective):
    """Make the prediction for each unlabelled clip confident, and the predictions of a batch varied.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        diversity: Weight of the reward for using all classes. At 0, one class can swallow the target.
        ramp: How fast the term grows from 0 to full strength, so that it does not sharpen an untrained head.
        optional: Leave it out, rather than stop, when there is no unlabelled audio.
    """

    uses_unlabelled = needs_emotion_head = True

    def __init__(self, weight: float = 0.1, diversity: float = 1.0, ramp: float = 10.0, optional: bool = False) -> None:
        super().__init__(weight, optional)
        require(ramp >= 0, "The entropy term's ramp must be 0 or more.")
        self.diversity, self.ramp = diversity, ramp

    def inspect(self, splits: Splits) -> list[Head]:
        if not splits.unlabelled:
            raise NothingToLearn("there is no unlabelled audio. Add some with --data.target or --data.unlabelled.")
        return []

    def forward(self, step: Step) -> Loss:
        rows = [i for i, unlabelled in enumerate(step.unlabelled) if unlabelled]
        log_probabilities = step.emotion_logits[step.tensor(rows, torch.long)].log_softmax(1)
        if not rows:
            return Loss(log_probabilities.sum(), 0)
        variety = _entropy(log_probabilities.logsumexp(0) - math.log(len(rows)))
        return Loss(step.ramp(self.ramp) * (_entropy(log_probabilities) - self.diversity * variety).sum(), len(rows))


def _entropy(log_probabilities: Tensor) -> Tensor:
    return -(log_probabilities.exp() * log_probabilities).sum(-1)
