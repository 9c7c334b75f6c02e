"""Mel cepstra, with their first and second differences."""

import math

import numpy as np
import torch
from torch import Tensor

from ssl_ser.data.packing import PackedBatch, on_device, places_in_clips
from ssl_ser.encoders.architecture import MEL_HOP
from ssl_ser.encoders.whisper import log_mel

_BINS, _CEPSTRA = 40, 13
MFCC_WIDTH = 3 * _CEPSTRA


def mfcc(audio: PackedBatch, counts: list[int], hop: int) -> Tensor:
    """[sum(counts), 39]: each clip's first frames of `hop` samples. They do not depend on the clip's level."""
    levels, columns = log_mel(audio, _BINS)
    device = levels.device
    starts, places, last = np.cumsum(columns) - columns, places_in_clips(columns), np.repeat(columns - 1, columns)

    def difference(x: Tensor) -> Tensor:
        def shifted(by: int) -> Tensor:
            return x[on_device(np.repeat(starts, columns) + (places + by).clip(0, last), device)]

        return (shifted(1) - shifted(-1) + 2 * (shifted(2) - shifted(-2))) / 10

    with torch.autocast(device.type, enabled=False):
        levels = torch.cat([own - own.max() for own in levels.split(columns.tolist())])
        angles = torch.outer(torch.arange(_BINS, device=device) + 0.5, torch.arange(_CEPSTRA, device=device))
        cepstra = levels @ (angles * math.pi / _BINS).cos()
    velocity = difference(cepstra)
    centres = ((places_in_clips(counts) + 0.5) * hop / MEL_HOP).astype(int).clip(max=np.repeat(columns - 1, counts))
    rows = on_device(np.repeat(starts, counts) + centres, device)
    return torch.cat([cepstra, velocity, difference(velocity)], 1)[rows]
