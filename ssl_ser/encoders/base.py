"""What every encoder gives the model, and what every `--model.encoder` gives a run."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from ssl_ser.data.audio import MIN_SAMPLES, SAMPLE_RATE
from ssl_ser.data.clips import Clip
from ssl_ser.data.packing import PackedBatch, fill
from ssl_ser.data.store import TensorStore, digest

Masker = Callable[[Tensor, list[int], Tensor], Tensor]  # frames, each clip's count, and what stands in for a frame


class Frames(NamedTuple):
    states: list[Tensor]  # each [sum(lengths), width]
    lengths: list[int]


class Encoder(nn.Module, ABC):
    """Audio -> a stem, such as a spectrogram -> states of equal width. An encoder that pools gives a clip one frame."""

    width: int
    state_count: int
    frozen_states: int  # how many of the lowest states training cannot change
    frozen_stem = True
    least_samples = MIN_SAMPLES  # of a recording that is worth scoring

    @abstractmethod
    def stem(self, audio: PackedBatch) -> tuple[Tensor, list[int]]:
        """[frames of all clips, channels], and each clip's count."""

    @abstractmethod
    def states(self, x: Tensor, lengths: list[int], first: int, stop: int) -> Frames:
        """States `first` to `stop`, from the frames that `divide` hands on at `first`."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, for the model folder."""

    def forward(self, audio: PackedBatch, state_count: int | None = None) -> Frames:
        """The lowest `state_count` states; by default, all."""
        return self.states(*self.stem(audio), 0, self.state_count if state_count is None else state_count)

    def masked(self, audio: PackedBatch, hide: Masker) -> Frames:
        x, lengths = self.stem(audio)
        return self.states(hide(x, lengths, x.new_zeros(x.shape[1])), lengths, 0, self.state_count)

    def divide(self, audio: PackedBatch, state_count: int) -> tuple[Frames, Sequence[Tensor]]:
        """The lowest states, and for each clip the frames that the others are computed from: here, the stem's."""
        x, lengths = self.stem(audio)
        return self.states(x, lengths, 0, state_count) if state_count else Frames([], lengths), x.split(lengths)

    def fingerprints(self, state_count: int) -> list[str]:
        """Digests of everything that the stem, and then each of the lowest states, is computed with."""
        running = hashlib.sha256(repr((type(self).__name__, self.settings())).encode())
        absorb(running, (own for own in self.state_dict(keep_vars=True).values() if not own.requires_grad))
        return [digest(running.hexdigest(), place) for place in range(1 + state_count)]


@dataclass
class TrainingAudio:
    """A run's training and unlabelled clips, for an encoder that is fitted before the first step."""

    clips: list[Clip]
    trim: bool
    seed: int
    store: TensorStore  # where a fit may be kept for other seeds and processes

    def batches(self, clips: Sequence[Clip] | None = None, seconds: float = 60) -> Iterator[PackedBatch]:
        for some in fill(self.clips if clips is None else clips, lambda clip: clip.used_samples, seconds * SAMPLE_RATE):
            yield PackedBatch.of([clip.read() for clip in some], self.trim)


class EncoderSource(ABC):
    """The `--model.encoder` options."""

    checkpoint: str | None = None  # the weights that it starts from
    tuned = False  # gradient steps change the encoder
    fits_to_audio = False  # each fold gets an encoder of its own

    @property
    def name(self) -> str:
        """For results and model cards."""
        return self.checkpoint or type(self).__name__

    @property
    def earlier_runs(self) -> list[str]:
        """Folders or hub names whose training audio must stay out of the test set."""
        return [self.checkpoint] if self.checkpoint else []

    @property
    def fingerprint(self) -> str:
        """A digest of what it reads besides its settings. A run continues only if that is unchanged."""
        return ""

    def check(self) -> None:  # noqa: B027
        """Raise now for what would fail in `build`, before any long decoding or download."""

    @abstractmethod
    def build(self, audio: TrainingAudio) -> Encoder:
        """On the CPU, and the same in every process."""


def absorb(running: "hashlib._Hash", tensors: Iterable[Tensor]) -> None:
    for tensor in tensors:
        running.update(tensor.detach().cpu().contiguous().numpy().data)
