"""Where there may be speech: wherever the sound rises above what is steady around it, and is no tone.

It errs towards speech. Music, coughs and voices in the background all pass.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ssl_ser.data.audio import SAMPLE_RATE, power_spectra

HOP = 256  # samples from one frame to the next
_SIZE = 2 * HOP
_BINS = slice(4, 132)  # 125 Hz to 4.1 kHz, so that a telephone line changes little
_BAND = 8  # bins
_SMOOTHING = 2  # frames to each side
_STEADY = 62  # frames to each side: a sound that holds for 2 s is background
_RISE = 7.0  # dB above the background's dips; steady noise stays under it
_LEAST_FRAMES = 8  # within 0.4 s to either side; a click has fewer
_QUANTISATION = 2e-6  # a band's power when only the lowest bit or two of 16 move
_PURITY = 0.98  # the share of a tone's power in its one or two peaks
_LOWEST_TONE = 11 - _BINS.start  # 340 Hz
_SILENCE = 1e-4  # a span of amplitudes that 16-bit rounding alone can reach
_JUDGED_FROM = SAMPLE_RATE  # samples; in less, one held vowel may be all there is
CONTEXT = (2 * _STEADY + 32) * HOP  # no audio further away than this changes a frame's verdict


def is_silent(wave: np.ndarray) -> bool:
    return bool(np.ptp(wave) < _SILENCE)


def holds_speech(wave: np.ndarray) -> bool:
    return not is_silent(wave) and (len(wave) < _JUDGED_FROM or bool(speech_frames(wave).any()))


def speech_frames(wave: np.ndarray) -> np.ndarray:
    """For every `HOP` samples of a 16 kHz wave, whether they may be speech."""
    if is_silent(wave):
        return np.zeros(-(-len(wave) // HOP), bool)
    power = _spectra(wave)
    bands = _running_mean(power.reshape(len(power), -1, _BAND).sum(2))
    # What leaks from a loud tone into far bands flickers, so nothing 50 dB below the frame counts.
    levels = 10 * np.log10(bands + 1e-5 * bands.sum(1, keepdims=True) + _QUANTISATION)
    rise = levels - _running(np.maximum, _running(np.minimum, levels, _STEADY), _STEADY)
    risen = np.sort(rise, 1)[:, -3:].mean(1) > _RISE
    if risen.any():
        risen &= ~_beeps(power, rise)
    return risen & (np.convolve(np.pad(risen, 24), np.ones(49), "valid") >= _LEAST_FRAMES)


def _spectra(wave: np.ndarray) -> np.ndarray:
    """[frames, bins]. The frames at the ends repeat their neighbours, since padding a steady sound makes a click."""
    wave = np.pad(wave, (0, _SIZE - len(wave))) if len(wave) < _SIZE else wave
    power = power_spectra(sliding_window_view(wave, _SIZE)[::HOP], _BINS)
    return power.take(np.arange(-(-len(wave) // HOP)), 0, mode="clip")


def _beeps(power: np.ndarray, rise: np.ndarray) -> np.ndarray:
    """The frames of one or two pure tones that come and go, such as ringing, with the clicks at their ends."""
    bins, frames = np.arange(power.shape[1], dtype=np.int16), np.arange(len(power))
    strongest = power.argmax(1).astype(np.int16)
    pure = rise[frames, strongest // _BAND] > _RISE  # a steady hum is background, and speech may lie under it
    pure &= strongest >= _LOWEST_TONE  # a soft voice can be as pure, but it is lower than signalling tones
    peaks, likely = np.zeros(power.shape, bool), power[pure]
    main = np.abs(bins - strongest[pure, None]) <= 2
    peaks[pure] = main = main | (np.abs(bins - np.where(main, 0, likely).argmax(1)[:, None]) <= 2)
    pure[pure.copy()] = (likely * main).sum(1) > _PURITY * likely.sum(1)
    if not pure.any():
        return pure
    held = _running(np.minimum, peaks & pure[:, None], 1)
    near = _running(np.maximum, held, 3 + _SMOOTHING)
    quiet = power.sum(1) < 0.1 * _running(np.maximum, power.sum(1, keepdims=True), _SMOOTHING)[:, 0]
    return near[frames, strongest] | (quiet & near.any(1))


def _running_mean(bands: np.ndarray) -> np.ndarray:
    padded = np.pad(bands, ((_SMOOTHING, _SMOOTHING), (0, 0)), "reflect")
    return np.mean([padded[shift : shift + len(bands)] for shift in range(2 * _SMOOTHING + 1)], 0)


def _running(extreme: np.ufunc, levels: np.ndarray, reach: int) -> np.ndarray:
    """The extreme within `reach` frames, over spans that double."""
    levels, span = np.pad(levels, ((reach, reach), (0, 0)), "reflect"), 1
    while step := min(span, 2 * reach + 1 - span):
        levels, span = extreme(levels[:-step], levels[step:]), span + step
    return levels
