"""A running average of a model's trained weights (Tarvainen and Valpola, 2017)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


class Teacher(nn.Module):
    """It holds copies of the trained weights alone, and borrows the model to run them."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        super().__init__()
        self.decay = decay
        self._names = [name for name, weight in model.named_parameters() if weight.requires_grad]
        copies = (nn.Parameter(model.get_parameter(name).detach().clone(), requires_grad=False) for name in self._names)
        self.averages = nn.ParameterList(copies)

    @torch.no_grad()
    def follow(self, model: nn.Module, step: int) -> None:
        """Early on it forgets faster, so that the random start does not linger."""
        share = 1 - min(self.decay, (1 + step) / (10 + step))
        torch._foreach_lerp_(list(self.averages), [model.get_parameter(name) for name in self._names], share)

    @contextmanager
    def within(self, model: nn.Module) -> Iterator[None]:
        """For the while, `model` is the teacher: averaged weights, no dropout and no gradients."""
        own, training = [model.get_parameter(name) for name in self._names], model.training
        self._install(model, list(self.averages))
        model.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self._install(model, own)
            model.train(training)

    def _install(self, model: nn.Module, weights: list[nn.Parameter]) -> None:
        for name, weight in zip(self._names, weights, strict=True):
            holder, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(holder), attribute, weight)
