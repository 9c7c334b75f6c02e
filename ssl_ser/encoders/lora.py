"""Low-rank adaptation (Hu et al., 2021) of the attention's query and value projections."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_PROJECTIONS = ("q_proj", "v_proj")


class LoraLinear(nn.Linear):
    """A frozen linear layer plus a learned low-rank term, which starts at zero."""

    def __init__(self, base: nn.Linear, rank: int, alpha: float) -> None:
        super().__init__(base.in_features, base.out_features, device="meta")
        self.weight, self.bias, self.scale = base.weight, base.bias, alpha / rank
        bound = base.in_features**-0.5
        self.lora_down = nn.Parameter(base.weight.new_empty(rank, base.in_features).uniform_(-bound, bound))
        self.lora_up = nn.Parameter(base.weight.new_zeros(base.out_features, rank))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).add(F.linear(F.linear(input, self.lora_down), self.lora_up), alpha=self.scale)

    def merged(self) -> Tensor:
        return self.weight + self.scale * (self.lora_up @ self.lora_down)


def add_lora(layer: nn.Module, rank: int, alpha: float) -> None:
    attention = layer.get_submodule("attention")
    for name in _PROJECTIONS:
        setattr(attention, name, LoraLinear(getattr(attention, name), rank, alpha))


@torch.no_grad()
def merged_state(module: nn.Module) -> dict[str, Tensor]:
    """The state of an equal module without adapters."""
    state = module.state_dict()
    for name, child in module.named_modules():
        if isinstance(child, LoraLinear):
            del state[f"{name}.lora_up"], state[f"{name}.lora_down"]
            state[f"{name}.weight"] = child.merged()
    return state
