"""The training task: a model, its objectives and an optimiser."""

import logging
from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Optimizer

from ssl_ser.data.batches import Batch
from ssl_ser.data.classes import classes_of
from ssl_ser.data.datamodule import EmotionData
from ssl_ser.data.folds import Columns
from ssl_ser.encoders.pretrained import PretrainedEncoder
from ssl_ser.errors import require, some
from ssl_ser.evaluation.calibration import fit_temperature
from ssl_ser.evaluation.outcome import Scored
from ssl_ser.models.heads import Head
from ssl_ser.models.layer_pooling import LayerPooling, WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.standardiser import MIN_CLIPS, POOLED, Moments
from ssl_ser.models.time_pooling import Attentive, Mean, TimePooling
from ssl_ser.objectives import Emotion, Objective
from ssl_ser.objectives.base import NothingToLearn, Step
from ssl_ser.tasks.gradients import GradientGuard
from ssl_ser.tasks.optimisation import Optimisation
from ssl_ser.tasks.passes import corpus_members, embed, fit_statistics, summed_over_ranks
from ssl_ser.tasks.scoring import ScoringTask

CHECKPOINT_FORMAT = 1
log = logging.getLogger(__name__)


class EmotionTask(ScoringTask):
    """The model and how it learns.

    Args:
        encoder: The pretrained encoder.
        objectives: The training methods, by name. By default, the emotion classes alone.
        time_pooling: Mean (the default), MeanAndDeviation or Attentive.
        layer_pooling: WeightedLayers (the default) or JoinedLayers.
        standardise_per_corpus: Standardise each corpus with its own statistics, not those of the labelled audio.
        standardise_per_speaker: Standardise each speaker with their own statistics. This uses the test speakers'
            audio, so it is a protocol of its own, and reports say so.
        calibrate: Fit the temperature of the probabilities on the validation speakers.
        trim_silence: Cut the silence from both ends of each clip.
        optimisation: Learning rates and their schedule.
    """

    def __init__(
        self,
        encoder: PretrainedEncoder,
        objectives: dict[str, Objective] | None = None,
        time_pooling: TimePooling | None = None,
        layer_pooling: LayerPooling | None = None,
        standardise_per_corpus: bool = True,
        standardise_per_speaker: bool = False,
        calibrate: bool = True,
        trim_silence: bool = False,
        optimisation: Optimisation = Optimisation(),  # noqa: B008
    ) -> None:
        super().__init__()
        objectives = objectives or {"emotion": Emotion()}
        self.adapts = any(objective.uses_unlabelled for objective in objectives.values())
        self.objectives = {name: objective for name, objective in objectives.items() if objective.weight}
        self.pretrained, self.optimisation = encoder, optimisation
        self.standardise_per_corpus, self.trim_silence = standardise_per_corpus, trim_silence
        self.per_speaker, self.calibrate = standardise_per_speaker, calibrate
        self._poolings = (time_pooling or Mean(), layer_pooling or WeightedLayers())
        require(
            not self.per_speaker or not (encoder.tuned_layers or isinstance(time_pooling, Attentive)),
            "--model.standardise_per_speaker needs a frozen encoder, and time pooling that learns nothing.",
        )
        self.validation: list[Scored] = []  # by the weights that were selected and calibrated
        self.seed = 0
        self.prepared = False

    @property
    def has_gradient(self) -> bool:
        return any(objective.has_gradient for objective in self.objectives.values())

    def columns(self) -> Columns:
        scored = [name for objective in self.objectives.values() if (name := objective.scored_column)]
        require(scored, "No objective learns anything that can be tested. Give Emotion or Dimension a weight.")
        domains = [name for objective in self.objectives.values() if (name := objective.domain_column)]
        return Columns(["label"] if "label" in scored else scored, domains)

    def inspect(self, data: EmotionData) -> list[Head]:
        """Check the objectives against the data, and collect their heads."""
        heads: list[Head] = []
        for name, objective in list(self.objectives.items()):
            try:
                heads += objective.inspect(data.splits)
            except NothingToLearn as error:
                require(objective.optional, f"Objective '{name}' cannot run: {error}")
                log.info(f"Leaving out the objective '{name}': {str(error).split('. ')[0]}.")
                del self.objectives[name]
        columns = [head.column for head in heads]
        require(len(set(columns)) == len(columns), f"Two objectives predict the same column, among: {some(columns)}.")
        for name, objective in self.objectives.items():
            require(
                "label" in columns or not objective.needs_emotion_head,
                f"Objective '{name}' needs emotion predictions. Give an Emotion objective a weight.",
            )
            require(
                objective.has_gradient or not (self.has_gradient or self.pretrained.tuned_layers),
                f"Objective '{name}' is solved once, which any training would undo. Use it alone, on a frozen encoder.",
            )
        return heads

    def build(self, data: EmotionData, seed: int) -> None:
        self.data, self.seed = data, seed
        heads, splits = self.inspect(data), data.splits
        sizes = Counter(clip.corpus for clip in splits.train + splits.unlabelled)
        own = sorted(name for name, size in sizes.items() if size >= MIN_CLIPS and self.standardise_per_corpus)
        require(POOLED not in own, f"'{POOLED}' names the statistics of all corpora together. Rename that corpus.")
        self.own_statistics = {(clip.origin, clip.corpus) for clip in splits.seen() if clip.corpus in own}
        default = next((name for name in splits.targets if name in own), POOLED)
        if lacking := sorted(set(splits.classes) - classes_of(splits.train)):
            log.warning(f"No training speaker has the classes {some(lacking)}, so they cannot be learned.")
        torch.manual_seed(seed)
        self.model = EmotionModel(
            self.pretrained.load(), *self._poolings, heads, [*own, POOLED], default, self.trim_silence, self.per_speaker
        )
        for objective in self.objectives.values():
            objective.build(self.model)
        self.objective_modules = nn.ModuleList(self.objectives.values())
        self._unlabelled_from = len(splits.train)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":
            self.data.start_training(self.seed, any(own.uses_unlabelled for own in self.objectives.values()))

    def on_fit_start(self) -> None:
        self.eval()
        self.measure_speakers(self.data.splits.seen())
        if not self.prepared:
            self._fit_statistics()
            for objective in self.objectives.values():
                objective.prepare(self.model, self.data.splits, partial(embed, self))
            self.prepared = True
        self.train()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trainer = self.trainer
        batches = len(self.data.batches)
        limit = trainer.limit_train_batches
        batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
        by_epochs = -(-batches // trainer.accumulate_grad_batches) * (trainer.max_epochs or 0)
        self.total_steps = min((steps for steps in (by_epochs, trainer.max_steps) if steps > 0), default=1)
        self.guard = GradientGuard(self.total_steps)
        optimiser, schedule = self.optimisation.build(self.model.encoder, self.parameters(), self.total_steps)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def training_step(self, batch: Batch) -> Tensor:
        self._seed_step()
        self.guard.clips = batch.clips
        model, unlabelled = self.model, [index >= self._unlabelled_from for index in batch.indices]
        vectors = model.pool_batch(batch, self.data.cache)
        with torch.autocast(self.device.type, enabled=False):
            if model.tunes_vectors:
                moments = Moments.of(vectors, corpus_members(model, batch.clips, unlabelled))
                model.standardiser.follow(summed_over_ranks(moments), model.constant_states)
            embedding = self.embed(vectors, batch.clips)
            step = Step(model, batch.clips, unlabelled, embedding, self.global_step / self.total_steps)
            losses = {name: objective(step) for name, objective in self.objectives.items()}
        # DDP averages the ranks' gradients, so dividing by the mean count gives the mean over all ranks' clips.
        counts = self.trainer.strategy.reduce(step.tensor([loss.count for loss in losses.values()]), reduce_op="mean")
        total = embedding.new_zeros(())
        figures: dict[str, Tensor] = {}
        for (name, loss), count in zip(losses.items(), counts.clamp(min=1e-12), strict=True):
            total = total + self.objectives[name].weight * loss.total / count
            if loss.count:
                sums = {"loss": loss.total, **loss.sums}
                figures |= {f"train/{name}/{kind}": value.detach() / loss.count for kind, value in sums.items()}
        self.log_dict(figures | {"train/loss": total.detach()}, batch_size=len(batch.clips))
        return total

    def _seed_step(self) -> None:
        """Dropout then depends on the position in the run alone, and resuming needs no saved random state."""
        batches = self.data.batches
        seed = int(np.random.SeedSequence((self.seed, batches.consumed, self.global_rank)).generate_state(1)[0])
        batches.consumed += 1
        (torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed)(seed)

    def configure_gradient_clipping(
        self, optimizer: Optimizer, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        self.guard.check(self.trainer, optimizer, gradient_clip_val, by_value=gradient_clip_algorithm == "value")

    def on_test_start(self) -> None:
        """Finish the model. No test clip has been read yet."""
        model, splits = self.model, self.data.splits
        if model.tunes_vectors:
            self._fit_statistics()  # the running ones lag behind the weights, and were taken with dropout
        embedding = embed(self, splits.validation).to(self.device)
        if self.calibrate and (head := model.emotion_head):
            labels = {i: head.classes.index(clip.label) for i, clip in enumerate(splits.validation) if clip.label}
            logits = head(embedding[list(labels)]).detach().cpu()
            head.temperature.fill_(fit_temperature(logits, torch.tensor(list(labels.values()))))
        self.validation = list(map(Scored, splits.validation, model.predict(embedding)))
        for objective in self.objectives.values():
            objective.finish(model, splits, partial(embed, self))
        self.measure_speakers(splits.seen() + splits.test)

    def _fit_statistics(self) -> None:
        fit_statistics(self, self.data.splits.train, self.data.splits.unlabelled if self.own_statistics else [])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Frozen weights are left out, which makes saving cheap; resuming reads them from the encoder again."""
        frozen = self._frozen_weights()
        checkpoint["state_dict"] = {name: own for name, own in checkpoint["state_dict"].items() if name not in frozen}
        checkpoint["format_version"] = CHECKPOINT_FORMAT

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = self._frozen_weights() | checkpoint["state_dict"]
        self.prepared = True

    def _frozen_weights(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self.named_parameters() if not parameter.requires_grad}
