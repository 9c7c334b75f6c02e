"""A whole run: check, train, export and test."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import CSVLogger, Logger

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.datamodule import EmotionData
from ssl_ser.data.splits import Splits
from ssl_ser.data.store import digest
from ssl_ser.encoders.encoder import SpeechEncoder
from ssl_ser.encoders.publishing import publish
from ssl_ser.encoders.weights import PUBLISHED
from ssl_ser.errors import require, some
from ssl_ser.evaluation.embedding_map import clips_to_map
from ssl_ser.evaluation.outcome import Outcome
from ssl_ser.evaluation.results import split_protocol, write_results, write_untested
from ssl_ser.models.folder import describe, save_model
from ssl_ser.tasks.checkpoints import LAST, Checkpoints, read_checkpoint
from ssl_ser.tasks.emotion import EmotionTask
from ssl_ser.tasks.history import refuse_heard
from ssl_ser.tasks.monitors import ModelWatch, layer_weights
from ssl_ser.tasks.run_folder import RunFolder
from ssl_ser.tasks.testing import scoring_protocol
from ssl_ser.tasks.tracking import Tracking
from ssl_ser.tasks.trainer import make_trainer

log = logging.getLogger(__name__)


@dataclass
class Experiment:
    """The parts of one run, and `config`, the record of the settings that made them."""

    task: EmotionTask
    data: EmotionData
    checkpoints: Checkpoints
    trainer_options: dict[str, Any]
    config: dict[str, Any]

    @property
    def run(self) -> RunFolder:
        return RunFolder(Path(self.config["run_dir"]))

    def make_trainer(self) -> Trainer:
        self.checkpoints.folder = self.run.path
        steps = {} if self.task.objectives.has_gradient else {"max_epochs": 0}
        trainer = make_trainer(self.trainer_options | steps, [ModelWatch(), self.checkpoints])
        require(
            steps or (trainer.max_epochs or 0) > 0 or (trainer.max_epochs and trainer.max_steps > 0),
            "The learning rate's schedule needs an end. Set --trainer.max_epochs to 1 or more.",
        )
        return trainer

    def load_data(self) -> None:
        """The quick checks go first, so that a mistake costs no decoding or download."""
        self.data.plan(self.task.objectives.columns(), labels_optional=self.task.objectives.only_pretrains)
        self.task.inspect(self.data)
        self.task.source.check()
        self.data.read_audio()

    def check_encoder_history(self) -> None:
        for checkpoint in self.task.source.earlier_runs:
            refuse_heard(checkpoint, self.data)

    def inputs(self, trainer: Trainer) -> dict[str, Any]:
        """What a resumed run must find unchanged, besides its settings."""
        splits = self.data.splits
        known = [(c.person, c.label, sorted(c.votes.items()), sorted(c.targets.items())) for c in splits.seen()]
        return {
            "data": digest(splits.fingerprint(), known),
            "encoder": self.task.source.fingerprint,
            "number of processes": trainer.world_size,
        }

    def build(self) -> None:
        self.task.build(self.data, self.config["seed_everything"])
        describe(self.task.model)  # a part that cannot be saved must fail now, not after training

    def train_and_test(self, trainer: Trainer, tracker: Logger | None, with_map: bool) -> Outcome:
        task, data, last = self.task, self.data, self.run.path / LAST
        if trainer.is_global_zero:
            trainer.loggers = [*trainer.loggers, CSVLogger(self.run.path, "logs"), *([tracker] if tracker else [])]
        if resuming := last.exists():
            log.info(f"Continuing from step {read_checkpoint(last)['global_step']}.")
        trainer.fit(task, datamodule=data, ckpt_path=last if resuming else None, weights_only=True)
        if not task.objectives.has_gradient:
            self.checkpoints.save(trainer, LAST)
        step = task.shipped_step = self.checkpoints.restore_selected(trainer, task)
        if with_map and task.model.heads:
            task.clips_to_map = clips_to_map(data.splits.test, data.splits.validation + data.splits.train)
        trainer.test(task, datamodule=data, verbose=False)
        moments = (("start", 0), ("selected", step))
        protocol = {
            "seed": task.seed,
            "split_seed": data.rule.split_seed,
            "fold": data.rule.fold,
            "target_shots": data.rule.target_shots,
            "pretrained_encoder": task.source.name,
            "objectives": list(task.objectives),
            "selected_step": step,
            "calibrated": task.calibrate,
            "label_share": data.label_share,
            "held_out": {when: task.reviews[own]["figures"] for when, own in moments if own in task.reviews},
            "self_supervised": task.objectives.only_pretrains
            and all(own.uses_unlabelled for own in task.objectives.pretexts),
            "streamed": data.streams.report(),
        }
        test, validation = (
            [row._replace(fold=data.rule.fold, seed=task.seed) for row in rows]
            for rows in (task.scored, task.validation)
        )
        protocol = split_protocol(data.splits) | protocol | scoring_protocol(task)
        return Outcome(test, protocol, validation, layer_weights(task), task.points)

    def export(self, outcome: Outcome) -> None:
        provenance = {name: outcome.protocol[name] for name in ("synthetic", "pretrained_encoder", "seed")}
        save_model(self.task.model, self.run.path / "model", provenance)
        if streamed := self.data.streams.listing():  # so that later runs know all that this one may have heard
            self.run.write_splits(replace(self.data.splits, unread=streamed))
        for name, objective in self.task.objectives.items():
            objective.save(self.run.path, name)
        encoder = self.task.model.encoder
        publishable = isinstance(encoder, SpeechEncoder) and not encoder.shape.is_whisper
        if self.task.objectives.pretexts and self.task.source.tuned and publishable:
            settings, heads = max(
                (own.for_transformers() for own in self.task.objectives.pretexts), key=lambda pair: len(pair[1])
            )
            publish(self.task.model.transformer("Publishing"), self.run.path / PUBLISHED, settings, heads)


def fit(experiment: Experiment, tracking: Tracking) -> dict[str, Any] | None:
    """Returns the results on rank 0."""
    run, config, trainer = experiment.run, experiment.config, experiment.make_trainer()
    if trainer.is_global_zero:
        run.check(config)
    experiment.load_data()
    experiment.check_encoder_history()
    experiment.build()
    announce(experiment.data.splits)
    if not trainer.is_global_zero:
        experiment.train_and_test(trainer, None, with_map=True)
        return None
    with ExitStack() as stack:
        run_id = stack.enter_context(run.claim(config, experiment.inputs(trainer), experiment.data.splits))
        log.info(f"Run folder: {run.path}")
        session = stack.enter_context(tracking.session(run.path, run_id, config))
        outcome = experiment.train_and_test(trainer, session.logger(), with_map=True)
        experiment.export(outcome)
        results = (write_results if outcome.test else write_untested)(run.path, outcome)
        session.report(run.path, outcome, results)
    return results


def announce(splits: Splits) -> None:
    if splits.classes:
        log.info(f"Classes: {', '.join(splits.classes)}")
    for name, clips in splits.parts().items():
        if clips:
            minutes = sum(clip.used_samples for clip in clips) / SAMPLE_RATE / 60
            speakers, corpora = {clip.person for clip in clips} - {None}, sorted({clip.corpus for clip in clips})
            people = f"{len(speakers)} speakers" if speakers else "unknown speakers"
            log.info(f"{name:>11}: {len(clips)} clips, {minutes:.1f} min, {people} of {some(corpora)}")
    if splits.streamed:
        log.info(f"{'streamed':>11}: all of {some(splits.streamed)}; the counts above include only a sample")
