"""Validation and testing: each clip is scored once, and metrics see the whole set, on any number of ranks."""

from collections.abc import Sequence
from typing import TypeVar

import torch.distributed as dist
from lightning.pytorch import LightningModule

from ssl_ser.data.batches import Batch
from ssl_ser.data.clips import Clip
from ssl_ser.data.datamodule import EmotionData
from ssl_ser.evaluation.scores import Scored, emotion_scores, target_scores
from ssl_ser.models.hardware import choose_precision
from ssl_ser.models.model import EmotionModel

Value = TypeVar("Value")


class ScoringTask(LightningModule):
    model: EmotionModel
    data: EmotionData

    def __init__(self) -> None:
        super().__init__()
        self.own_statistics: set[tuple[str, str]] = set()  # corpora, by origin and name, with statistics of their own
        self.scored: list[Scored] = []  # the last validation or test
        self._pending: dict[int, Scored] = {}

    def setup(self, stage: str) -> None:
        if self.data.cache is not None:
            return
        device = self.trainer.strategy.root_device.type
        arithmetic = (device, choose_precision(self.trainer.precision, device))
        self.data.cache = self.model.feature_cache(self.data.store, arithmetic)
        self.data.trim = self.model.trim_silence

    def domains(self, clips: Sequence[Clip]) -> list[str]:
        """The statistics that standardise each clip."""
        default = self.model.standardiser.default
        return [clip.corpus if (clip.origin, clip.corpus) in self.own_statistics else default for clip in clips]

    def validation_step(self, batch: Batch) -> None:
        embedding = self.model.embed(self.model.pool_batch(batch, self.data.cache), self.domains(batch.clips))
        rows = map(Scored, batch.clips, self.model.predict(embedding))
        self._pending.update(zip(batch.indices, rows, strict=True))

    def test_step(self, batch: Batch) -> None:
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        self._gather()
        emotion, targets = emotion_scores(self.scored, self.model.labels, False), target_scores(self.scored)
        figures: dict[str, float] = {name: emotion[name] for name in ("uar", "accuracy", "log_loss") if name in emotion}
        figures |= {f"recall/{name}": recall for name, recall in emotion.get("recall", {}).items()}
        for column, scores in targets.items():
            figures |= {f"{column}/{name}": value for name, value in scores.items() if name != "count"}
        if concordances := [scores["ccc"] for scores in targets.values() if "ccc" in scores]:
            figures["ccc"] = sum(concordances) / len(concordances)
        # Every rank holds every prediction, so there is nothing left to reduce.
        self.log_dict({f"val/{name}": value for name, value in figures.items()})

    def on_test_epoch_end(self) -> None:
        self._gather()

    def _gather(self) -> None:
        self.scored, self._pending = gather_in_order(self._pending), {}


def gather_in_order(own: dict[int, Value]) -> list[Value]:
    """All ranks' values by index, each index once."""
    parts = [own] * (dist.get_world_size() if dist.is_initialized() else 1)
    if len(parts) > 1:
        dist.all_gather_object(parts, own)
    merged = {index: value for part in parts for index, value in part.items()}
    return [merged[index] for index in sorted(merged)]
