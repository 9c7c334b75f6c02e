"""Training figures on their way to the loggers. Lightning's own logging would wait for the GPU to finish the step."""

from collections import deque

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from ssl_ser.models.hardware import Arriving


class StepLog:
    def __init__(self) -> None:
        self._waiting: deque[tuple[int, int, list[str], Arriving]] = deque()

    def add(self, trainer: Trainer, figures: dict[str, Tensor]) -> None:
        self.write(trainer, wait=False)
        if (
            trainer.loggers
            and trainer._logger_connector.should_update_logs
            and not trainer.fit_loop._should_accumulate()
        ):
            values = Arriving(torch.stack([own.float() for own in figures.values()]))
            self._waiting.append((trainer.global_step, trainer.current_epoch, list(figures), values))

    def write(self, trainer: Trainer, wait: bool = True) -> None:
        while self._waiting and (wait or self._waiting[0][-1].ready()):
            step, epoch, names, values = self._waiting.popleft()
            figures = dict(zip(names, values.result()[0].tolist(), strict=True)) | {"epoch": epoch}
            for logger in trainer.loggers:
                logger.log_metrics(figures, step)
                logger.save()
