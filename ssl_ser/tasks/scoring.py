"""Validation and testing: each clip is scored once, and metrics see the whole set, on any number of ranks."""

from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.batches import Batch
from ssl_ser.data.clips import Clip
from ssl_ser.data.datamodule import EmotionData
from ssl_ser.evaluation.embedding_map import map_points
from ssl_ser.evaluation.outcome import Scored
from ssl_ser.evaluation.scores import emotion_scores, target_scores
from ssl_ser.models.hardware import choose_precision
from ssl_ser.models.layer_pooling import equaliser_of
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.standardiser import Standardiser
from ssl_ser.tasks.fitted_features import check_features, measure_histograms
from ssl_ser.tasks.passes import embed, gather_in_order, speaker_statistics


class ScoringTask(LightningModule):
    model: EmotionModel
    data: EmotionData

    def __init__(self) -> None:
        super().__init__()
        self.own_statistics: set[tuple[str, str]] = set()  # corpora, by origin and name, with statistics of their own
        self.scored: list[Scored] = []  # the last validation or test
        self.clips_to_map: list[Clip] = []
        self.points: list[dict[str, Any]] = []
        self.remembered: dict[str, Tensor] | None = None  # pooled vectors by content, once the weights are final
        self._pending: dict[int, Scored] = {}
        self._speakers: list[Standardiser] = []  # in a list, to stay out of checkpoints

    def setup(self, stage: str) -> None:
        check_features(self.model)
        self.data.trim = self.model.trim_silence
        if self.data.cache is not None:
            return
        device = self.trainer.strategy.root_device.type
        arithmetic = (device, choose_precision(self.trainer.precision, device))
        seconds = sum(clip.used_samples for clip in self.data.splits.seen() + self.data.splits.test) / SAMPLE_RATE
        self.data.cache = self.model.feature_cache(self.data.store, arithmetic, seconds)

    def domains(self, clips: Sequence[Clip]) -> list[str]:
        """The statistics that standardise each clip."""
        default = self.model.standardiser.default
        return [clip.corpus if (clip.origin, clip.corpus) in self.own_statistics else default for clip in clips]

    def measure_speakers(self, clips: list[Clip]) -> None:
        if self.model.per_speaker:
            self._speakers = [speaker_statistics(self, clips)]
        measure_histograms(self, clips)

    def pool(self, batch: Batch) -> Tensor:
        if self.remembered is None:
            return self.model.pool_batch(batch, self.data.cache)
        if any(clip.content not in self.remembered for clip in batch.clips):
            vectors = self.model.pool_batch(batch, self.data.cache).cpu()
            self.remembered |= {clip.content: own for clip, own in zip(batch.clips, vectors, strict=True)}
        return torch.stack([self.remembered[clip.content] for clip in batch.clips]).to(self.device)

    def standardise(self, vectors: Tensor, clips: Sequence[Clip]) -> Tensor:
        vectors, equaliser = self._by_moments(vectors, clips), equaliser_of(self.model.layer_pooling)
        return equaliser.measured(vectors, [clip.content for clip in clips]) if equaliser else vectors

    def standardised(self, clips: Sequence[Clip]) -> Tensor:
        """A pass that stops short of any equalising."""
        return embed(self, clips, self._by_moments)

    def _by_moments(self, vectors: Tensor, clips: Sequence[Clip]) -> Tensor:
        if self._speakers:
            return self._speakers[0](vectors, [str(clip.person) for clip in clips])
        return self.model.standardiser(vectors, self.domains(clips))

    def embed(self, vectors: Tensor, clips: Sequence[Clip]) -> Tensor:
        with torch.autocast(vectors.device.type, enabled=False):
            return self.model.layer_pooling(self.standardise(vectors, clips))

    def on_test_start(self) -> None:
        self.measure_speakers(self.data.splits.test)

    def validation_step(self, batch: Batch) -> None:
        embedding = self.embed(self.pool(batch), batch.clips)
        rows = map(Scored, batch.clips, self.model.predict(embedding))
        self._pending.update(zip(batch.indices, rows, strict=True))

    def test_step(self, batch: Batch) -> None:
        if self.model.heads:
            ScoringTask.validation_step(self, batch)

    def on_validation_epoch_end(self) -> None:
        self._gather()
        emotion, targets = emotion_scores(self.scored, self.model.labels, False), target_scores(self.scored, False)
        figures: dict[str, float] = {name: emotion[name] for name in ("uar", "accuracy", "log_loss") if name in emotion}
        figures |= {f"recall/{name}": recall for name, recall in emotion.get("recall", {}).items()}
        for column, scores in targets.items():
            figures |= {f"{column}/{name}": value for name, value in scores.items() if name in ("uar", "ccc")}
        if concordances := [scores["ccc"] for scores in targets.values() if "ccc" in scores]:
            figures["ccc"] = sum(concordances) / len(concordances)
        # Every rank holds every prediction, so there is nothing left to reduce.
        self.log_dict({f"val/{name}": value for name, value in figures.items()})

    def on_test_epoch_end(self) -> None:
        self._gather()
        if clips := self.clips_to_map:
            embeddings = embed(self, clips)
            self.points = map_points(clips, embeddings.numpy()) if self.global_rank == 0 else []

    def _gather(self) -> None:
        self.scored, self._pending = gather_in_order(self._pending), {}
