"""Callbacks that show how training goes."""

import logging
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar

from ssl_ser.models.layer_pooling import WeightedLayers
from ssl_ser.progress import progress_bar
from ssl_ser.tasks.emotion import EmotionTask
from ssl_ser.tasks.scoring import ScoringTask

log = logging.getLogger(__name__)


class RunProgress(ProgressBar):
    """One bar for the whole run: on cached features, an epoch is over before a bar of its own could be read."""

    def __init__(self) -> None:
        super().__init__()
        self._hidden = False

    def disable(self) -> None:
        self._hidden = True

    def enable(self) -> None:
        self._hidden = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, EmotionTask)
        total, done = pl_module.total_steps, trainer.global_step
        self._bar = progress_bar("Training", total, "step", initial=done, disable=self._hidden)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        self._bar.update(trainer.global_step - self._bar.n)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = trainer.callback_metrics
        shown = {
            name: float(metrics[name])
            for name in ("train/loss", "val/uar", "val/ccc", "val/pretext_loss")
            if name in metrics
        }
        self._bar.set_postfix({"epoch": trainer.current_epoch + 1} | shown, refresh=False)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar = progress_bar("Testing", int(sum(trainer.num_test_batches)), "batch", disable=self._hidden)

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        self._bar.update()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar.close()

    on_test_end = on_train_end


class ModelWatch(Callback):
    """Logs the layer weights and learning rates, and warns of a model that has stopped telling classes apart."""

    def __init__(self) -> None:
        self._warned = False

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, ScoringTask)
        pl_module.log_dict({f"layer_weight/{i:02}": weight for i, weight in enumerate(layer_weights(pl_module))})
        pl_module.log_dict({f"lr/{group['name']}": group["lr"] for group in trainer.optimizers[0].param_groups})

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, EmotionTask)
        rows = pl_module.scored
        predicted, present = {row.prediction.label for row in rows}, {row.clip.label for row in rows} - {None}
        warmed_up = trainer.global_step > pl_module.optimisation.warmup * pl_module.total_steps
        if warmed_up and len(predicted) == 1 < len(present) and None not in predicted and not self._warned:
            self._warned = True
            log.warning(
                f"At step {trainer.global_step} the model predicts '{predicted.pop()}' for every validation clip. "
                "If that lasts, it is not learning: try a lower --model.optimisation.encoder_lr."
            )


def layer_weights(task: ScoringTask) -> list[float]:
    pooling = task.model.layer_pooling
    return pooling.weights().tolist() if isinstance(pooling, WeightedLayers) else []
