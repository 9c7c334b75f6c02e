"""WavLM's simulated interference (Chen et al., 2022)."""

import numpy as np
import torch.nn.functional as F

from ssl_ser.data.augmentation.effects import at_level, coloured_noise
from ssl_ser.data.packing import PackedBatch

_SPEECH_DECIBELS, _NOISE_DECIBELS = (-5, 5), (-5, 20)  # below the clip


def overlap(audio: PackedBatch, share: float, noise_share: float, random: np.random.Generator) -> PackedBatch:
    """Lay another clip, or noise, over a `share` of the clips. It covers less than half, so the first voice leads."""
    clean = audio.waveforms()
    waves = list(clean)
    for i in np.flatnonzero(random.random(len(waves)) < share).tolist():
        wave = clean[i]
        if len(clean) == 1 or random.random() < noise_share:
            other, decibels = coloured_noise([wave], random)[0], _NOISE_DECIBELS
        else:
            other, decibels = clean[(i + int(random.integers(1, len(clean)))) % len(clean)], _SPEECH_DECIBELS
        length = min(int(random.integers(1, max(2, len(wave) // 2))), len(other))
        source, place = (int(random.integers(len(own) - length + 1)) for own in (other, wave))
        piece = at_level(other, wave, random.uniform(*decibels))[source : source + length]
        waves[i] = wave + F.pad(piece, (place, len(wave) - place - length))
    return PackedBatch.of(waves)
