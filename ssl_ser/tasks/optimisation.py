"""The `--model.optimisation` options."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from torch import nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from ssl_ser.errors import require


@dataclass
class Optimisation:
    """AdamW, with a linear warm-up and then a linear decay to zero.

    Args:
        encoder_lr: Peak learning rate of the encoder's tuned weights or adapters.
        head_lr: Peak learning rate of everything else.
        weight_decay: Applies to matrices only.
        warmup: Share of the steps over which the rates rise.
    """

    encoder_lr: float = 5e-5
    head_lr: float = 1e-3
    weight_decay: float = 0.01
    warmup: float = 0.1

    def __post_init__(self) -> None:
        require(
            all(0 <= value < math.inf for value in (self.encoder_lr, self.head_lr, self.weight_decay)),
            "--model.optimisation: the rates and the weight decay must be 0 or more.",
        )
        require(0 <= self.warmup < 1, "--model.optimisation.warmup is a share of the steps: at least 0 and below 1.")

    def build(self, encoder: nn.Module, parameters: Iterable[nn.Parameter], steps: int) -> tuple[AdamW, LambdaLR]:
        in_encoder = set(encoder.parameters())
        groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
        for parameter in parameters:
            if parameter.requires_grad:
                is_matrix = sum(size > 1 for size in parameter.shape) > 1
                groups.setdefault((parameter in in_encoder, is_matrix), []).append(parameter)
        optimiser = AdamW(
            [
                {
                    "name": "encoder" if is_encoder else "head",
                    "params": members,
                    "lr": self.encoder_lr if is_encoder else self.head_lr,
                    "weight_decay": self.weight_decay if is_matrix else 0.0,
                }
                for (is_encoder, is_matrix), members in groups.items()
            ],
            fused=True,
        )
        rise = max(1, round(self.warmup * steps))
        return optimiser, LambdaLR(
            optimiser, lambda step: min((step + 1) / rise, (steps - step) / max(1, steps - rise))
        )
