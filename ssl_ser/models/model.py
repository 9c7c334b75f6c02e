"""encoder -> pooling over time -> standardising -> pooling over layers -> heads"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ssl_ser.data.batches import Batch
from ssl_ser.data.feature_cache import FeatureCache, Features
from ssl_ser.data.packing import PackedBatch
from ssl_ser.data.store import TensorStore
from ssl_ser.encoders.base import Encoder
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.errors import InputError, require
from ssl_ser.models.heads import ClassHead, Head
from ssl_ser.models.layer_pooling import LayerPooling
from ssl_ser.models.prediction import Prediction
from ssl_ser.models.standardiser import POOLED, Standardiser
from ssl_ser.models.time_pooling import TimePooling

_STEM_BYTES_A_SECOND = 50 * 1280 * 4  # of the widest, Whisper large's


class EmotionModel(nn.Module):
    """Only the encoder runs in mixed precision: what follows is tiny, and standardising magnifies rounding."""

    def __init__(
        self,
        encoder: Encoder,
        time_pooling: TimePooling,
        layer_pooling: LayerPooling,
        heads: Sequence[Head],
        domains: Sequence[str] = (POOLED,),
        default_domain: str = POOLED,
        trim_silence: bool = False,
        per_speaker: bool = False,
    ) -> None:
        super().__init__()
        self.trim_silence = trim_silence  # whoever packs its audio does that
        self.per_speaker = per_speaker  # it learned from vectors standardised for each speaker, and needs them so
        self.encoder, self.time_pooling, self.layer_pooling = encoder, time_pooling, layer_pooling
        pooled_width = time_pooling.build(encoder.width)
        self.standardiser = Standardiser(domains, default_domain, encoder.state_count, pooled_width)
        self.embedding_size = layer_pooling.build(encoder.state_count, pooled_width)
        self.heads = nn.ModuleList(heads)
        self.head_of = {head.column: head for head in heads}
        for head in heads:
            head.build(self.embedding_size)

    def transformer(self, purpose: str, remedy: str = "") -> SpeechEncoder:
        if not isinstance(self.encoder, SpeechEncoder):
            raise InputError(f"{purpose} takes a model with one wav2vec2, HuBERT, WavLM or Whisper encoder.{remedy}")
        return self.encoder

    @property
    def emotion_head(self) -> ClassHead | None:
        head = self.head_of.get("label")
        return head if isinstance(head, ClassHead) else None

    @property
    def labels(self) -> list[str]:
        return self.emotion_head.classes if self.emotion_head else []

    @property
    def target_columns(self) -> list[str]:
        return [column for column in self.head_of if column != "label"]

    @property
    def constant_states(self) -> int:
        """How many of the lowest states have pooled vectors that training cannot change."""
        return 0 if list(self.time_pooling.parameters()) else self.encoder.frozen_states

    @property
    def tunes_vectors(self) -> bool:
        return self.constant_states < self.encoder.state_count

    def feature_cache(self, store: TensorStore, arithmetic: object, seconds: float = 0) -> FeatureCache | None:
        """`arithmetic` names the device type and the precision. `seconds` is the length of all of a run's audio."""
        # The stem alone saves too little to be written again and again, as it would be if it did not fit.
        fits = seconds * _STEM_BYTES_A_SECOND < store.max_bytes
        if not self.encoder.frozen_stem or not (self.constant_states or fits):
            return None
        settings = (type(self.time_pooling).__qualname__, self.time_pooling.settings(), self.trim_silence, arithmetic)
        return FeatureCache(store, self.encoder.fingerprints(self.constant_states), settings, self.tunes_vectors)

    def pool(self, audio: PackedBatch) -> Tensor:
        """-> [clips, states, width]"""
        return self.time_pooling(self.encoder(audio))

    def pool_batch(self, batch: Batch, cache: FeatureCache | None) -> Tensor:
        """As `pool`, but the frozen states come from the cache, or go into it."""
        if cache is None:
            assert batch.audio is not None
            return self.pool(batch.audio)
        fresh = iter(self._fresh_features(batch, cache))
        features = [cached or next(fresh) for cached in batch.features()]
        vectors = torch.stack([own.vectors for own in features])
        if not cache.with_frames:
            return vectors
        frames = [own.frames for own in features if own.frames is not None]
        first, stop = self.constant_states, self.encoder.state_count
        tuned = self.time_pooling(self.encoder.states(torch.cat(frames), [len(own) for own in frames], first, stop))
        return torch.cat([vectors, tuned], 1) if first else tuned

    @torch.no_grad()
    def _fresh_features(self, batch: Batch, cache: FeatureCache) -> list[Features]:
        if batch.audio is None:
            return []
        frames, handed_on = self.encoder.divide(batch.audio, self.constant_states)
        vectors = self.time_pooling(frames) if frames.states else batch.audio.samples.new_zeros(len(handed_on), 0, 0)
        features = [
            Features(own, top if cache.with_frames else None) for own, top in zip(vectors, handed_on, strict=True)
        ]
        clips = zip(batch.indices, batch.clips, batch.cached, strict=True)
        listed = [clip for index, clip, cached in clips if index >= 0 and not cached]  # a stream would flush the cache
        return cache.write(listed, features[: len(listed)]) + features[len(listed) :]

    def embed(
        self, vectors: Tensor, domains: Sequence[str] | None = None, standardiser: Standardiser | None = None
    ) -> Tensor:
        """-> [clips, embedding size]. Without `domains`, the default statistics are used."""
        standardiser = standardiser or self.standardiser
        with torch.autocast(vectors.device.type, enabled=False):
            return self.layer_pooling(standardiser(vectors, domains or [standardiser.default] * len(vectors)))

    def predict(self, embedding: Tensor) -> list[Prediction]:
        return self.decode([own.detach().cpu() for own in self.outputs(embedding)])

    def outputs(self, embedding: Tensor) -> list[Tensor]:
        """All that `decode` needs from the device: each head's output, and last the temperature."""
        temperature = self.emotion_head.temperature if self.emotion_head else embedding.new_ones(())
        with torch.autocast(embedding.device.type, enabled=False):
            return [*(head(embedding) for head in self.heads), temperature.expand(len(embedding), 1)]

    def decode(self, on_host: Sequence[Tensor]) -> list[Prediction]:
        outputs, temperature = dict(zip(self.head_of, on_host, strict=False)), on_host[-1]
        require(
            all(output.isfinite().all() for output in outputs.values()),
            "The model's output is not finite. Half precision may have overflowed: set the precision to 32.",
        )
        decoded = {column: self.head_of[column].decode(output) for column, output in outputs.items()}
        rows: list[list[float]] = [[]] * len(temperature)
        if self.emotion_head:
            rows = (outputs["label"].double() / temperature).softmax(1).tolist()
        return [
            Prediction(
                label=str(decoded["label"][i]) if self.labels else None,
                probabilities=dict(zip(self.labels, row, strict=True)),
                targets={column: decoded[column][i] for column in self.target_columns},
            )
            for i, row in enumerate(rows)
        ]
