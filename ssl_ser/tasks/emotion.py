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

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.augmentation import Augmentation
from ssl_ser.data.batches import Batch
from ssl_ser.data.datamodule import EmotionData
from ssl_ser.encoders.base import Encoder, EncoderSource, TrainingAudio
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.errors import InputError, require, some
from ssl_ser.evaluation.calibration import fit_temperature
from ssl_ser.evaluation.outcome import Scored
from ssl_ser.models.heads import Head
from ssl_ser.models.layer_pooling import LayerPooling, WeightedLayers
from ssl_ser.models.model import EmotionModel
from ssl_ser.models.standardiser import MIN_CLIPS, POOLED, Moments
from ssl_ser.models.time_pooling import Attentive, Mean, TimePooling
from ssl_ser.objectives import Emotion, Objective
from ssl_ser.objectives.base import Step
from ssl_ser.objectives.combination import Combination
from ssl_ser.objectives.views import Views
from ssl_ser.tasks.gradients import GradientGuard
from ssl_ser.tasks.held_out import Review, logged, review
from ssl_ser.tasks.optimisation import Optimisation
from ssl_ser.tasks.passes import corpus_members, embed, fit_statistics, summed_over_ranks
from ssl_ser.tasks.scoring import ScoringTask
from ssl_ser.tasks.step_log import StepLog

CHECKPOINT_FORMAT = 1
log = logging.getLogger(__name__)


