"""What Whisper has below its layers. It runs on the clip's own length, not on 30 s, in one form for all devices."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.packing import PackedBatch, on_device, places_in_clips
from ssl_ser.encoders.architecture import MEL_HOP, MEL_WINDOW, Architecture
from ssl_ser.encoders.layouts import Layout


class MelConvolutions(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(shape.num_mel_bins, shape.hidden_size, 3)
        self.conv2 = nn.Conv1d(shape.hidden_size, shape.hidden_size, 3, stride=2)

    def forward(self, audio: PackedBatch, packed: bool) -> Tensor:
        """-> [frames of all clips, width]"""
        x, lengths = log_mel(audio, self.conv1.in_channels)
        return _convolve(_convolve(x, lengths, self.conv1), lengths, self.conv2).float()

    def one_clip(self, wave: Tensor) -> Tensor:
        """As `forward`, for export: the length may be a symbol, and the FFT, which exports badly, is a product."""
        basis = np.fft.rfft(np.diag(np.hanning(MEL_WINDOW + 1)[:-1]))
        real, imaginary = (_windows(wave) @ torch.tensor(part, dtype=wave.dtype) for part in (basis.real, basis.imag))
        levels = _levels(real, imaginary, self.conv1.in_channels)
        x = _scaled(levels, levels.max()).T[None]
        for conv in (self.conv1, self.conv2):
            x = F.gelu(F.conv1d(x, conv.weight, conv.bias, conv.stride, padding=1))
        return x[0].T


class PositionTable(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(shape.max_source_positions, shape.hidden_size))

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        table = self.get_buffer("weight")
        return table[layout.places(x.device).clamp(max=len(table) - 1)]


def log_mel(audio: PackedBatch, bins: int) -> tuple[Tensor, np.ndarray]:
    """[columns of all clips, bins], and each clip's count. A clip spans at most 80 dB below its own peak."""
    device = audio.samples.device
    windows = [_windows(F.pad(wave, (0, max(0, MEL_WINDOW - len(wave))))) for wave in audio.waveforms()]
    lengths = np.array([len(own) for own in windows])
    owner = on_device(np.repeat(np.arange(len(lengths)), lengths), device)
    with torch.autocast(device.type, enabled=False):
        spectrum = torch.fft.rfft(torch.cat(windows) * torch.hann_window(MEL_WINDOW, device=device))
        levels = _levels(spectrum.real, spectrum.imag, bins)
        peaks = levels.new_zeros(len(lengths)).scatter_reduce(0, owner, levels.amax(1), "amax", include_self=False)
        return _scaled(levels, peaks[owner, None]), lengths


def _windows(wave: Tensor) -> Tensor:
    return F.pad(wave[None], (MEL_WINDOW // 2,) * 2, "reflect")[0].unfold(0, MEL_WINDOW, MEL_HOP)[:-1]


def _levels(real: Tensor, imaginary: Tensor, bins: int) -> Tensor:
    power = real.square() + imaginary.square()
    return (power @ on_device(_mel_filters(bins), power.device)).clamp(min=1e-10).log10()


def _scaled(levels: Tensor, peaks: Tensor) -> Tensor:
    return torch.maximum(levels, peaks - 8) / 4 + 1


@cache
def _mel_filters(bins: int) -> np.ndarray:
    """[frequencies, bins]: Slaney's triangles of equal area, evenly spaced up to 1 kHz and logarithmically above."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / growth, bins + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(growth * (mels - 15)))
    frequencies = np.fft.rfftfreq(MEL_WINDOW, 1 / SAMPLE_RATE)
    filters = [np.interp(frequencies, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bins)]
    return np.stack(filters, 1).astype(np.float32)


def _convolve(x: Tensor, lengths: np.ndarray, conv: nn.Conv1d) -> Tensor:
    """Three taps over each clip as one matrix product. A tap outside its clip reads an added row of zeros."""
    places = places_in_clips(lengths)
    centres = np.flatnonzero(places % conv.stride[0] == 0)
    taps = places[centres, None] + [-1, 0, 1]
    inside = (taps >= 0) & (taps < np.repeat(lengths, lengths)[centres, None])
    rows = on_device(np.where(inside, centres[:, None] + [-1, 0, 1], len(x)).ravel(), x.device)
    columns = F.pad(x, (0, 0, 0, 1)).index_select(0, rows).view(len(centres), -1)
    return F.gelu(F.linear(columns, conv.weight.mT.flatten(1), conv.bias))
