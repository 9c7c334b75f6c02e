"""The networks' input: log-mel or MFCC frames every 10 ms, on the scale of the training audio."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.packing import PackedBatch, fill
from ssl_ser.data.store import digest
from ssl_ser.encoders.architecture import MEL_HOP, MEL_WINDOW
from ssl_ser.encoders.base import EncoderSource, TrainingAudio
from ssl_ser.encoders.mfcc import MFCC_WIDTH, mfcc
from ssl_ser.encoders.whisper import log_mel
from ssl_ser.errors import require

_MAX_BINS = 128  # with more, some filters would lie between two of the FFT's frequencies
_SAMPLE_SECONDS = 240
_MIN_DEVIATION = 0.05  # 2 dB, so that a band that was empty in training is not magnified later


class Spectrogram(nn.Module):
    """Levels count from the clip's own peak, so the gain of a recording does not matter."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, bins: int, cepstra: bool = False) -> None:
        super().__init__()
        self.cepstra, self.width = cepstra, MFCC_WIDTH if cepstra else bins
        self.register_buffer("mean", torch.zeros(self.width))
        self.register_buffer("deviation", torch.ones(self.width))

    def forward(self, audio: PackedBatch) -> tuple[Tensor, list[int]]:
        """[frames of all clips, width], and each clip's count."""
        x, lengths = self._unscaled(audio)
        return (x - self.mean) / self.deviation, lengths

    def fit(self, audio: TrainingAudio) -> None:
        x = torch.cat([self._unscaled(batch)[0] for batch in sample_of(audio, _SAMPLE_SECONDS)])
        self.mean, self.deviation = x.mean(0), x.std(0).clamp(min=_MIN_DEVIATION)

    def _unscaled(self, audio: PackedBatch) -> tuple[Tensor, list[int]]:
        lengths = [max(samples, MEL_WINDOW) // MEL_HOP for samples in audio.lengths]
        if self.cepstra:
            return mfcc(audio, lengths, MEL_HOP), lengths
        return torch.cat([own - own.max() for own in log_mel(audio, self.width)[0].split(lengths)]), lengths


class SpectrogramNetwork(EncoderSource):
    """It starts from random weights, and all of them are trained."""

    tuned = fits_to_audio = True

    def __init__(self, bins: int, **sizes: int) -> None:
        require(0 < bins <= _MAX_BINS, f"The encoder's bins must be 1 to {_MAX_BINS}.")
        for name, size in sizes.items():
            require(size > 0, f"The encoder's {name} must be 1 or more.")
        self.sizes = {"bins": bins, **sizes}


def sample_of(audio: TrainingAudio, seconds: float) -> Iterator[PackedBatch]:
    """About so much of the audio. The seed has no say, so that seeds share what is cached."""
    shuffled = sorted(audio.clips, key=lambda clip: digest(clip.content))
    return audio.batches(next(fill(shuffled, lambda clip: clip.used_samples, seconds * SAMPLE_RATE)))
