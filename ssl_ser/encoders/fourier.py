"""The long grouped position convolution, by overlap-save FFT: cuDNN has no fast kernel for 128 taps in groups."""

import numpy as np
import torch
from torch import Tensor

from ssl_ser.data.packing import on_device

_BLOCK_MULTIPLE = 8  # few distinct sizes mean few FFT plans on a GPU


def filter_spectra(weight: Tensor) -> Tensor:
    """[outputs, inputs of a group, taps] -> [frequencies, groups, inputs, outputs of a group]"""
    spectra = torch.fft.rfft(weight, 2 << (weight.shape[2] - 1).bit_length()).unflatten(0, (-1, weight.shape[1]))
    return spectra.permute(3, 0, 2, 1).conj().contiguous().resolve_conj()


def convolve_by_fft(x: Tensor, lengths: np.ndarray, spectra: Tensor, taps: int) -> Tensor:
    """Centred, over each clip of [frames, width], with zeros between the clips."""
    size = 2 * (len(spectra) - 1)
    step, gap = size - taps, taps // 2
    places = np.arange(len(x)) + gap * np.repeat(np.arange(len(lengths)), lengths)
    block_count = int(places[-1]) // step + 1
    block_count += -block_count % _BLOCK_MULTIPLE if x.is_cuda else 0
    index = on_device(places, x.device)
    with torch.autocast(x.device.type, enabled=False):
        spread = x.new_zeros(block_count * step + taps, x.shape[1]).index_copy(0, index + gap, x)
        blocks = torch.fft.rfft(spread.unfold(0, size, step)).unflatten(1, (spectra.shape[1], -1))
        y = torch.fft.irfft((blocks.permute(3, 1, 0, 2) @ spectra).permute(2, 1, 3, 0), size)[..., :step]
    return y.flatten(1, 2).mT.flatten(0, 1).index_select(0, index)
