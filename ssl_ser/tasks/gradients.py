"""Clipping, and keeping non-finite gradients away from the weights."""

import logging
from collections.abc import Sequence

from lightning.pytorch import Trainer
from torch.nn.utils import clip_grad_value_, clip_grads_with_norm_, get_total_norm
from torch.optim import Optimizer

from ssl_ser.data.clips import Clip
from ssl_ser.errors import require, some

log = logging.getLogger(__name__)

_PATIENCE = 5
_SCALER_PATIENCE = 20  # fp16 finds its loss scale by overflowing, one halving a step


class GradientGuard:
    """Lightning's own clipping refuses a fused optimiser under mixed precision."""

    def __init__(self, total_steps: int) -> None:
        self.total_steps = total_steps
        self.clips: Sequence[Clip] = ()  # the current batch
        self.skipped_in_a_row = 0

    def check(self, trainer: Trainer, optimiser: Optimizer, limit: float | None, by_value: bool) -> None:
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        if scaler is not None:
            scaler.unscale_(optimiser)
        parameters = [own for group in optimiser.param_groups for own in group["params"] if own.grad is not None]
        norm = get_total_norm([parameter.grad for parameter in parameters])
        if norm.isfinite():
            self.skipped_in_a_row = 0
            if limit and by_value:
                clip_grad_value_(parameters, limit)
            elif limit:
                clip_grads_with_norm_(parameters, limit, norm)
            return
        self.skipped_in_a_row += 1
        step, batch = trainer.global_step + 1, some(self.clips, 5)
        patience = min(_PATIENCE if scaler is None else _SCALER_PATIENCE, self.total_steps)
        require(
            self.skipped_in_a_row < patience,
            f"Training diverged: the gradients were not finite in {patience} steps in a row, up to step {step} on the "
            f"batch of {batch}. No checkpoint was saved since. Start a run with lower learning rates, or with "
            "--trainer.precision 32.",
        )
        if scaler is None:
            log.warning(f"Skipping step {step}: its gradients are not finite. Its batch: {batch}")
        optimiser.zero_grad()
