"""Clipping, and keeping non-finite gradients away from the weights."""

import logging
from collections import deque
from collections.abc import Sequence

from lightning.pytorch import Trainer
from torch.nn.utils import clip_grad_value_, clip_grads_with_norm_, get_total_norm
from torch.optim import Optimizer

from ssl_ser.data.clips import Clip
from ssl_ser.errors import require, some
from ssl_ser.models.hardware import Arriving

log = logging.getLogger(__name__)

_LAG = 2  # steps
_PATIENCE = 5
_SCALER_PATIENCE = 20  # fp16 finds its loss scale by overflowing, one halving a step


class GradientGuard:
    """Lightning's own clipping refuses a fused optimiser under mixed precision.

    The optimiser skips a bad step on the device. The host learns of it a few steps later, so it never waits for a GPU.
    """

    def __init__(self, total_steps: int) -> None:
        self.total_steps = total_steps
        self.clips: Sequence[Clip] = ()  # the current batch
        self.skipped_in_a_row, self._scaled = 0, False
        self._unread: deque[tuple[int, Sequence[Clip], Arriving]] = deque()

    def check(self, trainer: Trainer, optimiser: Optimizer, limit: float | None, by_value: bool) -> None:
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        if scaler is not None:
            scaler.unscale_(optimiser)
        parameters = [own for group in optimiser.param_groups for own in group["params"] if own.grad is not None]
        norm = get_total_norm([parameter.grad for parameter in parameters])
        if limit and by_value:
            clip_grad_value_(parameters, limit)
        elif limit:
            clip_grads_with_norm_(parameters, limit, norm)
        self._scaled, bad = scaler is not None, ~norm.isfinite()
        optimiser.found_inf = bad.float()  # type: ignore[attr-defined]  # as a gradient scaler tells it
        if bad.is_mps and bad:  # whose fused optimiser may not listen
            optimiser.zero_grad()
        self._unread.append((trainer.global_step + 1, self.clips, Arriving(bad)))
        self.catch_up(_LAG)

    def catch_up(self, lag: int = 0) -> None:
        """The same `lag` on every rank, so that they all stop at the same step."""
        while len(self._unread) > lag:
            step, clips, bad = self._unread.popleft()
            self.skipped_in_a_row = self.skipped_in_a_row + 1 if bad.result()[0] else 0
            if self.skipped_in_a_row:
                self._report(step, some(clips, 5))

    def _report(self, step: int, batch: str) -> None:
        patience = min(_SCALER_PATIENCE if self._scaled else _PATIENCE, self.total_steps)
        require(
            self.skipped_in_a_row < patience,
            f"Training diverged: the gradients were not finite in {patience} steps in a row, up to step {step} on the "
            f"batch of {batch}. No checkpoint was saved since. Start a run with lower learning rates, or with "
            "--trainer.precision 32.",
        )
        if not self._scaled:
            log.warning(f"Skipping step {step}: its gradients are not finite. Its batch: {batch}")
