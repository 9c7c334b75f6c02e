"""Clips laid end to end, in batches that are a budget of audio rather than a number of clips."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from ssl_ser.data.trimming import trim_silence

Item = TypeVar("Item")


@dataclass
class PackedBatch:
    samples: Tensor  # [sum(lengths)], 16 kHz
    lengths: list[int]

    @classmethod
    def of(cls, waveforms: Sequence[np.ndarray | Tensor], trim: bool = False) -> Self:
        if trim:
            waveforms = [trim_silence(np.asarray(wave)) for wave in waveforms]
        return cls(torch.cat([torch.as_tensor(wave) for wave in waveforms]), [len(wave) for wave in waveforms])

    def waveforms(self) -> Sequence[Tensor]:
        return self.samples.split(self.lengths)


def fill(items: Iterable[Item], size: Callable[[Item], int], budget: float) -> Iterator[list[Item]]:
    """Cut `items`, in order, into the longest runs within `budget`. An item above the budget stands alone."""
    run: list[Item] = []
    used = 0
    for item in items:
        needed = size(item)
        if run and used + needed > budget:
            yield run
            run, used = [], 0
        run.append(item)
        used += needed
    if run:
        yield run


def places_in_clips(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Each position of a row, counted from the start of its own clip."""
    return np.arange(np.sum(lengths)) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def on_device(values: Sequence[float] | np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy host values without making the host wait for the device."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