class EmotionTask(ScoringTask):
    """The model and how it learns.

    Args:
        encoder: By default, a pretrained transformer.
        objectives: The training methods, by name. By default, the emotion classes alone.
        time_pooling: Mean (the default), MeanAndDeviation or Attentive.
        layer_pooling: WeightedLayers (the default), JoinedLayers or FittedFeatures.
        standardise_per_corpus: Standardise each corpus with its own statistics, not those of the labelled audio.
        standardise_per_speaker: Standardise each speaker with their own statistics. This uses the test speakers'
            audio, so it is a protocol of its own, and reports say so.
        calibrate: Fit the temperature of the probabilities on the validation speakers.
        trim_silence: Cut the silence from both ends of each clip.
        augmentation: What training does to the clips. By default, nothing.
        optimisation: Learning rates and their schedule.
        compile: Compile the transformer's layers. By default, on a GPU if the run is long enough to repay it.
    """

    def __init__(
        self,
        encoder: EncoderSource,
        objectives: dict[str, Objective] | None = None,
        time_pooling: TimePooling | None = None,
        layer_pooling: LayerPooling | None = None,
        standardise_per_corpus: bool = True,
        standardise_per_speaker: bool = False,
        calibrate: bool = True,
        trim_silence: bool = False,
        optimisation: Optimisation = Optimisation(),  # noqa: B008
        augmentation: Augmentation = Augmentation(),  # noqa: B008
        compile: bool | None = None,
    ) -> None:
        super().__init__()
        objectives = objectives or {"emotion": Emotion()}
        if stray := [name for name, objective in objectives.items() if type(objective) is Objective]:
            named = some(name for name in objectives if name not in stray)
            raise InputError(f"The recipe has no objective '{stray[0]}', but: {named}. A new one needs a class_path.")
        self.adapts = any(objective.uses_unlabelled and objective.adapts for objective in objectives.values())
        self.objectives = Combination({name: objective for name, objective in objectives.items() if objective.weight})
        self.source, self.optimisation, self.augmentation = encoder, optimisation, augmentation
        self.standardise_per_corpus, self.trim_silence = standardise_per_corpus, trim_silence
        self.per_speaker, self.calibrate, self.compiling = standardise_per_speaker, calibrate, compile
        self._poolings = (time_pooling or Mean(), layer_pooling or WeightedLayers())
        require(
            not self.per_speaker or not (encoder.tuned or isinstance(time_pooling, Attentive)),
            "--model.standardise_per_speaker needs a frozen encoder, and time pooling that learns nothing.",
        )
        self.validation: list[Scored] = []  # by the weights that were selected and calibrated
        self.reviews: dict[int, Review] = {}  # of the objectives that judge themselves, by step
        self.seed = self.shipped_step = 0
        self.prepared, self.step_log = False, StepLog()

    def inspect(self, data: EmotionData) -> list[Head]:
        require(
            not (self.per_speaker and data.splits.streamed),
            "--model.standardise_per_speaker needs every speaker's clips, and so takes no streamed corpus.",
        )
        tuned, augmented = self.source.tuned, self.augmentation.changes_anything
        return self.objectives.inspect(data.splits, tuned, augmented)

    def build(self, data: EmotionData, seed: int) -> None:
        self.data, self.seed = data, seed
        heads, splits = self.inspect(data), data.splits
        sizes = Counter(clip.corpus for clip in splits.train + splits.unlabelled)
        own = sorted(name for name, size in sizes.items() if size >= MIN_CLIPS and self.standardise_per_corpus)
        require(POOLED not in own, f"'{POOLED}' names the statistics of all corpora together. Rename that corpus.")
        self.own_statistics = {(clip.origin, clip.corpus) for clip in splits.seen() if clip.corpus in own}
        default = next((name for name in splits.targets if name in own), POOLED)
        if data.specs["unlabelled"] and not any(own.uses_unlabelled for own in self.objectives.values()):
            log.warning("No objective of this recipe learns from --data.unlabelled. Try wav2vec_pseudolabel.")
        if self.augmentation.changes_anything and not self.objectives.trains_embedding:
            log.warning("No objective of this recipe sees --model.augmentation. Try wav2vec_finetune.")
        torch.manual_seed(seed)
        audio = TrainingAudio(splits.train + splits.unlabelled, self.trim_silence, seed, data.store)
        encoder = self.source.build(audio)
        torch.manual_seed(seed)  # whether the encoder was fitted, or found in the cache
        self.model = EmotionModel(
            encoder, *self._poolings, heads, [*own, POOLED], default, self.trim_silence, self.per_speaker
        )
        if self.objectives.only_pretrains:  # DDP wants no parameter that the losses leave out
            for part in (self.model.heads, *(() if self.objectives.trains_embedding else self._poolings)):
                part.requires_grad_(False)
        for objective in self.objectives.values():
            objective.build(self.model)
        self.objective_modules = nn.ModuleList(self.objectives.values())

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":
            objectives = self.objectives.values()
            with_audio = self.augmentation.needs_audio or any(own.needs_audio for own in objectives)
            self.data.start_training(self.seed, any(own.uses_unlabelled for own in objectives), with_audio)

    def on_fit_start(self) -> None:
        self.eval()
        self.measure_speakers(self.data.splits.seen())
        if not self.prepared:
            if self.objectives.trains_embedding or not self.objectives.only_pretrains:
                fit_statistics(self)
            self._prepare(
                [own for own in self.objectives.values() if own.has_gradient or not self.objectives.only_pretrains]
            )
            if self.objectives.pretexts:
                self.reviews[0] = review(self)
            self.prepared = True
        self.train()

    def _prepare(self, objectives: list[Objective]) -> None:
        for objective in objectives:
            objective.prepare(self.model, self.data.splits, partial(embed, self))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trainer = self.trainer
        batches = len(self.data.batches)
        limit = trainer.limit_train_batches
        batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
        by_epochs = -(-batches // trainer.accumulate_grad_batches) * (trainer.max_epochs or 0)
        self.total_steps = min((steps for steps in (by_epochs, trainer.max_steps) if steps > 0), default=1)
        self.guard = GradientGuard(self.total_steps)
        if isinstance(encoder := self.model.encoder, SpeechEncoder):
            seconds = self.total_steps * trainer.accumulate_grad_batches * self.data.budget / SAMPLE_RATE
            encoder.choose_compiling(self.compiling, trainer.strategy.root_device, seconds, training=True)
        optimiser, schedule = self.optimisation.build(self.model.encoder, self.parameters(), self.total_steps)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def make_step(self, batch: Batch, random: np.random.Generator, progress: float = 1.0) -> Step:
        model, splits = self.model, self.data.splits
        unlabelled = [not 0 <= index < len(splits.train) for index in batch.indices]

        def follow_statistics(vectors: Tensor) -> None:
            if self.training and model.tunes_vectors:
                moments = Moments.of(vectors, corpus_members(self, batch.clips, unlabelled))
                model.standardiser.follow(summed_over_ranks(moments), model.constant_states)

        standardise, precision = (
            partial(self.standardise, clips=batch.clips),
            self.trainer.precision_plugin.forward_context,
        )
        views = Views(
            model, batch, random, standardise, self.augmentation, self.data.cache, precision, follow_statistics
        )
        return Step(views, unlabelled, progress)

    def training_step(self, batch: Batch) -> Tensor:
        self.guard.clips = batch.clips
        step = self.make_step(batch, self._seed_step(), self.global_step / self.total_steps)
        with torch.autocast(self.device.type, enabled=False):
            losses = {name: objective(step) for name, objective in self.objectives.items() if objective.has_gradient}
        # DDP averages the ranks' gradients, so dividing by the mean count gives the mean over all ranks' clips.
        counts = self.trainer.strategy.reduce(step.tensor([loss.count for loss in losses.values()]), reduce_op="mean")
        total = counts.new_zeros(())
        figures: dict[str, Tensor] = {}
        for (name, loss), count in zip(losses.items(), counts.clamp(min=1e-12), strict=True):
            total = total + self.objectives[name].weight * loss.total / count
            if loss.count:
                means = {
                    kind: value.detach() / loss.count for kind, value in ({"loss": loss.total} | loss.sums).items()
                }
                figures |= {f"train/{name}/{kind}": own for kind, own in self.objectives[name].figures(means).items()}
        figures["train/loss"] = total.detach()
        self.log_dict(figures, logger=False, batch_size=len(batch.clips))  # for callbacks
        self.step_log.add(self.trainer, figures)
        return total

    def on_validation_start(self) -> None:
        self.step_log.write(self.trainer)

    on_train_epoch_end = on_validation_start

    def _seed_step(self) -> np.random.Generator:
        """Dropout and views then depend on the position in the run alone, and resuming needs no saved random state."""
        seeds = np.random.SeedSequence((self.seed, self.data.batches.consumed, self.global_rank))
        self.data.consume()
        seed = int(seeds.generate_state(1)[0])
        (torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed)(seed)
        return np.random.default_rng(seeds)

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        for objective in self.objectives.values():
            objective.after_step(self.model, self.global_step)

    def validation_step(self, batch: Batch) -> None:
        if not self.objectives.only_pretrains:
            super().validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        if not self.objectives.only_pretrains:
            super().on_validation_epoch_end()
        if any(objective.validates for objective in self.objectives.values()):
            found = self.reviews[self.global_step] = review(self)
            for concern in found["concerns"]:
                log.warning(f"At step {self.global_step}, {concern}.")
            self.log_dict(logged(found))

    def configure_gradient_clipping(
        self, optimizer: Optimizer, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        self.guard.check(self.trainer, optimizer, gradient_clip_val, by_value=gradient_clip_algorithm == "value")

    def on_test_start(self) -> None:
        """Finish the model. No test clip has been read yet."""
        model, splits = self.model, self.data.splits
        if self.objectives.pretexts:
            found = self.reviews[self.shipped_step] = self.reviews.get(self.shipped_step) or review(self)
            require(
                not found["collapsed"],
                f"No model was written: {'; '.join(found['concerns'])}. Start a run with lower learning rates, larger "
                "batches, or more weight on diversity.",
            )
        if self.objectives.only_pretrains and model.heads:
            self.remembered = {}  # a closed-form head goes over the training clips three times
        if model.tunes_vectors:
            fit_statistics(self)  # the running ones lag behind the weights, and were taken with dropout
        if self.objectives.only_pretrains:
            self._prepare([own for own in self.objectives.values() if not own.has_gradient])
        if not model.heads:
            return
        embedding = embed(self, splits.validation).to(self.device)
        if self.calibrate and (head := model.emotion_head):
            labels = {i: head.classes.index(clip.label) for i, clip in enumerate(splits.validation) if clip.label}
            logits = head(embedding[list(labels)]).detach().cpu()
            head.temperature.fill_(fit_temperature(logits, torch.tensor(list(labels.values()))))
        self.validation = list(map(Scored, splits.validation, model.predict(embedding)))
        for objective in self.objectives.values():
            objective.finish(model, splits, partial(embed, self))
        self.measure_speakers(splits.seen() + splits.test)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Frozen weights are left out, which makes saving cheap; resuming reads them from the encoder again."""
        frozen = self._frozen_weights()
        checkpoint["state_dict"] = {name: own for name, own in checkpoint["state_dict"].items() if name not in frozen}
        checkpoint["format_version"] = CHECKPOINT_FORMAT
        checkpoint["reviews"] = self.reviews

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = self._frozen_weights() | checkpoint["state_dict"]
        self.reviews, self.prepared = checkpoint.get("reviews", {}), True

    def _frozen_weights(self) -> dict[str, Tensor]:
        encoders = ((name, module) for name, module in self.named_modules() if isinstance(module, Encoder))
        return {k: v for name, own in encoders for k, v in own.named_parameters(name) if not v.requires_grad}
