"""Where a model fails: for which groups, under which conditions, and what its embedding gives away."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ssl_ser.corpora.channels import add_noise, limit_band, reverberate
from ssl_ser.corpora.manifest import standard_column
from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.batches import BatchReader
from ssl_ser.data.clips import Clip
from ssl_ser.data.packing import PackedBatch, fill
from ssl_ser.data.sampling import scoring_batches
from ssl_ser.data.store import TensorStore
from ssl_ser.errors import require, some
from ssl_ser.evaluation.bootstrap import draw_metrics, interval
from ssl_ser.evaluation.embedding_map import evenly
from ssl_ser.evaluation.leakage import leakage
from ssl_ser.evaluation.metrics import EmotionMeasure
from ssl_ser.evaluation.outcome import Scored
from ssl_ser.evaluation.scores import emotion_scores, grouped
from ssl_ser.models.model import EmotionModel
from ssl_ser.progress import progress_bar

_CHANNELS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "noise_20db": lambda wave, random: add_noise(wave, 20, random),
    "noise_5db": lambda wave, random: add_noise(wave, 5, random),
    "reverberation": lambda wave, random: reverberate(wave, 0.6, random),
    "telephone": lambda wave, _: limit_band(wave, (300, 3400), order=10),
    "gain_down": lambda wave, _: wave / 10,
    "gain_up": lambda wave, _: (wave * 10).clip(-1, 1),
}
_SIGNS = ("random_sign", "fgsm")  # the first is the control for the second: as loud, but not aimed
CONDITIONS = (*_CHANNELS, *_SIGNS)
_PERTURBATION = 0.01  # of a clip's RMS: 40 dB below it
_BUDGET = 20 * SAMPLE_RATE
_LEAKAGE_CLIPS = 3000


class Auditor:
    """Works in fp32, since the perturbations are smaller than half precision's rounding."""

    def __init__(self, model: EmotionModel, domains: Callable[[Sequence[Clip]], list[str]], store: TensorStore) -> None:
        self.model, self.domains, self.device = model, domains, model.standardiser.mean.device
        self.cache = model.feature_cache(store, (self.device.type, "32"))

    def run(
        self, test: list[Clip], unseen: list[Clip], columns: Sequence[str], conditions: Sequence[str], max_clips: int
    ) -> dict[str, Any]:
        """`unseen` are clips of further speakers for the probes. `columns` defaults to sex, where that is known."""
        test = [clip for clip in test if clip.label]
        available = sorted({name for clip in test for name in clip.targets} | {"corpus", "speaker"})
        columns = [standard_column(name) for name in columns] or [name for name in available if name == "sex"]
        require(set(columns) <= set(available), f"--by must name columns of the test data: {some(available, 30)}.")
        require(set(conditions) <= set(CONDITIONS), f"--conditions must be none, or among: {', '.join(CONDITIONS)}.")

        clean, embeddings = self._clean(test + unseen)
        rows, probed = clean[: len(test)], set(map(id, evenly(test + unseen, _LEAKAGE_CLIPS)))
        kept = [i for i, row in enumerate(clean) if id(row.clip) in probed]
        sample = set(map(id, evenly(test, max_clips)))
        return {
            "overall": emotion_scores(rows, self.model.labels),
            "groups": {column: self._by_group(rows, column) for column in columns},
            "conditions": self._under([row for row in rows if id(row.clip) in sample], conditions),
            "leakage": leakage([clean[i].clip for i in kept], embeddings[kept]),
        }

    def _by_group(self, rows: list[Scored], column: str) -> dict[str, Any]:
        groups = grouped(rows, lambda row: row.clip.column(column) or "(unknown)")
        return {
            name: emotion_scores(own, self.model.labels) | {"speakers": len({row.clip.person for row in own})}
            for name, own in groups.items()
        }

    def _clean(self, clips: list[Clip]) -> tuple[list[Scored], np.ndarray]:
        reader, parts = BatchReader(clips, self.cache, self.model.trim_silence), []
        with progress_bar("Encoding", len(clips), "clip") as bar:
            for indices in scoring_batches(clips, _BUDGET):
                batch = reader[indices].to(self.device)
                parts.append(self.model.embed(self.model.pool_batch(batch, self.cache), self.domains(batch.clips)))
                bar.update(len(indices))
        embeddings = torch.cat(parts)
        return list(map(Scored, clips, self.model.predict(embeddings))), embeddings.numpy(force=True)

    def _under(self, clean: list[Scored], conditions: Sequence[str]) -> dict[str, Any]:
        runs: dict[str, list[Scored]] = {"clean": clean} | {name: [] for name in conditions}
        with progress_bar("Conditions", len(clean), "clip") as bar:
            for clips in (
                fill((row.clip for row in clean), lambda clip: clip.used_samples, _BUDGET) if conditions else ()
            ):
                waves = [clip.read() for clip in clips]
                for name in list(runs)[1:]:
                    embedding = self._embed(self.degrade(name, clips, waves), clips)
                    runs[name] += map(Scored, clips, self.model.predict(embedding))
                bar.update(len(clips))
        draws = draw_metrics(list(runs.values()), EmotionMeasure([row for rows in runs.values() for row in rows]))
        return {
            name: {
                "uar": float(own["uar"][0]),
                "uar_interval": interval(own["uar"]),
                "change": float(own["uar"][0] - draws[0]["uar"][0]),
                "change_interval": interval(own["uar"] - draws[0]["uar"]),
                "changed_predictions": float(
                    np.mean([a.prediction.label != b.prediction.label for a, b in zip(rows, clean, strict=True)])
                ),
                "count": len(rows),
            }
            for (name, rows), own in zip(runs.items(), draws, strict=True)
        }

    def degrade(self, condition: str, clips: Sequence[Clip], waves: Sequence[np.ndarray]) -> PackedBatch:
        """A clip gets the same noise whatever its neighbours, and for every model."""
        randoms = [np.random.default_rng(list(clip.content.encode())) for clip in clips]
        if channel := _CHANNELS.get(condition):
            waves = [channel(wave, random).astype(np.float32) for wave, random in zip(waves, randoms, strict=True)]
        audio = PackedBatch.of(waves, self.model.trim_silence)
        audio.samples = audio.samples.to(self.device)
        if channel:
            return audio
        if condition == "fgsm":
            direction = self._loss_gradient(audio, clips)
        else:
            noises = [random.standard_normal(n, np.float32) for n, random in zip(audio.lengths, randoms, strict=True)]
            direction = torch.from_numpy(np.concatenate(noises)).to(self.device)
        sizes = torch.cat([wave.square().mean().sqrt().expand(len(wave)) for wave in audio.waveforms()])
        return PackedBatch(audio.samples + _PERTURBATION * sizes * direction.sign(), audio.lengths)

    def _loss_gradient(self, audio: PackedBatch, clips: Sequence[Clip]) -> Tensor:
        """The direction of the fast gradient sign method (Goodfellow et al., 2015)."""
        samples = audio.samples.clone().requires_grad_()
        logits = self.model.head_of["label"](self._embed(PackedBatch(samples, audio.lengths), clips))
        labels = torch.tensor([self.model.labels.index(str(clip.label)) for clip in clips], device=self.device)
        return torch.autograd.grad(F.cross_entropy(logits, labels, reduction="sum"), samples)[0]

    def _embed(self, audio: PackedBatch, clips: Sequence[Clip]) -> Tensor:
        return self.model.embed(self.model.pool(audio), self.domains(clips))
