"""Features that are learned from spectrogram patches without labels (Huang, Xue and Mao, 2015)."""

import logging

import torch
from torch import Tensor

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.clips import Clip
from ssl_ser.data.packing import fill
from ssl_ser.data.store import digest
from ssl_ser.encoders.base import EncoderSource, TrainingAudio
from ssl_ser.encoders.engineered.learners import KMeans, Learner
from ssl_ser.encoders.engineered.patches import PatchEncoder
from ssl_ser.encoders.engineered.raw import BINS
from ssl_ser.errors import require

log = logging.getLogger(__name__)

_FORMAT = 1  # raise it whenever the same audio and settings would give another fit
_SAMPLE_SECONDS = 600


class Patches(EncoderSource):
    """A dictionary of spectrogram patches, learned from at most ten minutes of the training and unlabelled audio.

    Args:
        learner: KMeans (the default), SparseAutoencoder or SparseRbm. Their settings go after
            --model.encoder.learner.
        size: Side of a patch, in frames of 10 ms and in mel bins, of which there are 64.
        units: Hidden units, or centroids, in each layer.
        layers: 1, or 2 to learn again from the first layer's activations.
        components: Principal components that whitening keeps, at most.
        stride: Step between patches, in time and in frequency.
        bands: Activations are averaged within this many bands of frequencies.
        patches: How many random patches to learn from, at most.
    """

    fits_to_audio = True

    def __init__(
        self,
        learner: Learner | None = None,
        size: int = 17,
        units: int = 600,
        layers: int = 1,
        components: int = 64,
        stride: int = 4,
        bands: int = 4,
        patches: int = 20000,
    ) -> None:
        require(0 < size <= BINS, f"--model.encoder.size must be 1 to {BINS}.")
        require(layers in (1, 2), "--model.encoder.layers must be 1 or 2.")
        require(units > 1, "--model.encoder.units must be 2 or more.")
        require(components > 0 and stride > 0, "--model.encoder.components and .stride must be 1 or more.")
        places = (BINS - size) // stride + 1
        require(0 < bands <= places, f"With this size and stride, --model.encoder.bands must be 1 to {places}.")
        self.least = max(units, components)
        require(patches >= self.least, f"--model.encoder.patches must be {self.least} or more, for so many units.")
        self.learner, self.patches = learner or KMeans(), patches
        self.shape = (size, units, layers, components, stride, bands)

    @property
    def name(self) -> str:
        return f"Patches ({type(self.learner).__name__})"

    def build(self, audio: TrainingAudio) -> PatchEncoder:
        encoder = PatchEncoder(*self.shape, self.learner.finds_centroids)
        shuffled = sorted(audio.clips, key=lambda clip: digest(audio.seed, clip.content))
        clips = next(fill(shuffled, lambda clip: clip.used_samples, _SAMPLE_SECONDS * SAMPLE_RATE))
        method = (_FORMAT, self.name, vars(self.learner), self.shape, self.patches)
        key = digest(method, audio.seed, audio.trim, [clip.content for clip in clips])
        if stored := audio.store.get(key):
            encoder.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in stored.items()})
            return encoder
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(audio.seed)
            self.fit(encoder, self._sample(encoder, audio, clips))
        audio.store.put(key, {name: tensor.numpy() for name, tensor in encoder.state_dict().items()})
        return encoder

    def fit(self, encoder: PatchEncoder, x: Tensor) -> None:
        log.info(f"Learning {encoder.units} units from {len(x)} patches.")
        for dictionary in encoder.dictionaries:
            dictionary.fit_whitening(x)
            dictionary.bases, dictionary.bias = self.learner.fit(dictionary.whiten(x), encoder.units)
            x = dictionary(x)

    def _sample(self, encoder: PatchEncoder, audio: TrainingAudio, clips: list[Clip]) -> Tensor:
        each = [encoder.patches(encoder.describe(wave)) for own in audio.batches(clips) for wave in own.waveforms()]
        counts = [own.shape[0] * own.shape[1] for own in each]
        require(
            sum(counts) >= self.least,
            f"The training audio holds {sum(counts)} patches, and learning takes {self.least}. Give more audio, or "
            "lower --model.encoder.units, .components or .stride.",
        )
        chosen = (torch.randperm(sum(counts)) < self.patches).split(counts)
        return torch.cat([own[mask.view(own.shape[:2])] for own, mask in zip(each, chosen, strict=True)]).flatten(1)
