"""The spectrogram itself: what patches are cut from, and the baseline for features that are learned from them."""

from torch import Tensor

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.base import Encoder, EncoderSource, TrainingAudio
from ssl_ser.encoders.engineered.fixed import FixedEncoder
from ssl_ser.encoders.whisper import log_mel

BINS = 64


class RawEncoder(FixedEncoder):
    width = BINS

    def describe(self, wave: Tensor) -> Tensor:
        return log_mel(PackedBatch(wave, [len(wave)]), BINS)[0]


class RawSpectrogram(EncoderSource):
    """A log-mel spectrogram of 64 bins, with nothing learned."""

    def build(self, audio: TrainingAudio) -> Encoder:
        return RawEncoder()
