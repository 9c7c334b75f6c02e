"""A whole run: check, train, export and test."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import CSVLogger, WandbLogger

from ssl_ser.data.audio import SAMPLE_RATE
from ssl_ser.data.clips import Clip
from ssl_ser.data.datamodule import EmotionData
from ssl_ser.data.splits import Splits
from ssl_ser.data.store import digest
from ssl_ser.encoders.weights import EncoderFiles
from ssl_ser.errors import require, some
from ssl_ser.evaluation.results import compile_results, write_results
from ssl_ser.models.folder import describe, save_model
from ssl_ser.tasks.checkpoints import LAST, Checkpoints, read_checkpoint
from ssl_ser.tasks.emotion import EmotionTask
from ssl_ser.tasks.monitors import ModelWatch, layer_weights
from ssl_ser.tasks.run_folder import RunFolder
from ssl_ser.tasks.testing import refuse_seen, scoring_protocol
from ssl_ser.tasks.tracking import Tracking
from ssl_ser.tasks.trainer import make_trainer

log = logging.getLogger(__name__)


def fit(
    task: EmotionTask,
    data: EmotionData,
    checkpoints: Checkpoints,
    tracking: Tracking,
    trainer_options: dict[str, Any],
    config: dict[str, Any],
) -> dict[str, Any] | None:
    """Run in `config["run_dir"]`, and return the results on rank 0. `config` is the record of all the settings."""
    run, seed = RunFolder(Path(config["run_dir"])), config["seed_everything"]
    checkpoints.folder = run.path
    steps = {} if task.has_gradient else {"max_epochs": 0}
    trainer = make_trainer(trainer_options | steps, [ModelWatch(), checkpoints])
    require(
        not task.has_gradient or (trainer.max_epochs or 0) > 0 or (trainer.max_epochs and trainer.max_steps > 0),
        "The learning rate's schedule needs an end. Set --trainer.max_epochs to 1 or more.",
    )
    if trainer.is_global_zero:
        run.check(config)
    _load(task, data, seed)
    inputs = {
        "data": digest(data.splits.fingerprint(), [_supervision(clip) for clip in data.splits.seen()]),
        "encoder": digest(task.model.encoder.fingerprints(task.model.encoder.state_count)),
        "number of processes": trainer.world_size,
    }

    with ExitStack() as stack:
        wandb_logger = None
        if trainer.is_global_zero:
            run_id = stack.enter_context(run.claim(config, inputs, data.splits))
            log.info(f"Run folder: {run.path}")
            wandb_logger = stack.enter_context(_logging(trainer, tracking, run.path, run_id, config))
        last = run.path / LAST
        if resuming := last.exists():
            log.info(f"Continuing from step {read_checkpoint(last)['global_step']}.")
        trainer.fit(task, datamodule=data, ckpt_path=last if resuming else None, weights_only=True)
        if not task.has_gradient:
            checkpoints.save(trainer, LAST)
        step = checkpoints.restore_selected(trainer, task)
        trainer.test(task, datamodule=data, verbose=False)
        if not trainer.is_global_zero:
            return None

        protocol = {
            "seed": seed,
            "split_seed": data.rule.split_seed,
            "fold": data.rule.fold,
            "target_shots": data.rule.target_shots,
            "pretrained_encoder": task.pretrained.checkpoint,
            "objectives": list(task.objectives),
            "selected_step": step,
        }
        results = compile_results(task.scored, data.splits, protocol | scoring_protocol(task))
        results["layer_weights"] = layer_weights(task)
        provenance = {name: results["protocol"][name] for name in ("synthetic", "pretrained_encoder", "seed")}
        save_model(task.model, run.path / "model", provenance)
        write_results(run.path, task.scored, results)
        if wandb_logger:
            tracking.report(wandb_logger, results, task.scored)
        return results


def _load(task: EmotionTask, data: EmotionData, seed: int) -> None:
    """The quick checks go first, so that a mistake costs no decoding or download."""
    data.plan(task.columns())
    task.inspect(data)
    task.pretrained.architecture()
    data.read_audio()
    files = EncoderFiles(task.pretrained.checkpoint)
    if files.folder and files.own and (earlier := RunFolder(files.folder.absolute().parent)).tuned_its_encoder():
        refuse_seen(earlier, data)
    task.build(data, seed)
    describe(task.model)
    _announce(data.splits)


def _announce(splits: Splits) -> None:
    if splits.classes:
        log.info(f"Classes: {', '.join(splits.classes)}")
    for name, clips in splits.parts().items():
        if clips:
            minutes = sum(clip.used_samples for clip in clips) / SAMPLE_RATE / 60
            speakers, corpora = {clip.person for clip in clips} - {None}, sorted({clip.corpus for clip in clips})
            log.info(f"{name:>11}: {len(clips)} clips, {minutes:.1f} min, {len(speakers)} speakers of {some(corpora)}")


def _supervision(clip: Clip) -> tuple[object, ...]:
    return clip.content, clip.person, clip.label, sorted(clip.votes.items()), sorted(clip.targets.items())


@contextmanager
def _logging(
    trainer: Trainer, tracking: Tracking, folder: Path, run_id: str, config: dict[str, Any]
) -> Iterator[WandbLogger | None]:
    wandb_logger = tracking.start(folder, run_id, config)
    trainer.loggers = [*trainer.loggers, CSVLogger(folder, "logs"), *([wandb_logger] if wandb_logger else [])]
    exit_code = 1
    try:
        yield wandb_logger
        exit_code = 0
    finally:
        if wandb_logger:
            wandb_logger.experiment.finish(exit_code)
