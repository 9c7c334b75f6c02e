"""The `--checkpoints` options: `last.ckpt`, `best.ckpt` and early stopping."""

import math
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from ssl_ser.errors import InputError, require
from ssl_ser.storage import check_format
from ssl_ser.tasks.checkpoint_writer import CheckpointWriter
from ssl_ser.tasks.emotion import CHECKPOINT_FORMAT, EmotionTask

LAST, BEST = "last.ckpt", "best.ckpt"
_BACKGROUND = ("cuda",)  # on a CPU, the writing would only take training's cores and memory


class Checkpoints(Callback):
    """Which weights a run ships, and how often it saves its place.

    Args:
        select: `best` on validation, or the `last`, for methods whose gains validation cannot see.
        patience: With `best`, stop after this many validations without a better score; null never stops.
        every_steps: Save last.ckpt this often within an epoch, as well as at its end.
    """

    def __init__(self, select: Literal["best", "last"] = "best", patience: int | None = 5, every_steps: int = 200):
        require(every_steps > 0, "--checkpoints.every_steps must be 1 or more.")
        require(patience is None or patience > 0, "--checkpoints.patience must be 1 or more, or null.")
        self.select, self.every_steps = select, every_steps
        self.patience = patience if patience and select == "best" else math.inf
        self.folder, self._writer = Path(), CheckpointWriter()
        self.best_score: list[float] = []
        self.best_step = self.judged_step = self.saved_step = self.waited = 0

    def state_dict(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("best_score", "best_step", "judged_step", "saved_step", "waited")
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.folder = trainer.strategy.broadcast(self.folder)  # each process may have drawn its own time stamp
        trainer.should_stop = self.waited >= self.patience

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        # A run that reaches max_steps within an epoch is validated only if told to stop; its last steps must count.
        trainer.should_stop |= trainer.global_step == trainer.max_steps
        # Lightning would skip the validation that is due when it resumes from an epoch's last batch.
        due = trainer.global_step >= self.saved_step + self.every_steps
        between_steps = not trainer.fit_loop._should_accumulate()
        if due and between_steps and not (trainer.is_last_batch or trainer.should_stop):
            self.save(trainer, LAST)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.select == "last" or trainer.global_step == self.judged_step:
            return
        score = _score({name: float(value) for name, value in trainer.callback_metrics.items()}, trainer.global_step)
        self.judged_step, self.waited = trainer.global_step, self.waited + 1
        if score > self.best_score:
            self.best_score, self.best_step, self.waited = score, trainer.global_step, 0
            self.save(trainer, BEST)
        trainer.should_stop |= self.waited >= self.patience

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.save(trainer, LAST)

    def save(self, trainer: Trainer, name: str) -> None:
        task = trainer.lightning_module
        if name == LAST:
            if isinstance(task, EmotionTask):
                task.guard.catch_up()
                if task.guard.skipped_in_a_row:
                    return
            self.saved_step = trainer.global_step
        checkpoint = trainer._checkpoint_connector.dump_checkpoint(weights_only=name == BEST)
        if trainer.is_global_zero:
            self._writer.write(checkpoint, self.folder / name, in_background=task.device.type in _BACKGROUND)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._writer.wait()

    def restore_selected(self, trainer: Trainer, task: EmotionTask) -> int:
        """Put the weights to ship into the task, and return their step."""
        self._writer.wait()
        if not self.best_score:
            return trainer.global_step
        trainer.strategy.barrier()
        checkpoint = read_checkpoint(self.folder / BEST)
        task.on_load_checkpoint(checkpoint)
        task.load_state_dict(checkpoint["state_dict"])
        return checkpoint["global_step"]


def _score(figures: dict[str, float], step: int) -> list[float]:
    """Higher is better. Collapsed weights get the empty list, which beats nothing."""
    if figures.get("val/collapsed"):
        return []
    if "val/uar" in figures:  # it ties often on a few speakers, so the log loss decides then
        return [figures["val/uar"], -figures["val/log_loss"]]
    if "val/ccc" in figures:
        return [figures["val/ccc"]]
    return [-figures.get("val/pretext_loss", 0), step]  # if nothing could be judged, the latest


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises a different type for each kind of damage
        raise InputError(f"{path} is missing or damaged. Restore it, or start again in another --run_dir.") from error
    check_format(checkpoint, CHECKPOINT_FORMAT, path)
    return checkpoint
