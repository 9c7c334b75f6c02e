"""Compiling the parts of a layer that treat each frame alone. All layers, and all batch sizes, share the outcome."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from ssl_ser.encoders.architecture import Architecture

log = logging.getLogger(__name__)

Result = TypeVar("Result")
_WORTHWHILE = 1.5e14  # frames x layers x width^2: about 120 hours through a base encoder


class Runner(Protocol):
    def __call__(self, function: Callable[..., Result], *arguments: Any) -> Result: ...


def worth_compiling(shape: Architecture, device: torch.device, seconds: float, passes: int) -> bool:
    """Whether so much audio repays about half a minute of compiling. `passes` counts layers, and a tuned one thrice."""
    return device.type == "cuda" and seconds * 50 * passes * shape.hidden_size**2 > _WORTHWHILE


def eagerly(function: Callable[..., Result], *arguments: Any) -> Result:
    return function(*arguments)


def compiled(function: Callable[..., Result], *arguments: Any) -> Result:
    """Each tensor among the arguments has a row for each frame."""
    return _compiled(function)(*arguments)


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo import config, exc, maybe_mark_dynamic

    # Half a layer is small enough for DDP to overlap its gradients without splitting it further.
    chosen = config.patch(optimize_ddp=False)(torch.compile(function))

    def run(*arguments: Any) -> Any:
        nonlocal chosen
        for argument in arguments:
            if isinstance(argument, Tensor):
                maybe_mark_dynamic(argument, 0)
        try:
            return chosen(*arguments)
        except exc.TorchDynamoException as error:  # no C compiler, no Triton, or an old GPU
            log.warning(f"The encoder cannot be compiled here, and runs as it is: {str(error).splitlines()[0]}")
            chosen = function
            return function(*arguments)

    return run
