"""Dropout whose random numbers cost a CPU little. PyTorch's own take a tenth of a training step there."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEVELS = 2**16


def dropout(x: Tensor, share: float) -> Tensor:
    if not share:
        return x
    if x.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(x, share)
    # Seeded from torch, whose state is what a resumed run and activation checkpointing restore.
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-x.numel() // 4)).view(np.uint16)
    dropped = min(round(share * _LEVELS), _LEVELS - 1)
    factors = (bits[: x.numel()] >= dropped).astype(np.float32)
    return (x * torch.from_numpy(factors).view(x.shape).mul_(_LEVELS / (_LEVELS - dropped))).to(x.dtype)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input
