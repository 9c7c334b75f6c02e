"""GELU acts on the encoder's largest tensors, so it is worth sparing it a copy."""

import torch
import torch.nn.functional as F
from torch import Tensor


def gelu_(x: Tensor) -> Tensor:
    """May overwrite `x`, unless a gradient needs it."""
    return F.gelu(x) if x.requires_grad else torch.ops.aten.gelu_(x)
