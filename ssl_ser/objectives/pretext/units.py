"""Masked prediction of k-means units: HuBERT's (Hsu et al., 2021), and with overlap WavLM's (Chen et al., 2022)."""

import logging
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor, nn

from ssl_ser.data.packing import PackedBatch
from ssl_ser.data.splits import Splits
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.encoders.mfcc import MFCC_WIDTH, mfcc
from ssl_ser.errors import require
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Embed, Loss, Step
from ssl_ser.objectives.pretext.base import MaskedPretext, direction, perplexity, training_audio
from ssl_ser.objectives.views import Masking
from ssl_ser.storage import atomically

log = logging.getLogger(__name__)

_FORMAT = "1"
_FRAMES_A_UNIT = 300  # that k-means is fitted on, if there is so much audio


class UnitFinder(nn.Module):
    """Gives each frame of the encoder the nearest centroid. It never changes once it is fitted."""

    centroids: Tensor
    scale: Tensor

    def __init__(self, encoder: SpeechEncoder, units: int, layer: int | None) -> None:
        super().__init__()
        self.shape, self.layer = encoder.shape, layer
        self.encoder = None if layer is None else _frozen_copy(encoder, layer)
        width = MFCC_WIDTH if layer is None else encoder.width
        self.register_buffer("centroids", torch.zeros(units, width))
        self.register_buffer("scale", torch.ones(width))

    @torch.no_grad()
    def features(self, audio: PackedBatch) -> Tensor:
        if self.encoder is None or self.layer is None:
            return mfcc(audio, [self.shape.frame_count(length) for length in audio.lengths], self.shape.hop)
        return self.encoder.eval()(audio, self.layer + 1).states[-1]

    def fit(self, features: Tensor) -> None:
        from sklearn.cluster import KMeans

        count = min(len(self.centroids), len(features))
        self.scale.copy_(1 / features.std(0, correction=0).clamp(min=1e-4))  # or loudness alone would decide
        found = KMeans(count, max_iter=50, random_state=0).fit((features * self.scale).cpu().numpy()).cluster_centers_
        self.centroids.copy_(torch.from_numpy(found[np.arange(len(self.centroids)) % count]))

    def forward(self, features: Tensor) -> Tensor:
        return torch.cdist(features * self.scale, self.centroids).argmin(1)


class MaskedUnits(MaskedPretext):
    """Predict each hidden frame's unit. Units are fitted once, on training audio, and serve validation too.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
        units: Clusters of k-means.
        layer: Cluster this layer of the encoder as it was at the start. By default, MFCCs.
        overlap: Share of the clips that get another clip or noise laid over them. Units come from the clean clip.
        noise_share: Of those, the share that gets noise.
        mask_share: Share of the frames that the spans would hide if they did not overlap.
        mask_span: Frames in a span; there are 50 a second.
        temperature: Divides the cosine similarities.
        size: Width of the space in which frames and units are compared.
    """

    def __init__(
        self,
        weight: float = 1.0,
        units: int = 100,
        layer: int | None = None,
        overlap: float = 0.0,
        noise_share: float = 0.1,
        mask_share: float = 0.8,
        mask_span: int = 10,
        temperature: float = 0.1,
        size: int = 256,
    ) -> None:
        super().__init__(weight, Masking(mask_share, mask_span, overlap, noise_share if overlap else 0))
        require(1 < units <= 10000, "units must be 2 to 10000.")
        require(0 <= overlap <= 1 and 0 <= noise_share <= 1, "overlap and noise_share are shares, from 0 to 1.")
        require(min(temperature, size) > 0, "temperature and size must be above 0.")
        self.units, self.layer, self.temperature, self.size = units, layer, temperature, size

    def build(self, model: EmotionModel) -> None:
        top = model.encoder.state_count - 1
        require(
            0 <= (self.layer or 0) <= top, f"The units' layer is {self.layer}. Choose 0 to {top}, or null for MFCCs."
        )
        self.finder = UnitFinder(model.transformer("MaskedUnits"), self.units, self.layer)
        super().build(model)
        self.projection = nn.Linear(model.encoder.width, self.size)
        self.embeddings = nn.Parameter(torch.randn(self.units, self.size) / self.size**0.5)

    def prepare(self, model: EmotionModel, splits: Splits, embed: Embed) -> None:
        log.info(f"Fitting {self.units} units.")
        batches = training_audio(model, splits, self.units * _FRAMES_A_UNIT)
        self.finder.fit(torch.cat([self.finder.features(audio) for audio in batches]))

    def forward(self, step: Step) -> Loss:
        masked = step.views.masked(self.masking)
        with step.views.precision():
            features = self.finder.features(step.views.audio)
        units = self.finder(features[masked.rows].float())
        logits = F.normalize(self.projection(masked.top)) @ F.normalize(self.embeddings).T / self.temperature
        guesses = logits.argmax(1)
        sums = {
            "accuracy": (guesses == units).sum(),
            "direction": direction(masked.top),
            "units": F.one_hot(units, self.units).sum(0),
            "guesses": F.one_hot(guesses, self.units).sum(0),
        }
        return Loss(F.cross_entropy(logits, units, reduction="sum"), len(units), sums)

    def figures(self, means: dict[str, Tensor]) -> dict[str, Tensor]:
        """Chance is what always guessing the commonest unit would get."""
        return super().figures(means) | {
            "chance": means["units"].max(),
            "code_perplexity": perplexity(means["units"]),
            "predicted_perplexity": perplexity(means["guesses"]),
        }

    def save(self, folder: Path, name: str) -> None:
        tensors = {kind: tensor.cpu() for kind, tensor in self.finder.named_buffers(recurse=False)}
        source = "mfcc" if self.layer is None else f"layer {self.layer}"
        with atomically(folder / f"{name}.safetensors") as scratch:
            scratch.write_bytes(save(tensors, {"format_version": _FORMAT, "features": source}))


def _frozen_copy(encoder: SpeechEncoder, layers: int) -> SpeechEncoder:
    copy = deepcopy(encoder).requires_grad_(False)
    del copy.encoder.layers[max(layers, 1) :]
    return copy
