"""A pitch tracker after YIN (de Cheveigné and Kawahara, 2002), on the spectrogram's grid of 10 ms."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.encoders.architecture import MEL_HOP, MEL_WINDOW

_SHORTEST, _LONGEST = SAMPLE_RATE // 700, SAMPLE_RATE // 60  # periods, in samples
_FFT = 768  # holds a window and the longest lag
_DIP = 0.1  # the first dip within this of the deepest wins, since multiples of the period dip as well
_VOICED_APERIODICITY = 0.45
_VOICED_DECIBELS = 40  # below the loudest frame, at most
_SILENCE = 1e-10


class Pitch(NamedTuple):
    """Each is [frames]."""

    hertz: Tensor  # meaningless where not voiced
    aperiodicity: Tensor  # the share of the power that does not repeat
    decibels: Tensor
    voiced: Tensor


def track_pitch(wave: Tensor) -> Pitch:
    lags, count = _LONGEST + 2, max(len(wave), MEL_WINDOW) // MEL_HOP
    span = MEL_WINDOW + lags
    before = (MEL_WINDOW + _LONGEST // 2) // 2  # centres the two windows that a usual period compares
    frames = F.pad(wave - wave.mean(), (before, span)).unfold(0, span, MEL_HOP)[:count]
    spectra = torch.fft.rfft(frames, _FFT) * torch.fft.rfft(frames[:, :MEL_WINDOW], _FFT).conj()
    sums = F.pad(frames.square().cumsum(1), (1, 0))
    energies = sums[:, MEL_WINDOW:span] - sums[:, :lags]
    difference = (energies[:, :1] + energies - 2 * torch.fft.irfft(spectra, _FFT)[:, :lags]).clamp(min=0) + _SILENCE
    difference = difference[:, 1:]  # from here on, column i is the lag i + 1
    relative = difference * torch.arange(1, lags, device=wave.device) / difference.cumsum(1)

    shorter, own, longer = (relative[:, _SHORTEST - 2 + shift : _LONGEST - 1 + shift] for shift in range(3))
    dips = torch.where((own < shorter) & (own <= longer), own, 1).clamp(max=1)
    place = (dips <= dips.amin(1, keepdim=True) + _DIP).byte().argmax(1, keepdim=True)
    aperiodicity = dips.gather(1, place)[:, 0]
    left, middle, right = (difference.gather(1, place + _SHORTEST - 2 + shift)[:, 0] for shift in range(3))
    vertex = (left - right) / (2 * (left - 2 * middle + right)).clamp(min=_SILENCE)  # of the parabola through them
    hertz = SAMPLE_RATE / (place[:, 0] + _SHORTEST + vertex.clamp(-1, 1))

    decibels = 10 * (energies[:, before - MEL_WINDOW // 2].clamp(min=0) / MEL_WINDOW + _SILENCE).log10()
    voiced = (aperiodicity < _VOICED_APERIODICITY) & (decibels > decibels.max() - _VOICED_DECIBELS)
    return Pitch(_smoothed(hertz), aperiodicity, decibels, _smoothed(voiced.float()) > 0)


def _smoothed(track: Tensor) -> Tensor:
    """The median of three frames, against single slips."""
    return F.pad(track[None], (1, 1), "replicate")[0].unfold(0, 3, 1).sort(1).values[:, 1]
