"""The `--model.augmentation` options."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ssl_ser.data.augmentation import effects
from ssl_ser.data.augmentation.effects import Waves
from ssl_ser.data.augmentation.masks import span_mask
from ssl_ser.data.packing import PackedBatch, on_device
from ssl_ser.errors import require

_CHANCES = ("speed", "pitch", "reverberation", "noise", "telephone", "gain")
_SHARES = ("crop", "time_mask", "channel_mask")
_FRAME_SPAN, _CHANNEL_SPAN = 10, 16


@dataclass(frozen=True)
class Augmentation:
    """What training does to each clip. All but vector_noise need the whole encoder in every step, without the cache.

    Args:
        crop: Cut away up to this share of a clip.
        speed: Chance of playing a clip faster or slower, by up to max_speed_change.
        pitch: Chance of shifting its pitch, by up to max_semitones.
        reverberation: Chance of a simulated room, whose echo lasts up to max_echo_seconds.
        noise: Chance of added noise, from white to brown, at min_snr to max_snr dB below the clip.
        telephone: Chance of keeping only 300 to 3400 Hz.
        gain: Chance of a change in level, by up to max_decibels.
        time_mask: Share of the frames to hide from the transformer, in spans of 0.2 s.
        channel_mask: Share of the channels to hide from it.
        vector_noise: Deviation of noise on each layer's standardised vector. This works on cached features.
    """

    crop: float = 0.0
    speed: float = 0.0
    pitch: float = 0.0
    reverberation: float = 0.0
    noise: float = 0.0
    telephone: float = 0.0
    gain: float = 0.0
    time_mask: float = 0.0
    channel_mask: float = 0.0
    vector_noise: float = 0.0
    max_speed_change: float = 0.1
    max_semitones: float = 2.0
    max_echo_seconds: float = 0.6
    min_snr: float = 10.0
    max_snr: float = 30.0
    max_decibels: float = 12.0

    def __post_init__(self) -> None:
        bounds = dict.fromkeys(_CHANCES, (0.0, 1.0)) | dict.fromkeys(_SHARES, (0, 0.9))
        bounds |= {"vector_noise": (0, 100), "max_speed_change": (0, 0.5), "max_semitones": (0, 12)}
        bounds |= {"max_echo_seconds": (0.01, 5), "max_decibels": (0, 60), "max_snr": (-20, 100)}
        for name, (low, high) in (bounds | {"min_snr": (-20, self.max_snr)}).items():
            require(low <= getattr(self, name) <= high, f"--model.augmentation.{name} must be {low:g} to {high:g}.")

    @property
    def needs_audio(self) -> bool:
        return any(getattr(self, name) for name in _CHANCES + _SHARES)

    @property
    def changes_anything(self) -> bool:
        return self.needs_audio or bool(self.vector_noise)

    def on_audio(self, audio: PackedBatch, random: np.random.Generator) -> PackedBatch:
        """In the order in which a voice, a room, a line and a recorder would act."""
        waves = list(audio.waveforms())

        def apply(chance: float, effect: Callable[[Waves, np.ndarray], Waves], low: float, high: float) -> None:
            if chosen := np.flatnonzero(random.random(len(waves)) < chance).tolist():
                changed = effect([waves[i] for i in chosen], random.uniform(low, high, len(chosen)))
                for i, wave in zip(chosen, changed, strict=True):
                    waves[i] = wave

        echo = self.max_echo_seconds
        apply(self.crop > 0, lambda own, kept: effects.crop(own, kept, random), 1 - self.crop, 1)
        apply(self.speed, effects.change_speed, 1 - self.max_speed_change, 1 + self.max_speed_change)
        apply(self.pitch, effects.shift_pitch, -self.max_semitones, self.max_semitones)
        apply(self.reverberation, lambda own, seconds: effects.reverberate(own, seconds, random), echo / 6, echo)
        apply(self.noise, lambda own, snr: effects.add_noise(own, snr, random), self.min_snr, self.max_snr)
        apply(self.telephone, lambda own, _: effects.telephone_band(own), 0, 0)
        apply(self.gain, effects.amplify, -self.max_decibels, self.max_decibels)
        return PackedBatch.of(waves)

    def on_frames(self, x: Tensor, lengths: list[int], filler: Tensor, random: np.random.Generator) -> Tensor:
        """`x` is [frames, width]. Hidden frames become `filler`, and a clip's hidden channels 0."""
        if self.time_mask:
            hidden = span_mask(lengths, self.time_mask, _FRAME_SPAN, random)
            x = filler.where(on_device(hidden, x.device)[:, None], x)
        if self.channel_mask:
            hidden = span_mask([x.shape[1]] * len(lengths), self.channel_mask, _CHANNEL_SPAN, random)
            owner = on_device(np.repeat(np.arange(len(lengths)), lengths), x.device)
            x = x.masked_fill(on_device(hidden, x.device).view(len(lengths), -1)[owner], 0)
        return x

    def on_vectors(self, vectors: Tensor, random: np.random.Generator) -> Tensor:
        """`vectors` is [clips, states, width], standardised. A clip's states share their noise, so that it does not
        average out in their sum."""
        if not self.vector_noise:
            return vectors
        noise = effects.noise_like((len(vectors), 1, vectors.shape[2]), vectors.device, random)
        return vectors + self.vector_noise * noise
