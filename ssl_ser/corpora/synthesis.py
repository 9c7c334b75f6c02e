"""Speech-like sound from a source-filter model, for the demo corpora."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from ssl_ser.corpora.channels import RATE, add_noise, limit_band, reverberate

_VOWELS = np.array([[730, 1090, 2440], [530, 1840, 2480], [290, 2250, 3000], [570, 840, 2410], [320, 870, 2240]])
_BANDWIDTHS = (90, 120, 170)


@dataclass(frozen=True)
class Voice:
    pitch: float  # Hz
    formant_scale: float  # above 1 for a shorter vocal tract
    breathiness: float


@dataclass(frozen=True)
class Style:
    """How an emotion changes a voice; all zeros is neutral."""

    pitch: float = 0  # semitones
    melody: float = 0  # widens the pitch range
    pace: float = 0
    effort: float = 0  # louder, brighter and less breathy
    smile: float = 0  # raises the formants
    roughness: float = 0


@dataclass(frozen=True)
class Channel:
    band: tuple[float, float]  # Hz
    reverberation: float  # seconds to fall by 60 dB
    noise: float  # dB below the speech


def speak(voice: Voice, style: Style, random: np.random.Generator) -> np.ndarray:
    """A phrase of consonant-vowel syllables with a falling melody."""
    count = random.integers(5, 8)
    lengths = (RATE * 0.22 * 2**-style.pace * random.uniform(0.7, 1.3, count)).astype(int)
    accents = random.normal(0, 1.2 * 2**style.melody, count + 1) + np.linspace(1, -1, count + 1)
    semitones = style.pitch + np.interp(np.arange(lengths.sum()), np.cumsum([0, *lengths]), accents)
    jitter = np.repeat(random.normal(0, 0.004 + 0.04 * style.roughness, len(semitones) // 80 + 1), 80)
    phase = np.cumsum(voice.pitch * 2 ** (semitones / 12) * (1 + jitter[: len(semitones)])) / RATE
    pulses = np.diff(np.floor(phase), prepend=0)
    glottis = signal.lfilter([1], [1, -np.clip(0.85 - 0.25 * style.effort, 0.3, 0.98)], pulses - pulses.mean())
    glottis += random.normal(0, voice.breathiness * 2**-style.effort * glottis.std(), len(glottis))
    scale = voice.formant_scale * (1 + 0.08 * style.smile)
    syllables = [_syllable(source, scale, style, random) for source in np.split(glottis, np.cumsum(lengths)[:-1])]
    return np.pad(np.concatenate(syllables), RATE // 12) * 0.04 * 2**style.effort


def _syllable(source: np.ndarray, formant_scale: float, style: Style, random: np.random.Generator) -> np.ndarray:
    vowel = source
    for formant, bandwidth in zip(random.choice(_VOWELS) * formant_scale, _BANDWIDTHS, strict=True):
        radius = np.exp(-np.pi * bandwidth / RATE)
        vowel = signal.lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * formant / RATE), radius**2], vowel)
    sound = vowel / vowel.std() * signal.windows.tukey(len(vowel), np.clip(0.6 - 0.4 * style.effort, 0.1, 1))
    hiss = np.diff(random.normal(0, 0.2 * random.random(), len(sound) // 4 + 1))
    sound[: len(hiss)] = sound[: len(hiss)] * np.linspace(0, 1, len(hiss)) + hiss * np.hanning(len(hiss))
    return sound


def record(sound: np.ndarray, channel: Channel, random: np.random.Generator) -> np.ndarray:
    """Pass a sound through a room, a microphone and a noisy line."""
    heard = limit_band(reverberate(sound, channel.reverberation, random), channel.band)
    return add_noise(heard, channel.noise, random).clip(-1, 1)
