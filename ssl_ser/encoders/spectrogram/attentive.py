"""The attentive CNN of Neumann and Vu (2017), alone or beside an autoencoder's vector."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssl_ser.data.packing import PackedBatch
from ssl_ser.encoders.base import Encoder, Frames, TrainingAudio
from ssl_ser.encoders.spectrogram.autoencoder import RecurrentAutoencoder, RecurrentEncoder
from ssl_ser.encoders.spectrogram.frozen import fit_autoencoder, load_autoencoder
from ssl_ser.encoders.spectrogram.sequences import weighted_means, windows
from ssl_ser.encoders.spectrogram.stem import Spectrogram, SpectrogramNetwork
from ssl_ser.errors import require


class AttentiveEncoder(Encoder):
    """A clip's one frame holds the mean of the pooled feature maps, and their sum weighted by attention.

    A frozen autoencoder adds a state below that, and its own spectrogram to the right of the stem's. The narrower of
    the two states is filled up with zeros.
    """

    def __init__(
        self, bins: int, filters: int, kernel: int, stride: int, pool: int, autoencoder: dict[str, int] | None = None
    ) -> None:
        super().__init__()
        self.bins, self.filters, self.kernel, self.stride, self.pool = bins, filters, kernel, stride, pool
        self.spectrogram = Spectrogram(bins)
        self.convolution = nn.Linear(kernel * bins, filters)  # each filter spans all bins
        self.attention = nn.Parameter(torch.randn(filters) / filters**0.5)
        self.autoencoder = RecurrentEncoder(**autoencoder).requires_grad_(False) if autoencoder else None
        self.frozen_states = 1 if self.autoencoder else 0
        self.state_count = self.frozen_states + 1
        self.width = max(2 * filters, self.autoencoder.width if self.autoencoder else 0)

    def settings(self) -> dict[str, Any]:
        sizes = {name: getattr(self, name) for name in ("bins", "filters", "kernel", "stride", "pool")}
        return sizes | {"autoencoder": self.autoencoder.settings() if self.autoencoder else None}

    def stem(self, audio: PackedBatch) -> tuple[Tensor, list[int]]:
        x, lengths = self.spectrogram(audio)
        return torch.cat([x, self.autoencoder.stem(audio)[0]], 1) if self.autoencoder else x, lengths

    def states(self, x: Tensor, lengths: list[int], first: int, stop: int) -> Frames:
        states = []
        if self.autoencoder and first == 0:
            states += self.autoencoder.states(x[:, self.bins :], lengths, 0, 1).states
        if stop == self.state_count:
            states.append(self._attend(x[:, : self.bins], lengths))
        return Frames([F.pad(own, (0, self.width - own.shape[1])) for own in states], [1] * len(lengths))

    def divide(self, audio: PackedBatch, state_count: int) -> tuple[Frames, Sequence[Tensor]]:
        frames, handed_on = super().divide(audio, state_count)
        return frames, [own[:, : self.bins] for own in handed_on] if state_count else handed_on

    def _attend(self, x: Tensor, lengths: list[int]) -> Tensor:
        x, lengths = windows(x, lengths, self.kernel, self.stride)
        x, lengths = windows(self.convolution(x.flatten(1)), lengths, self.pool, self.pool)
        maps = x.max(1).values.relu()
        return torch.cat([weighted_means(maps, lengths), weighted_means(maps, lengths, maps @ self.attention)], 1)


class AttentiveCNN(SpectrogramNetwork):
    """One convolution over a log-mel spectrogram, max pooling, and attention over time.

    Args:
        bins: Mel bands.
        filters: Feature maps.
        kernel: A filter's length, in frames of 10 ms.
        stride: Frames between a filter's outputs.
        pool: Outputs to take the largest of.
        checkpoint: A spectrogram_autoencoder run. Its encoder is frozen, and its vector joins the CNN's.
        autoencoder: Without a checkpoint, the autoencoder to fit to this run's training audio. By default, none.
        autoencoder_steps: The length of that fit, in batches of 60 s. It runs on the CPU.
    """

    def __init__(
        self,
        bins: int = 40,
        filters: int = 128,
        kernel: int = 10,
        stride: int = 3,
        pool: int = 10,
        checkpoint: str | None = None,
        autoencoder: RecurrentAutoencoder | None = None,
        autoencoder_steps: int = 300,
    ) -> None:
        super().__init__(bins, filters=filters, kernel=kernel, stride=stride, pool=pool)
        require(autoencoder_steps > 0, "--model.encoder.autoencoder_steps must be 1 or more.")
        self.checkpoint, self.autoencoder, self.autoencoder_steps = checkpoint, autoencoder, autoencoder_steps

    @cached_property
    def _pretrained(self) -> RecurrentEncoder | None:
        return load_autoencoder(self.checkpoint).requires_grad_(False) if self.checkpoint else None

    @property
    def fingerprint(self) -> str:
        return self._pretrained.fingerprints(0)[0] if self._pretrained else ""

    def check(self) -> None:
        _ = self._pretrained

    def build(self, audio: TrainingAudio) -> AttentiveEncoder:
        trained = self._pretrained
        if not trained and self.autoencoder:
            trained = fit_autoencoder(self.autoencoder, self.autoencoder_steps, audio)
        encoder = AttentiveEncoder(**self.sizes, autoencoder=trained.settings() if trained else None)
        encoder.spectrogram.fit(audio)
        if trained and encoder.autoencoder:
            encoder.autoencoder.load_state_dict(trained.state_dict())
        return encoder
