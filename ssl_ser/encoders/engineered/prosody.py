"""Hand-crafted features: statistics over time of the cepstra, the pitch, the energy and the voice's quality."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.architecture import MEL_HOP
from ssl_ser.encoders.base import Encoder, EncoderSource, TrainingAudio
from ssl_ser.encoders.engineered.fixed import FixedEncoder
from ssl_ser.encoders.engineered.pitch import track_pitch
from ssl_ser.encoders.mfcc import MFCC_WIDTH, mfcc

_FRAME_RATE = SAMPLE_RATE / MEL_HOP
_QUANTILES = (0.05, 0.5, 0.95)
_FUNCTIONALS = 5 + len(_QUANTILES)
_CEPSTRA = MFCC_WIDTH // 3
_LARGEST_STEP = 3  # semitones between frames; more is a slip of the tracker


def functionals(contours: Tensor, where: Tensor | None = None) -> Tensor:
    """[8, contours] of [frames, contours]: mean, deviation, skewness, slope a second, three quantiles and their range.

    Only the frames `where` count. Without any, all are 0.
    """
    seconds = torch.arange(len(contours), device=contours.device) / _FRAME_RATE
    if where is not None:
        contours, seconds = contours[where], seconds[where]
    if not len(contours):
        return contours.new_zeros(_FUNCTIONALS, contours.shape[1])
    mean, seconds = contours.mean(0), seconds - seconds.mean()
    centred = contours - mean
    deviation = (centred.square().mean(0) + 1e-8).sqrt()
    slope = seconds @ centred / seconds.square().sum().clamp(min=1e-8)
    low, median, high = contours.quantile(contours.new_tensor(_QUANTILES), 0)
    return torch.stack([mean, deviation, (centred / deviation).pow(3).mean(0), slope, low, median, high, high - low])


def rhythm(voiced: Tensor) -> Tensor:
    """The voiced share, voiced stretches a second, and the mean seconds of a voiced and of an unvoiced stretch."""
    sides = torch.stack([voiced, ~voiced]).float()
    stretches = (F.pad(sides, (1, 0)).diff() > 0).sum(1)
    lengths = sides.sum(1) / stretches.clamp(min=1) / _FRAME_RATE
    return torch.stack([sides[0].mean(), stretches[0] * _FRAME_RATE / len(voiced), *lengths])


class ProsodyEncoder(FixedEncoder):
    """It pools, since the statistics of pitch must leave out the unvoiced frames."""

    width = _FUNCTIONALS * (MFCC_WIDTH + 3 + _CEPSTRA + 2 + 3) + 4

    def describe(self, wave: Tensor) -> Tensor:
        pitch = track_pitch(wave)
        cepstra = mfcc(PackedBatch(wave, [len(wave)]), [len(pitch.hertz)], MEL_HOP)
        semitones = 12 * (pitch.hertz / 27.5).log2()
        return torch.column_stack([cepstra, semitones, pitch.aperiodicity, pitch.decibels, pitch.voiced])

    def features(self, frames: Tensor) -> list[Tensor]:
        cepstra, (semitones, aperiodicity, decibels, voicing) = frames[:, :MFCC_WIDTH], frames[:, MFCC_WIDTH:].T
        voiced = voicing > 0
        glide, swell = (own.diff(prepend=own[:1]) for own in (semitones, decibels))
        steady = voiced & F.pad(voiced[:-1], (1, 0)) & (glide.abs() < _LARGEST_STEP)
        noise = aperiodicity.clamp(1e-3, 1 - 1e-3)
        harmonicity = 10 * ((1 - noise) / noise).log10()
        parts = (
            functionals(torch.column_stack([cepstra, decibels, swell, aperiodicity])),
            functionals(torch.column_stack([cepstra[:, :_CEPSTRA], semitones, harmonicity]), voiced),
            # The sizes of the steps stand in for jitter and shimmer, which proper are measured from cycle to cycle.
            functionals(torch.column_stack([glide, glide.abs(), swell.abs()]), steady),
            rhythm(voiced),
        )
        return [torch.cat([own.flatten() for own in parts])[None]]


class Prosody(EncoderSource):
    """484 statistics of a clip's cepstra, pitch, energy, voicing and voice quality."""

    def build(self, audio: TrainingAudio) -> Encoder:
        return ProsodyEncoder()
