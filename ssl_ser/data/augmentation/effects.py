"""Effects on waveforms. Each takes clips and a setting for each clip, and never lets one clip reach another."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.audio import MIN_SAMPLES, SAMPLE_RATE
from ssl_ser.data.packing import on_device, places_in_clips

Waves = Sequence[Tensor]
_TAPS = 16  # on each side, of the resampling filter
_WINDOW, _HOP = 512, 128
_TELEPHONE_HZ = (300, 3400)


def noise_like(shape: Sequence[int], device: torch.device, random: np.random.Generator) -> Tensor:
    generator = torch.Generator(device).manual_seed(int(random.integers(2**63)))
    return torch.randn(*shape, device=device, generator=generator)


def crop(waves: Waves, kept_shares: np.ndarray, random: np.random.Generator) -> Waves:
    lengths = [min(len(w), max(MIN_SAMPLES, int(len(w) * share))) for w, share in zip(waves, kept_shares, strict=True)]
    return [w.narrow(0, int(random.integers(len(w) - n + 1)), n) for w, n in zip(waves, lengths, strict=True)]


def amplify(waves: Waves, decibels: np.ndarray) -> Waves:
    return [wave * 10 ** (own / 20) for wave, own in zip(waves, decibels.tolist(), strict=True)]


def change_speed(waves: Waves, factors: np.ndarray) -> Waves:
    """As a tape played faster, so pitch follows. By windowed sinc interpolation over one row for all clips."""
    device, lengths = waves[0].device, np.array([len(wave) for wave in waves])
    counts = np.maximum((lengths / factors).astype(int), 1)
    starts = np.cumsum(lengths + 2 * _TAPS) - lengths - _TAPS
    positions = np.repeat(starts, counts) + places_in_clips(counts) * np.repeat(factors, counts)
    cutoffs = np.repeat(np.minimum(1, 1 / factors), counts)  # what would rise above 8 kHz must go
    fraction, cutoff = (on_device(values.astype(np.float32), device) for values in (positions % 1, cutoffs))
    row, index = torch.cat([F.pad(wave, (_TAPS, _TAPS)) for wave in waves]), on_device(positions.astype(int), device)
    output = torch.zeros_like(fraction)
    for tap in range(1 - _TAPS, _TAPS + 1):
        distance = tap - fraction
        output += row[index + tap] * torch.sinc(cutoff * distance) * (distance * math.pi / 2 / _TAPS).cos().square()
    return (output * cutoff).split(counts.tolist())


def shift_pitch(waves: Waves, semitones: np.ndarray) -> Waves:
    """Stretch in time, then play faster by as much. Formants move with the pitch."""
    factors = 2 ** (semitones / 12)
    shifted = change_speed([_stretch(wave, factor) for wave, factor in zip(waves, factors, strict=True)], factors)
    return [F.pad(new, (0, len(old) - len(new))) for new, old in zip(shifted, waves, strict=True)]


def _stretch(wave: Tensor, factor: float) -> Tensor:
    """A phase vocoder, in which each bin keeps its phase relative to the nearest peak (Laroche and Dolson, 1999)."""
    window, length = torch.hann_window(_WINDOW, device=wave.device), max(1, round(len(wave) * factor))
    spectrum = torch.stft(
        F.pad(wave, (0, _WINDOW)), _WINDOW, _HOP, None, window, pad_mode="constant", return_complex=True
    )
    times = torch.arange(length // _HOP + 2, device=wave.device) / factor
    index = times.long().clamp(max=spectrum.shape[1] - 2)
    before, after = spectrum.T[index], spectrum.T[index + 1]
    size, advance = before.abs().lerp(after.abs(), times[:, None] % 1), (after * before.conj()).angle()
    phase = before[:1].angle() + advance.cumsum(0) - advance
    _, peak = F.max_pool1d(size, 7, 1, 3, return_indices=True)
    locked = before.angle() + (phase - before.angle()).gather(1, peak)
    return torch.istft(torch.polar(size, locked).T, _WINDOW, _HOP, None, window, length=length)


def reverberate(waves: Waves, seconds: np.ndarray, random: np.random.Generator) -> Waves:
    """A direct path, and a diffuse tail that falls by 60 dB in `seconds`. The level is kept."""
    device, taps = waves[0].device, int(seconds.max() * SAMPLE_RATE) + 1
    decays = on_device(math.log(1000) / (seconds * SAMPLE_RATE).astype(np.float32), device)[:, None]
    rooms = 0.03 * noise_like((len(waves), taps), device, random) * (-decays * torch.arange(taps, device=device)).exp()
    rooms[:, 0] = 1
    rooms = F.normalize(rooms)
    return _filter(waves, taps, lambda members, size: torch.fft.rfft(rooms[members], size))


def telephone_band(waves: Waves) -> Waves:
    def response(members: list[int], size: int) -> Tensor:
        hertz, (low, high) = torch.fft.rfftfreq(size, 1 / SAMPLE_RATE, device=waves[0].device), _TELEPHONE_HZ
        return ((1 + (low / hertz) ** 8) * (1 + (hertz / high) ** 48)).rsqrt()

    return _filter(waves, _WINDOW, response)


def coloured_noise(like: Waves, random: np.random.Generator) -> Waves:
    """For each clip, noise of its length, from white to brown."""
    device, lengths = like[0].device, [len(wave) for wave in like]
    slopes = on_device(random.random(len(like), np.float32), device)[:, None]

    def response(members: list[int], size: int) -> Tensor:
        return torch.fft.rfftfreq(size, 1 / SAMPLE_RATE, device=device).clamp(min=100) ** -slopes[members]

    return _filter(noise_like([sum(lengths)], device, random).split(lengths), 0, response)


def add_noise(waves: Waves, decibels_below: np.ndarray, random: np.random.Generator) -> Waves:
    parts = zip(waves, coloured_noise(waves, random), decibels_below.tolist(), strict=True)
    return [wave + at_level(noise, wave, below) for wave, noise, below in parts]


def at_level(sound: Tensor, reference: Tensor, decibels_below: float) -> Tensor:
    return sound * reference.std(correction=0) / sound.std(correction=0).clamp(min=1e-9) * 10 ** (-decibels_below / 20)


def _filter(waves: Waves, tail: int, response: Callable[[list[int], int], Tensor]) -> Waves:
    """Multiply spectra by `response(clips, size)`, in one transform for all clips of about the same length."""
    sizes = [1 << (len(wave) + tail).bit_length() for wave in waves]
    filtered = list(waves)
    for size in set(sizes):
        members = [i for i, own in enumerate(sizes) if own == size]
        rows = torch.stack([F.pad(waves[i], (0, size - len(waves[i]))) for i in members])
        for i, row in zip(members, torch.fft.irfft(torch.fft.rfft(rows) * response(members, size), size), strict=True):
            filtered[i] = row[: len(waves[i])]
    return filtered
