"""Convolutions over time, and then a bidirectional LSTM."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.base import Encoder, Frames, TrainingAudio
from ssl_ser.encoders.spectrogram.sequences import recur, windows
from ssl_ser.encoders.spectrogram.stem import Spectrogram, SpectrogramNetwork
from ssl_ser.errors import require

_KERNEL, _STRIDE = 5, 2


class BLSTMEncoder(Encoder):
    """It keeps its frames, so the model's time pooling is its attention."""

    state_count, frozen_states = 1, 0

    def __init__(self, bins: int, filters: int, convolutions: int, units: int, mfcc: bool, dropout: float) -> None:
        super().__init__()
        self.bins, self.filters, self.units, self.width = bins, filters, units, 2 * units
        self.spectrogram, self.dropout = Spectrogram(bins, mfcc), nn.Dropout(dropout)
        inputs = [self.spectrogram.width] + [filters] * (convolutions - 1)
        self.convolutions = nn.ModuleList(nn.Linear(_KERNEL * own, filters) for own in inputs)
        self.onwards, self.backwards = nn.LSTM(filters, units), nn.LSTM(filters, units)

    def settings(self) -> dict[str, Any]:
        sizes = {"bins": self.bins, "filters": self.filters, "convolutions": len(self.convolutions)}
        return sizes | {"units": self.units, "mfcc": self.spectrogram.cepstra, "dropout": self.dropout.p}

    def stem(self, audio: PackedBatch) -> tuple[Tensor, list[int]]:
        return self.spectrogram(audio)

    def states(self, x: Tensor, lengths: list[int], first: int, stop: int) -> Frames:
        for convolution in self.convolutions:
            x, lengths = windows(x, lengths, _KERNEL, _STRIDE)
            x = F.layer_norm(convolution(x.flatten(1)), (self.filters,)).relu()  # batch norm would mix the clips
        x = self.dropout(x)
        both = recur(self.onwards, x, lengths), recur(self.backwards, x, lengths, backwards=True)
        return Frames([torch.cat(both, 1)], lengths)


class ConvolutionalBLSTM(SpectrogramNetwork):
    """A CNN and a bidirectional LSTM, on a log-mel spectrogram or on MFCCs.

    Args:
        bins: Mel bands of the spectrogram.
        filters: Feature maps of each convolution.
        convolutions: How many. Each halves the number of frames, of which there are 100 a second at first.
        units: Width of the LSTM in each direction.
        mfcc: Take 13 MFCCs and their first and second differences, instead of the spectrogram.
        dropout: Dropout on the LSTM's input.
    """

    def __init__(
        self,
        bins: int = 40,
        filters: int = 64,
        convolutions: int = 3,
        units: int = 64,
        mfcc: bool = False,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(bins, filters=filters, convolutions=convolutions, units=units)
        require(0 <= dropout < 1, "--model.encoder.dropout must be at least 0 and below 1.")
        self.mfcc, self.dropout = mfcc, dropout

    def build(self, audio: TrainingAudio) -> BLSTMEncoder:
        encoder = BLSTMEncoder(**self.sizes, mfcc=self.mfcc, dropout=self.dropout)
        encoder.spectrogram.fit(audio)
        return encoder
