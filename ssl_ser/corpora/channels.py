"""What rooms, lines and noise do to a sound."""

import numpy as np
from scipy import signal

RATE = 16000


def reverberate(sound: np.ndarray, seconds: float, random: np.random.Generator) -> np.ndarray:
    """A direct path, and a diffuse tail that falls by 60 dB in `seconds`."""
    taps = int(seconds * RATE)
    room = random.normal(0, 0.025, taps) * 1000 ** (-np.arange(taps) / taps)
    room[0] = 1
    return signal.fftconvolve(sound, room)[: len(sound)]


def limit_band(sound: np.ndarray, band: tuple[float, float], order: int = 4) -> np.ndarray:
    return signal.sosfilt(signal.butter(order, band, "bandpass", fs=RATE, output="sos"), sound)


def add_noise(sound: np.ndarray, decibels_below: float, random: np.random.Generator) -> np.ndarray:
    return sound + random.normal(0, sound.std() * 10 ** (-decibels_below / 20), len(sound))
