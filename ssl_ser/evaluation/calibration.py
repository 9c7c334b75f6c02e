"""Temperature scaling (Guo et al., 2017). It changes how sure a prediction is, never which class wins."""

import torch
import torch.nn.functional as F
from torch import Tensor


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """Smoothing by one clip keeps the temperature above zero when validation has no errors."""

    def loss(temperature: float) -> float:
        return F.cross_entropy(logits / temperature, labels, label_smoothing=1 / len(labels)).item()

    return min(torch.logspace(-2, 1.5, 176).tolist(), key=loss)
