"""A recurrent sequence-to-sequence autoencoder of spectrograms, in the manner of auDeep (Freitag et al., 2017)."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ssl_ser.data.packing import PackedBatch, on_device, places_in_clips
from ssl_ser.encoders.base import Encoder, Frames, TrainingAudio
from ssl_ser.encoders.spectrogram.sequences import last_frames, recur, spread_over_frames, weighted_means, windows
from ssl_ser.encoders.spectrogram.stem import Spectrogram, SpectrogramNetwork

_POSITION_WAVES = 8


class Pieces(NamedTuple):
    """Clips cut into the sequences that are encoded."""

    steps: Tensor  # [steps of all pieces, bins]
    lengths: list[int]  # steps of each piece
    counts: list[int]  # pieces of each clip


class RecurrentEncoder(Encoder):
    """A piece's code is the last state of every layer. A clip's one frame is the mean of its pieces' codes."""

    state_count, frozen_states = 1, 0

    def __init__(self, bins: int, units: int, layers: int, step_frames: int, piece_steps: int) -> None:
        super().__init__()
        self.units, self.step_frames, self.piece_steps, self.width = units, step_frames, piece_steps, layers * units
        self.spectrogram = Spectrogram(bins)
        self.layers = nn.ModuleList(_patient_gru(units if i else bins, units, piece_steps) for i in range(layers))

    def settings(self) -> dict[str, Any]:
        shape = {"bins": self.spectrogram.width, "units": self.units, "layers": len(self.layers)}
        return shape | {"step_frames": self.step_frames, "piece_steps": self.piece_steps}

    def stem(self, audio: PackedBatch) -> tuple[Tensor, list[int]]:
        return self.spectrogram(audio)

    def states(self, x: Tensor, lengths: list[int], first: int, stop: int) -> Frames:
        pieces = self.cut(x, lengths)
        return Frames([weighted_means(self.codes(pieces), pieces.counts)], [1] * len(lengths))

    def cut(self, x: Tensor, lengths: list[int]) -> Pieces:
        """Into the fewest equal pieces that fit."""
        frames, steps = windows(x, lengths, self.step_frames, self.step_frames)
        counts = [-(-own // self.piece_steps) for own in steps]
        sizes = [(own + i) // count for own, count in zip(steps, counts, strict=True) for i in range(count)]
        return Pieces(frames.mean(1), sizes, counts)

    def codes(self, pieces: Pieces) -> Tensor:
        """[pieces, width]"""
        x, last = pieces.steps, []
        for layer in self.layers:
            assert isinstance(layer, nn.GRU)
            x = recur(layer, x, pieces.lengths)
            last.append(last_frames(x, pieces.lengths))
        return torch.cat(last, 1)


class Decoder(nn.Module):
    """It is told the code and the time, but never the true steps, so all that it knows must pass through the code."""

    def __init__(self, encoder: RecurrentEncoder) -> None:
        super().__init__()
        self.from_code = nn.Linear(encoder.width, encoder.units)
        self.from_time = nn.Linear(_POSITION_WAVES, encoder.units, bias=False)
        self.recurrent = nn.GRU(encoder.units, encoder.units)
        self.output = nn.Linear(encoder.units, encoder.spectrogram.width)

    def forward(self, codes: Tensor, lengths: list[int]) -> Tensor:
        """[steps of all pieces, bins], written from each piece's end, which the encoder read last."""
        times = (places_in_clips(lengths) + 0.5) / np.repeat(lengths, lengths)
        waves = np.cos(np.pi * times[:, None] * np.arange(1, _POSITION_WAVES + 1), dtype=np.float32)
        x = spread_over_frames(self.from_code(codes), lengths) + self.from_time(on_device(waves, codes.device))
        return self.output(recur(self.recurrent, x.tanh(), lengths, backwards=True))

    def errors(self, codes: Tensor, pieces: Pieces) -> Tensor:
        """Each step's mean squared error."""
        return (self(codes, pieces.lengths) - pieces.steps).square().mean(1)


class RecurrentAutoencoder(SpectrogramNetwork):
    """The encoding half of a recurrent autoencoder of log-mel spectrograms. The Reconstruction objective trains it.

    Args:
        bins: Mel bands.
        units: Width of each GRU layer.
        layers: GRU layers. The vector holds the last state of each.
        step_frames: How many frames of 10 ms are averaged into one step.
        piece_steps: A longer clip is encoded in pieces of at most so many steps, whose vectors are averaged.
    """

    def __init__(
        self, bins: int = 40, units: int = 128, layers: int = 2, step_frames: int = 4, piece_steps: int = 50
    ) -> None:
        super().__init__(bins, units=units, layers=layers, step_frames=step_frames, piece_steps=piece_steps)

    def build(self, audio: TrainingAudio) -> RecurrentEncoder:
        encoder = RecurrentEncoder(**self.sizes)
        encoder.spectrogram.fit(audio)
        return encoder


@torch.no_grad()
def _patient_gru(inputs: int, units: int, steps: int) -> nn.GRU:
    """Its units start out remembering from 2 steps to all of them. torch's own start forgets half at each step."""
    gru = nn.GRU(inputs, units)
    gru.get_parameter("bias_hh_l0")[units : 2 * units] = torch.linspace(1, steps, units).log()
    return gru
