"""What the pretext tasks share: figures that tell learning from collapse."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.packing import PackedBatch, fill, on_device
from ssl_ser.data.splits import Splits
from ssl_ser.data.store import digest
from ssl_ser.errors import require
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Objective, Verdict
from ssl_ser.objectives.views import Masking

_MIN_SPREAD = 0.02  # a mean cosine of 0.9996 between any two vectors


class Pretext(Objective):
    """Its `Loss.sums` hold the sum of unit vectors that `direction` gives, and figures such as `accuracy`."""

    uses_unlabelled = validates = True
    adapts = False
    held_out_seconds = 240

    def figures(self, means: dict[str, Tensor]) -> dict[str, Tensor]:
        """The spread is 0 if all vectors point the same way, and 1 if they favour no direction."""
        return super().figures(means) | {"spread": (1 - means["direction"].square().sum()).clamp(min=0).sqrt()}

    def review(self, means: dict[str, Tensor]) -> tuple[dict[str, float], Verdict]:
        figures = {name: value.item() for name, value in self.figures(means).items()}
        return figures, self.verdict(figures)

    def verdict(self, figures: dict[str, float]) -> Verdict:
        if figures["spread"] >= _MIN_SPREAD:
            return Verdict()
        return Verdict(f"its vectors have collapsed to one direction (spread {figures['spread']:.2g})", collapsed=True)

    def for_transformers(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Settings and tensors that transformers' pretraining model has names for."""
        return {}, {}


class MaskedPretext(Pretext):
    needs_audio = True
    uses_embedding = False

    def __init__(self, weight: float, masking: Masking) -> None:
        super().__init__(weight)
        require(0 < masking.share <= 1, "mask_share must be above 0 and at most 1.")
        require(masking.span > 0, "mask_span must be 1 frame or more.")
        self.masking = masking

    def build(self, model: EmotionModel) -> None:
        require(
            model.encoder.frozen_states < model.encoder.state_count,
            f"{type(self).__name__} trains the encoder, which is frozen. Set --model.encoder.tuned_layers all.",
        )
        model.transformer(type(self).__name__).learn_mask_embedding()


def training_audio(model: EmotionModel, splits: Splits, frames: int) -> Iterator[PackedBatch]:
    """Batches of about so many frames in all, on the model's device, and the same on every rank."""
    shuffled = sorted(splits.train + splits.unlabelled, key=lambda clip: digest(clip.content))
    sample = next(fill(shuffled, lambda clip: clip.used_samples, frames * model.transformer("A masked task").shape.hop))
    for clips in fill(sample, lambda clip: clip.used_samples, 60 * SAMPLE_RATE):
        audio = PackedBatch.of([clip.read() for clip in clips], model.trim_silence)
        yield PackedBatch(on_device(audio.samples, model.standardiser.mean.device), audio.lengths)


def direction(vectors: Tensor) -> Tensor:
    return F.normalize(vectors.detach()).sum(0)


def perplexity(shares: Tensor) -> Tensor:
    """How many equally used choices would have the entropy of these `shares`, along the last axis."""
    return (-shares * shares.clamp(min=torch.finfo(shares.dtype).tiny).log()).sum(-1).exp()
