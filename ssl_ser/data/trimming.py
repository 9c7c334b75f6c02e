"""Cutting the silence from both ends of a clip, so that it does not dilute the mean over time."""

import numpy as np

_FRAME = 320
_MARGIN = 5  # frames


def trim_silence(wave: np.ndarray) -> np.ndarray:
    return wave[between_silences(wave)]


def between_silences(wave: np.ndarray) -> slice:
    """Silence is 40 dB below the loudest frame, or within 6 dB of the noise, but never within 15 dB of the loudest."""
    frames = wave[: len(wave) // _FRAME * _FRAME].reshape(-1, _FRAME)
    if len(frames) <= 2 * _MARGIN:
        return slice(None)
    levels = 10 * np.log10(frames.var(1) + 1e-12)
    threshold = np.clip(np.quantile(levels, 0.1) + 6, levels.max() - 40, levels.max() - 15)
    loud = np.flatnonzero(levels >= threshold)
    return slice(max(0, loud[0] - _MARGIN) * _FRAME, (loud[-1] + 1 + _MARGIN) * _FRAME)
