"""Learning from blends of two clips (Zhang, Cisse, Dauphin and Lopez-Paz, 2018), made of their standardised vectors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ssl_ser.objectives.base import Step


def mixup(step: Step, rows: Sequence[int] | np.ndarray, targets: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    """Emotion logits and targets for blends among `rows`, in shares from Beta(alpha, alpha). At 0, no blends."""
    index = step.tensor(rows, torch.long)
    if not alpha:
        return step.emotion_logits[index], targets
    blends, targets = blend(step, step.views.augmented()[index], targets, alpha)
    return step.model.head_of["label"](step.model.layer_pooling(blends)), targets


def blend(step: Step, vectors: Tensor, targets: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    """Each of [clips, states, width] and [clips, classes] with a random partner's."""
    partners = step.tensor(step.random.permutation(len(vectors)), torch.long)
    shares = step.tensor(step.random.beta(alpha, alpha, (len(vectors), 1)))
    return vectors.lerp(vectors[partners], shares[..., None]), targets.lerp(targets[partners], shares)
