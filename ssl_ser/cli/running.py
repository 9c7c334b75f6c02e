"""Lightning's messages, signals and errors, in this command's terms."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException

from ssl_ser.errors import InputError

# Lightning's advice on things that this package has settled on purpose.
_SETTLED = (
    r".*does not have many workers",
    r".*is smaller than the logging interval",
    r".*module\(s\) in eval mode",
    r".*your dataloader is not resumable",
    r".*sync_dist=True",
    r".*LeafSpec",
    r".*There is a wandb run already in progress",
)


@contextmanager
def running_lightning() -> Iterator[None]:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for handler in logging.getLogger("ssl_ser").handlers:
        handler.addFilter(lambda _: getattr(rank_zero_only, "rank", 0) == 0)
    callers_group = dist.is_initialized()
    with warnings.catch_warnings():
        for message in _SETTLED:
            warnings.filterwarnings("ignore", message)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise InputError(
                "The device is out of memory. Lower --data.batch_seconds, or when tuning, pass "
                "--model.encoder.activation_checkpointing true."
            ) from error
        except SIGTERMException:
            raise SystemExit(143) from None  # Lightning would exit with 0, as if the run had finished
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
    if dist.is_initialized() and not callers_group:
        dist.barrier()
        dist.destroy_process_group()
